"""Finds the rows that several files share because they are exports of overlapping date ranges."""

from itertools import combinations
from typing import NamedTuple

import numpy as np
import polars as pl

from hmrec.arrays import Array
from hmrec.data.id_matching import fold_emails, strip_leading_zeros
from hmrec.data.schema import ARTICLE, CHANNEL, CUSTOMER, DATE, EVENT, ORDER, PRICE, QUANTITY
from hmrec.errors import UserError
from hmrec.io.date_parsing import parse_days
from hmrec.io.raw_table import RawTable
from hmrec.io.table_spec import CONFIG_FILE_NAME
from hmrec.io.value_parsing import match_negative_numbers, normalize_labels

# Ratios of matching rows on the days that two files share, relative to the file that has fewer rows there.
_MIN_OVERLAP_RATIO = 0.5  # from here on, they export the same orders
_MAX_COINCIDENCE_RATIO = 0.2  # up to here, they export different orders, such as those of two stores
_MIN_AMBIGUOUS_COUNT = 10


class _Export(NamedTuple):
    """The `rows` of one file. Exports sort from the oldest to the newest."""

    last_day: int
    file_index: int
    first_day: int
    rows: pl.DataFrame


def find_repeated_rows(table: RawTable) -> Array:
    """Return the mask [rows] of the transactions in `table` that a newer file repeats, possibly in a newer state.

    Raises a UserError if two files may or may not export the same orders.
    """
    is_repeated = np.zeros(len(table), dtype=bool)
    if len(table.files) == 1:
        return is_repeated
    frame = _create_key_frame(table)
    exports = sorted(
        _Export(rows["day"].to_numpy().max(), rows["file"][0], rows["day"].to_numpy().min(), rows.drop("file"))
        for rows in frame.partition_by("file")
    )
    for older, newer in combinations(exports, 2):
        first_day = max(older.first_day, newer.first_day)
        if first_day > older.last_day:
            continue
        is_shared_day = pl.col("day").is_between(first_day, older.last_day)
        older_rows, newer_rows = older.rows.filter(is_shared_day), newer.rows.filter(is_shared_day)
        repeated_rows = _find_matching_rows(older_rows, newer_rows)
        shared_count = min(len(older_rows), len(newer_rows))
        if ORDER in table.columns or len(repeated_rows) >= _MIN_OVERLAP_RATIO * shared_count:
            is_repeated[repeated_rows] = True
        elif len(repeated_rows) >= max(_MIN_AMBIGUOUS_COUNT, _MAX_COINCIDENCE_RATIO * shared_count):
            raise UserError(
                f"{table.files[older.file_index].path} and {table.files[newer.file_index].path} overlap in time, and "
                f"{len(repeated_rows):,} of {shared_count:,} rows on their common days are in both; expected all or "
                f"none. Set `order` to the column of order ids under [transactions] in {CONFIG_FILE_NAME}, or export "
                "date ranges that do not overlap."
            )
    return is_repeated


def _create_key_frame(table: RawTable) -> pl.DataFrame:
    """Return the index and the file of each dated row of `table`, and the integer keys that identify its line."""
    is_undated = table.columns[DATE].get_blank_mask()
    rows = np.flatnonzero(~is_undated)
    table = table.drop_rows(is_undated)
    date_column = table.columns[DATE]
    keys = {"day": parse_days(table, date_column)[date_column.codes]}
    for name, column in table.columns.items():
        if name in (CUSTOMER, ARTICLE, ORDER):
            keys[name] = column.get_group_ids(fold_emails(strip_leading_zeros(column.texts)))
        elif name in (EVENT, CHANNEL):
            keys[name] = column.get_group_ids(normalize_labels(column.texts))
        elif name in (QUANTITY, PRICE):  # a return differs from its purchase
            keys[name] = column.get_row_mask(match_negative_numbers(column))
    return pl.DataFrame(keys | {"row": rows, "file": table.get_file_indices(np.arange(len(table)))})


def _find_matching_rows(rows: pl.DataFrame, other_rows: pl.DataFrame) -> Array:
    """Return the indices of the `rows` that have equal keys in `other_rows`, matching each of those at most once."""
    key_names = rows.drop("row").columns
    occurrence = pl.int_range(pl.len()).over(key_names).alias("occurrence")
    matches = rows.with_columns(occurrence).join(
        other_rows.with_columns(occurrence), [*key_names, "occurrence"], "semi"
    )
    return matches["row"].to_numpy()
