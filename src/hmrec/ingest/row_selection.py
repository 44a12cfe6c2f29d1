"""Applies the keys `exclude`, `event` and `purchase` of shop.toml to the transactions."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from hmrec.arrays import Array
from hmrec.data.shop_config import ShopConfig
from hmrec.io.header import normalize_column_name
from hmrec.io.raw_table import Column, RawTable
from hmrec.io.value_parsing import MISSING_PATTERN, normalize_labels

ANY_VALUE = "*"  # matches every value but a missing one


def match_values(column: Column, values: Sequence[str]) -> pl.Series:
    """Return the mask [texts] of the texts of `column` that equal one of `values`, ignoring case. "" is a blank."""
    labels = normalize_labels(pl.Series(values, dtype=pl.String)).fill_null("")
    is_match = normalize_labels(column.texts).fill_null("").is_in(labels.implode())
    if ANY_VALUE in values:
        is_match |= ~column.texts.str.contains(MISSING_PATTERN).fill_null(True)
    return is_match


def compute_exclusion_mask(table: RawTable, config: ShopConfig) -> Array:
    """Return the mask [rows] of the rows of `table` that `config.excluded_values` selects."""
    is_excluded = np.zeros(len(table), dtype=bool)
    for name, values in config.excluded_values.items():
        column = table.columns[normalize_column_name(name)]
        is_excluded |= column.get_row_mask(match_values(column, values))
    return is_excluded


def find_unmatched_exclusions(table: RawTable, config: ShopConfig) -> dict[str, list[str]]:
    """Return the values of `config.excluded_values` that no row of `table` has, by column, if it has any."""
    unmatched_values: dict[str, list[str]] = {}
    for name, values in config.excluded_values.items():
        for value in values:
            if not match_values(table.columns[normalize_column_name(name)], [value]).any():
                unmatched_values.setdefault(name, []).append(value)
    return unmatched_values
