"""Exports that write an order's date, customer and state only in its first line."""

import re

import numpy as np
import polars as pl

from hmrec.arrays import Array
from hmrec.data.schema import ARTICLE, CHANNEL, CUSTOMER, DATE, EVENT, ORDER, ORDER_NAME_PATTERN
from hmrec.data.shop_config import ShopConfig
from hmrec.ingest.inheritance import clear_placeholders, fill_within_groups, find_first_rows, inherit_group_values
from hmrec.ingest.row_filter import get_missing_mask, match_rows
from hmrec.ingest.row_selection import compute_exclusion_mask
from hmrec.io.date_parsing import normalize_date_texts
from hmrec.io.header import format_toml_value, normalize_column_name
from hmrec.io.raw_table import TOTAL_PATTERN, Column, RawTable
from hmrec.io.table_spec import CONFIG_FILE_NAME
from hmrec.io.unused_columns import get_unused_columns

_MAX_SHARED_ORDER_RATIO = 0.05  # of the values of an order id column that have several customers
# Without a recognized order column, fewer rows without a date and a customer count as stray rows.
_MIN_CONTINUATION_COUNT = 3
_MIN_CONTINUATION_RATIO = 0.01


def fill_order_lines(table: RawTable, config: ShopConfig) -> RawTable:
    """Return the transactions `table` in which an order's lines inherit their blank cells from its other lines.

    If `config` has no `order`, raises a UserError that suggests it where it would change the purchases.
    """
    if ORDER in table.columns:
        return _inherit_cells(table, table.columns[ORDER], config)
    _validate_no_continuation_rows(table, config)
    return table


def _inherit_cells(table: RawTable, order_column: Column, config: ShopConfig) -> RawTable:
    """Return `table` with the blanks of each order in `order_column` filled, and with that column as ORDER."""
    rows = np.arange(len(table))
    date_column, order_column = clear_placeholders(table.columns[DATE]), clear_placeholders(order_column)
    is_undated = date_column.get_blank_mask()
    is_line = ~get_missing_mask(table.columns[ARTICLE]) & ~match_rows(table.columns[ARTICLE], TOTAL_PATTERN)
    # A line without an order id and a date continues the preceding row.
    is_continuation = order_column.get_blank_mask() & is_undated & is_line
    start_rows = np.maximum.accumulate(np.where(is_continuation, 0, rows))
    order_column = order_column.take_rows(start_rows)
    order_ids = order_column.get_group_ids().astype(np.int64)
    order_ids = np.where(order_ids > 0, order_ids, len(order_column.texts) + 1 + start_rows)

    # An id may recur in another file or on another day, as a till's receipt number does.
    frame = pl.DataFrame({"file": table.get_file_indices(rows), "order": order_ids, "row": rows})
    dated_rows = pl.when(pl.Series(~is_undated)).then("row")
    frame = frame.with_columns(dated_row=dated_rows)
    date_rows = pl.col("dated_row").forward_fill().backward_fill().over("file", "order").fill_null(pl.col("row"))
    date_column = date_column.take_rows(frame.select(date_rows).to_series().to_numpy())
    frame = frame.with_columns(day=date_column.get_group_ids(normalize_date_texts(date_column.texts)))
    group_ids = frame.select(pl.first("row").over("file", "order", "day") + 1).to_series().to_numpy()

    head_rows = find_first_rows(group_ids, ~is_undated)
    optional_keys = table.columns.keys() & {EVENT, CHANNEL, *map(normalize_column_name, config.excluded_values)}
    columns = {key: inherit_group_values(table.columns[key], head_rows) for key in optional_keys}
    customer_column = fill_within_groups(clear_placeholders(table.columns[CUSTOMER]), group_ids)
    return table.with_columns(columns | {DATE: date_column, CUSTOMER: customer_column, ORDER: order_column})


def _validate_no_continuation_rows(table: RawTable, config: ShopConfig) -> None:
    keys = (DATE, CUSTOMER, *map(normalize_column_name, config.excluded_values))
    if not any(table.columns[key].get_blank_mask().any() for key in keys):
        return
    is_line = ~get_missing_mask(table.columns[ARTICLE])
    is_line[-1] &= not table.columns[DATE].get_blank_mask()[-1]  # this may be a totals row

    def get_incomplete_mask(table: RawTable) -> Array:
        return get_missing_mask(table.columns[DATE]) | get_missing_mask(table.columns[CUSTOMER])

    for column in get_unused_columns(table):
        if re.search(ORDER_NAME_PATTERN, column.name, re.IGNORECASE) and _identifies_orders(column, table):
            filled_table = _inherit_cells(table, column, config)
            is_changed = get_incomplete_mask(table) != get_incomplete_mask(filled_table)
            is_changed |= compute_exclusion_mask(table, config) != compute_exclusion_mask(filled_table, config)
            _reject_continuation_rows(table, is_changed & is_line, column.name)
    is_continuation = is_line & table.columns[DATE].get_blank_mask() & table.columns[CUSTOMER].get_blank_mask()
    if np.count_nonzero(is_continuation) >= max(_MIN_CONTINUATION_COUNT, _MIN_CONTINUATION_RATIO * len(table)):
        _reject_continuation_rows(table, is_continuation, "COLUMN")


def _identifies_orders(column: Column, table: RawTable) -> bool:
    """Return whether nearly all values of `column` belong to one customer of `table`."""
    customer_column = clear_placeholders(table.columns[CUSTOMER])
    pairs = pl.DataFrame({"order": column.get_group_ids(), "customer": customer_column.get_group_ids()})
    customer_counts = pairs.filter(pl.all_horizontal(pl.all() > 0)).unique()["order"].unique_counts()
    return bool((customer_counts > 1).sum() < _MAX_SHARED_ORDER_RATIO * len(customer_counts))


def _reject_continuation_rows(table: RawTable, row_mask: Array, order_column_name: str) -> None:
    if row_mask.any():
        raise table.create_error(
            np.flatnonzero(row_mask),
            "these look like an order's later lines, whose date, customer or state is only in its first line. So that "
            f"they inherit it, name the column of order ids under [transactions] in {CONFIG_FILE_NAME}:\n\n"
            f"order = {format_toml_value(order_column_name)}",
        )
