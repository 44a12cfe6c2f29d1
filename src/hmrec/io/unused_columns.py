"""Selects the columns that no setting names, but whose values may show that some rows are not purchases."""

import re
from collections.abc import Collection

import polars as pl

from hmrec.io.header import normalize_column_name
from hmrec.io.raw_table import Column, RawTable
from hmrec.io.table_spec import TableSpec

UNUSED_PREFIX = "unused "  # of their keys; a normalized column name has no space
MAX_CATEGORY_COUNT = 60
_SAMPLE_ROW_COUNT = 10_000


def select_unused_columns(
    scan: pl.LazyFrame, header: list[str], used_indices: Collection[int], spec: TableSpec
) -> dict[str, int]:
    """Return the index in `header` of each column of `scan` to inspect, by its key in a `RawTable`.

    These are the columns outside `used_indices` that are categorical, or whose name matches `spec.inspected_pattern`.
    """
    if not spec.inspected_pattern:
        return {}
    indices = [
        index
        for index, dtype in enumerate(scan.collect_schema().dtypes())
        if index not in used_indices and header[index].strip() and is_scalar_type(dtype)
    ]
    if not indices:
        return {}
    sample = scan.head(_SAMPLE_ROW_COUNT).select(pl.nth(indices)).collect()
    return {
        UNUSED_PREFIX + normalize_column_name(header[index]): index
        for index, values in zip(indices, sample, strict=True)
        if values.n_unique() <= MAX_CATEGORY_COUNT or re.search(spec.inspected_pattern, header[index])
    }


def get_unused_columns(table: RawTable) -> list[Column]:
    """Return the columns of `table` that `select_unused_columns` selected."""
    return [column for key, column in table.columns.items() if key.startswith(UNUSED_PREFIX)]


def is_scalar_type(dtype: pl.DataType) -> bool:
    """Return whether a column of `dtype` holds one value per row that can be cast to text."""
    return not dtype.is_nested() and dtype not in (pl.Binary, pl.Duration)
