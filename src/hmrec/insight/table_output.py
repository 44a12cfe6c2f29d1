"""Writes the tables of `predict --long`, `audience` and `similar --all`, as CSV or Parquet."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import polars as pl

from hmrec.artifacts.prediction_files import Exposure, write_parquet_shards
from hmrec.artifacts.targets import validate_target
from hmrec.data.id_escaping import escape_formulas
from hmrec.errors import UserError
from hmrec.io.atomic import write_atomically
from hmrec.io.table_files import read_header
from hmrec.io.table_spec import TableSpec

_NEGATIVE_NUMBER_PATTERN = r"^-\d+([.,]\d+)?$"


def validate_table_target(path: Path, headers: Sequence[Sequence[str]], source_directories: Sequence[Path]) -> None:
    """Raise a UserError unless a command may write its CSV or Parquet table to `path`.

    It may replace a table whose header starts with one of `headers`. `source_directories` is as in `validate_target`.
    """

    def is_own_table(file: Path) -> bool:
        try:
            return any(
                read_header(file, TableSpec("output", tuple(header)))[: len(header)] == list(header)
                for header in headers
            )
        except UserError:
            return False

    if path.suffix not in (".csv", ".parquet"):
        raise UserError(f"{path} must end in .csv or .parquet.")
    validate_target(path, is_own_table, source_directories)


def write_table(table: pl.DataFrame, path: Path) -> None:
    """Replace `path` atomically by `table`, in the format of its suffix."""
    with write_atomically(path) as staging_path:
        write_shards([table], staging_path, path.suffix)


def write_shards(
    shards: Iterable[pl.DataFrame],
    path: Path,
    suffix: str,
    exposure: Exposure | None = None,
    article_columns: Sequence[str] = (),
) -> None:
    """Write `shards` to `path` in the format of `suffix`. In CSV, a text that looks like a formula gets a quote.

    Args:
        exposure: Becomes the metadata of a Parquet file.
        article_columns: The text columns that are not ids, and in which a negative number stays a number.
    """
    if suffix == ".parquet":
        write_parquet_shards(shards, path, exposure)
        return
    with path.open("wb") as file:
        for index, shard in enumerate(shards):
            columns = []
            for column in shard.get_columns():
                cells = escape_formulas(column) if column.dtype == pl.String else column
                if column.name in article_columns:
                    cells = column.zip_with(column.str.contains(_NEGATIVE_NUMBER_PATTERN).fill_null(False), cells)
                columns.append(cells.alias(escape_formulas(pl.Series([column.name])).item()))
            pl.DataFrame(columns).write_csv(file, include_header=index == 0)
