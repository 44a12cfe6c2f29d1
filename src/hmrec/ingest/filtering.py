"""Divides the rows of the transactions table into purchases, events, and rows that are dropped."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from hmrec.arrays import Array
from hmrec.data.id_matching import fold_emails
from hmrec.data.schema import ARTICLE, CUSTOMER, DATE, EVENT, PRICE, QUANTITY, RETURN_EVENT
from hmrec.data.shop_config import ShopConfig
from hmrec.errors import UserError
from hmrec.ingest.ambiguous_rows import create_no_purchase_error, validate_unambiguous
from hmrec.ingest.entity_tables import read_entity_table
from hmrec.ingest.order_lines import fill_order_lines
from hmrec.ingest.overlaps import find_repeated_rows
from hmrec.ingest.row_filter import NO_ARTICLE_REASON, TOTALS_REASON, RowFilter, get_missing_mask, match_rows
from hmrec.ingest.row_selection import compute_exclusion_mask, find_unmatched_exclusions, match_values
from hmrec.io.header import normalize_column_name
from hmrec.io.raw_table import TOTAL_PATTERN, Column, RawTable
from hmrec.io.table_files import read_tables
from hmrec.io.table_spec import CONFIG_FILE_NAME
from hmrec.io.unused_columns import get_unused_columns
from hmrec.io.value_parsing import normalize_labels, parse_signs

_FEE_REASON = "with a space in the id of an unlisted article"
_ZERO_QUANTITY_REASON = "with a quantity of 0"
_MIN_PURCHASE_RATIO = 0.5  # of the rows that claim to be a known customer's purchase
# A few unlisted article ids with whitespace denote fees, such as "GIFT WRAP". Each of these limits makes them many.
_MAX_FEE_RATIO = 0.2  # of the distinct ids
_MAX_FEE_COUNT = 20
_MAX_FEE_COUNT_WITH_DIGITS = 3


@dataclass(frozen=True)
class FilteredRows:
    """The retained rows of the transactions table, with normalized ids.

    Attributes:
        table: The purchases and the events. Its column EVENT has each event's type, and is blank for a purchase.
        purchases: The purchases of `table`. Its columns have the same text indices.
        is_event: Whether each row of `table` is an event, shape [rows].
        notes: Messages to log about the dropped rows.
    """

    table: RawTable
    purchases: RawTable
    is_event: Array
    notes: list[str]


def read_transactions(config: ShopConfig, keep_extra_columns: bool = False) -> FilteredRows:
    """Read and filter the transactions of `config`, with all their columns if `keep_extra_columns`.

    Raises a UserError if it is ambiguous which rows are purchases, or if most are not.
    """
    spec = replace(config.transactions, keep_extra_columns=keep_extra_columns)
    table = read_tables(config.find_paths(config.transactions), spec)
    if not len(table):
        raise UserError(f"{table.name} has no purchases.")
    unmatched_exclusions = find_unmatched_exclusions(table, config)
    row_filter = RowFilter(fill_order_lines(table, config))
    del table
    _drop_invalid_rows(row_filter, config)
    _assign_event_types(row_filter, config)
    row_filter.normalize_ids(CUSTOMER)
    row_filter.normalize_ids(ARTICLE)
    notes = _drop_ignored_customers(row_filter, config)

    table = row_filter.table
    is_event = ~table.columns[EVENT].get_blank_mask()
    purchases = table.drop_rows(is_event)
    if not len(purchases):
        raise UserError(f"{table.name} has no purchases except those of ignored customers.")
    # An excluded value without a row may be misspelled, so it does not settle its column.
    columns = get_unused_columns(purchases)
    columns += [purchases.columns[normalize_column_name(name)] for name in unmatched_exclusions]
    excluded_values = {name: list(values) for name, values in config.excluded_values.items()}
    validate_unambiguous(purchases, columns, excluded_values, has_events=EVENT in spec.source_columns)
    notes += [
        f"{CONFIG_FILE_NAME} excludes the values {values} of {name}, which no row has."
        for name, values in unmatched_exclusions.items()
    ]
    return FilteredRows(table, purchases, is_event, row_filter.format_notes() + notes)


def _drop_invalid_rows(row_filter: RowFilter, config: ShopConfig) -> None:
    """Drop the rows that are neither purchases nor events."""
    columns = row_filter.table.columns
    is_total = match_rows(columns[DATE], TOTAL_PATTERN) | match_rows(columns[CUSTOMER], TOTAL_PATTERN)
    # A file's last row without a date is a totals row whose label may be in an unread column.
    undated_rows = np.flatnonzero(columns[DATE].get_blank_mask())
    get_file_indices = row_filter.table.get_file_indices
    is_last = (undated_rows == len(is_total) - 1) | (
        get_file_indices(undated_rows) != get_file_indices(undated_rows + 1)
    )
    is_total[undated_rows[is_last]] = True
    row_filter.drop_rows(TOTALS_REASON, is_total)
    row_filter.drop_missing_ids(CUSTOMER)
    row_filter.drop_missing_ids(ARTICLE)
    row_filter.drop_rows(_FEE_REASON, _find_fee_rows(row_filter.table.columns[ARTICLE], config))
    # The newer export decides on `exclude`, since an order may have been cancelled in between.
    row_filter.drop_rows("that a newer file repeats", find_repeated_rows(row_filter.table))
    row_filter.drop_rows(f"excluded by {CONFIG_FILE_NAME}", compute_exclusion_mask(row_filter.table, config))


def _find_fee_rows(column: Column, config: ShopConfig) -> Array:
    """Return the mask [rows] of the article ids in `column` that have whitespace and are not real articles."""
    ids = column.texts.drop_nulls().unique()
    fee_ids = ids.filter(ids.str.contains(r"\s"))
    if len(fee_ids) > max(1, _MAX_FEE_RATIO * len(ids)):
        fee_ids = fee_ids.clear()
    if len(fee_ids):
        fee_ids = fee_ids.filter(~fee_ids.is_in(read_entity_table(config, config.articles)[ARTICLE].implode()))
    if len(fee_ids) > _MAX_FEE_COUNT:
        fee_ids = fee_ids.clear()
    has_digit = fee_ids.str.contains(r"\d")
    if has_digit.sum() > _MAX_FEE_COUNT_WITH_DIGITS:
        fee_ids = fee_ids.filter(~has_digit)
    return column.get_row_mask(column.texts.is_in(fee_ids.implode()))


def _assign_event_types(row_filter: RowFilter, config: ShopConfig) -> None:
    """Set the column EVENT as `FilteredRows` describes it, and drop the rows that turn out to be invalid."""
    has_event_column = EVENT in row_filter.table.columns
    if has_event_column:
        column = row_filter.table.columns[EVENT]
        is_purchase = match_values(column, config.purchase_values)
        if not column.get_row_mask(is_purchase).any():
            raise create_no_purchase_error(row_filter.table, config.purchase_values)
        row_filter.drop_rows("without an event type", get_missing_mask(column) & ~column.get_row_mask(is_purchase))
        column = row_filter.table.columns[EVENT]
        column = replace(column, texts=normalize_labels(column.texts).set(is_purchase, None))
    else:
        column = row_filter.table.create_blank_column(EVENT)

    is_return, is_zero = _find_returns_and_zero_quantities(row_filter.table, column.get_blank_mask())
    return_count = int(np.count_nonzero(is_return))
    if return_count:
        return_code = np.min_scalar_type(len(column.texts)).type(len(column.texts))
        codes = np.where(is_return, return_code, column.codes)
        column = replace(column, texts=column.texts.extend_constant(RETURN_EVENT, 1), codes=codes)
    row_filter.table = row_filter.table.with_columns({EVENT: column})
    row_filter.drop_rows(_ZERO_QUANTITY_REASON, is_zero)
    is_purchase_row = row_filter.table.columns[EVENT].get_blank_mask()
    row_filter.drop_rows(
        "of events without a date", ~is_purchase_row & get_missing_mask(row_filter.table.columns[DATE])
    )

    # In an event log, rows without an article are usually page views.
    reasons = [_ZERO_QUANTITY_REASON] if has_event_column else [_ZERO_QUANTITY_REASON, NO_ARTICLE_REASON, _FEE_REASON]
    other_count = return_count + sum(row_filter.dropped_counts.get(reason, 0) for reason in reasons)
    purchase_count = int(np.count_nonzero(is_purchase_row))
    if purchase_count < max(1, _MIN_PURCHASE_RATIO * (purchase_count + other_count)):
        counts = [f"{return_count:,} returned (negative quantity or price)"] if return_count else []
        row_count = len(row_filter.table) + sum(row_filter.dropped_counts.values())
        raise UserError(
            f"{row_filter.table.name}: most of its {row_count:,} rows are not purchases: "
            f"{', '.join(filter(None, [*counts, row_filter.format_counts()]))}. "
            f"Set the correct columns in {CONFIG_FILE_NAME}, or remove those rows."
        )


def _find_returns_and_zero_quantities(table: RawTable, is_purchase: Array) -> tuple[Array, Array]:
    """Return the masks [rows] of the returns and of the zero quantities among the rows `is_purchase` of `table`."""
    is_return, is_zero = np.zeros((2, len(table)), dtype=bool)
    for name in (QUANTITY, PRICE):
        if column := table.columns.get(name):
            is_remaining = is_purchase & ~is_return & ~is_zero
            if not is_remaining.all():  # the other rows need no valid number
                column = replace(column, texts=column.take_rows(is_remaining).texts)
            signs = parse_signs(table, column)
            is_return |= is_remaining & column.get_row_mask(signs < 0)
            if name == QUANTITY:
                is_zero = is_remaining & column.get_row_mask(signs == 0)
    return is_return, is_zero


def _drop_ignored_customers(row_filter: RowFilter, config: ShopConfig) -> list[str]:
    """Drop the rows of `config.ignore_customers`. Return a note for each of them who has no rows."""
    column = row_filter.table.columns[CUSTOMER]
    ignored_ids = fold_emails(pl.Series(config.ignore_customers, dtype=pl.String))
    if not len(ignored_ids):
        return []
    customer_ids = fold_emails(column.texts)
    row_filter.drop_rows("of ignored customers", column.get_row_mask(customer_ids.is_in(ignored_ids.implode())))
    return [
        f"{CONFIG_FILE_NAME} ignores the customer '{customer_id}', who has no transactions."
        for customer_id in ignored_ids
        if customer_id not in customer_ids
    ]
