"""Fills the cells that an export leaves blank because an earlier row of the same group has their value."""

from dataclasses import replace

import numpy as np

from hmrec.arrays import Array
from hmrec.io.raw_table import Column
from hmrec.io.value_parsing import MISSING_PATTERN

_MAX_OVERRIDE_RATIO = 0.25  # of the cells that could inherit; a column that is filled at random has a ratio near 1


def find_first_rows(group_ids: Array, is_eligible: Array) -> Array:
    """Return for each row the first eligible row with the same `group_ids` [rows].

    A row of the group 0, or of a group in which `is_eligible` [rows] is never True, gets its own index.
    """
    row_count = len(group_ids)
    eligible_rows = np.flatnonzero(is_eligible & (group_ids > 0))
    first_rows = np.full(int(group_ids.max(initial=0)) + 1, row_count)
    np.minimum.at(first_rows, group_ids[eligible_rows], eligible_rows)
    first_rows = first_rows[group_ids]
    return np.where(first_rows < row_count, first_rows, np.arange(row_count))


def clear_placeholders(column: Column) -> Column:
    """Return `column` with a blank for each placeholder of a missing value, such as NULL."""
    is_placeholder = column.texts.str.contains(MISSING_PATTERN).fill_null(False)
    return replace(column, texts=column.texts.set(is_placeholder, None))


def fill_within_groups(column: Column, group_ids: Array) -> Column:
    """Return `column` in which each blank row has the first text among the rows of equal `group_ids` [rows]."""
    return _fill_blanks(column, find_first_rows(group_ids, ~column.get_blank_mask()))


def inherit_group_values(column: Column, head_rows: Array) -> Column:
    """Return `column` with each blank filled from its row in `head_rows` [rows], if it describes whole groups.

    It describes single rows, and is returned unchanged, if many rows have another value than their head row.
    """
    value_ids = column.get_group_ids()
    differs = value_ids != value_ids[head_rows]
    override_count = np.count_nonzero(differs & (value_ids > 0))
    is_group_level = override_count <= _MAX_OVERRIDE_RATIO * (np.count_nonzero(differs) - override_count)
    return _fill_blanks(column, head_rows) if is_group_level else column


def _fill_blanks(column: Column, source_rows: Array) -> Column:
    return replace(column, codes=np.where(column.get_blank_mask(), column.codes[source_rows], column.codes))
