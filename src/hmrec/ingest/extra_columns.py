"""Lazy access to the input columns that the arrays of a `Dataset` do not store."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import polars as pl

from hmrec.arrays import Array
from hmrec.cache.store import Cache
from hmrec.data import schema
from hmrec.data.shop_config import ShopConfig
from hmrec.ingest.entity_tables import read_entity_table
from hmrec.ingest.filtering import read_transactions
from hmrec.io.header import find_columns, normalize_column_name
from hmrec.io.table_files import read_header
from hmrec.io.table_spec import TableSpec

_CACHE_FILE_NAME = "transactions.parquet"


@dataclass(frozen=True)
class ExtraColumns:
    """The `SourceTables` of an input directory. Each table is read once, on first access.

    Attributes:
        config: The input's configuration.
        cache: The cache that stores the extra transaction columns.
        input_key: A cache key that changes whenever an input file does.
        file_rows: For each sorted transaction, its index among the file's filtered rows, shape [transactions].
    """

    config: ShopConfig
    cache: Cache
    input_key: str
    file_rows: Array

    @cached_property
    def transactions(self) -> pl.LazyFrame | None:
        """The extra transaction columns as strings, in the dataset's row order, or None if there are none."""
        spec = self.config.transactions
        headers = (read_header(path, spec) for path in self.config.find_paths(spec))
        extra_names = {name for header in headers for name in _find_extra_column_names(header, spec)}
        if not extra_names:
            return None

        def write_columns(entry_directory: Path) -> None:
            table = read_transactions(self.config, keep_extra_columns=True).purchases
            columns = {
                name: column.texts.gather(column.codes[self.file_rows])
                for name, column in table.columns.items()
                if name in extra_names
            }
            if columns:  # nested Parquet columns are not read
                pl.DataFrame(columns).write_parquet(entry_directory / _CACHE_FILE_NAME)

        path = self.cache.get_or_build("columns", (ExtraColumns, self.input_key), write_columns) / _CACHE_FILE_NAME
        return pl.scan_parquet(path, glob=False) if path.exists() else None

    @cached_property
    def articles(self) -> pl.DataFrame:
        """All columns of the articles table as strings, with one row per id."""
        return read_entity_table(self.config, self.config.articles)

    @cached_property
    def customers(self) -> pl.DataFrame:
        """All columns of the customers table as strings, with one row per id."""
        return read_entity_table(self.config, self.config.customers)


def _find_extra_column_names(header: list[str], spec: TableSpec) -> set[str]:
    """Return the normalized names in the transactions' `header` that neither are nor shadow a stored column."""
    column_indices = find_columns(header, spec)
    for name in (schema.QUANTITY, schema.EVENT, schema.ORDER):  # used for filtering, but not stored
        column_indices.pop(name, None)
    stored_indices = {index for indices in column_indices.values() for index in indices}
    names = {normalize_column_name(name) for index, name in enumerate(header) if index not in stored_indices}
    return names - {"", *spec.required, schema.PRICE, schema.CHANNEL}
