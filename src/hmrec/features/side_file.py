"""Custom features read from a CSV or Parquet file."""

from dataclasses import dataclass
from pathlib import Path

import polars as pl

from hmrec.data.id_matching import get_id_column
from hmrec.data.join_index import JoinIndex
from hmrec.data.schema import ARTICLE, CUSTOMER
from hmrec.data.snapshot import Snapshot
from hmrec.errors import UserError
from hmrec.features.base import Featurizer
from hmrec.features.from_frame import FrameFeaturizer
from hmrec.io.checksums import compute_checksum
from hmrec.io.date_columns import is_date_column
from hmrec.io.header import find_columns
from hmrec.io.table_files import read_header, read_table
from hmrec.io.table_spec import COLUMN_ALIASES, TableSpec
from hmrec.io.value_parsing import convert_booleans, is_text_column, parse_numbers
from hmrec.runtime.progress import logger
from hmrec.settings import Settings

_ID_COLUMNS = (CUSTOMER, ARTICLE)
_ID_COLUMNS_AND_ALIASES = (*_ID_COLUMNS, COLUMN_ALIASES[CUSTOMER], COLUMN_ALIASES[ARTICLE])
_TABLE_SPEC = TableSpec("side", (), _ID_COLUMNS, keep_extra_columns=True)
_PARSED_FILE = "side.parquet"


@dataclass(frozen=True)
class SideFile(Settings):
    """Joins the numeric columns of the CSV or Parquet file `path` by its article_id, customer_id or both.

    Its values are visible at every cutoff, so a file with a date column is rejected.
    """

    wraps_custom_input = True

    path: Path

    def validate_path(self) -> None:
        """Raise a UserError if `path` is not a file. The constructor does not, since a result uses its own copy."""
        if not self.path.is_file():
            raise UserError(f"There is no file {self.path}; SideFile expected a CSV or Parquet file.")

    @property
    def name(self) -> str:
        """The file name without its suffixes. It prefixes the column names."""
        return self.path.name.partition(".")[0]

    def fit(self, snapshot: Snapshot) -> Featurizer:
        """Return the featurizer that joins the file to the customers and articles of `snapshot`."""
        self.validate_path()
        key = SideFile, self.name, compute_checksum(self.path)
        directory = snapshot.store.cache.get_or_build("columns", key, self._parse_file)
        frame = pl.read_parquet(directory / _PARSED_FILE, glob=False)
        return FrameFeaturizer(JoinIndex.from_frame(frame, snapshot, self.name, keys=()))

    def _parse_file(self, directory: Path) -> None:
        """Write the id columns and the numeric columns of the file to `directory`."""
        header_columns = find_columns(read_header(self.path, _TABLE_SPEC), _TABLE_SPEC)
        if not any(name in header_columns for name in _ID_COLUMNS):
            raise UserError(f"{self.path} lacks the column {ARTICLE} or {CUSTOMER}; expected at least one of them.")
        table = read_table(self.path, _TABLE_SPEC)
        id_columns = [get_id_column(table, name).decode().alias(name) for name in _ID_COLUMNS if name in table.columns]
        value_columns = []
        for name in table.columns:
            if name in _ID_COLUMNS_AND_ALIASES:
                continue
            column = convert_booleans(table.columns[name])
            if is_date_column(column):
                raise UserError(
                    f"{self.path} has the date column '{column.name}'; expected none, because a SideFile is visible "
                    "at every cutoff and later rows would leak the future. Drop the column if all values were "
                    "available from the start, or read the file in a frame feature that keeps the rows before "
                    "`frames.first_day`."
                )
            if is_text_column(column):
                logger.info(f"{self.path}: ignoring the column {column.name}, which is not numeric.")
            else:
                value_columns.append(pl.Series(f"{self.name}_{name}", parse_numbers(table, column)[column.codes]))
        if not value_columns or not len(table):
            raise UserError(
                f"{self.path} has no numbers to join: {len(table)} rows and {len(value_columns)} numeric columns; "
                "expected at least 1 of each."
            )
        pl.DataFrame([*id_columns, *value_columns]).write_parquet(directory / _PARSED_FILE)
