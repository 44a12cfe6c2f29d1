"""Rejects transactions in which a column that shop.toml does not use marks some rows as other than purchases."""

import re
from collections.abc import Collection

import numpy as np
import polars as pl

from hmrec.data import schema
from hmrec.errors import UserError
from hmrec.ingest.marker_words import Marker, classify_value
from hmrec.ingest.row_selection import ANY_VALUE
from hmrec.io.date_columns import match_text_dates
from hmrec.io.header import format_toml_value
from hmrec.io.header_words import split_words
from hmrec.io.raw_table import Column, RawTable
from hmrec.io.table_spec import CONFIG_FILE_NAME
from hmrec.io.unused_columns import MAX_CATEGORY_COUNT
from hmrec.io.value_parsing import match_negative_numbers

ValueCounts = dict[str, int]  # the most frequent value first; "" is a blank

_EVENT_NAME_WORDS = {"event", "action", "behavior", "behaviour", "activity", "interaction"}
_STATE_NAME_WORDS = {"status", "state", "stage", "outcome", "result", "zustand", "statut", "estado", "stato"}
# A column with one of these words describes something other than the row, as subscription_status does.
_OTHER_SUBJECT_WORDS = {
    *("subscription", "newsletter", "membership", "member", "marketing", "consent", "account", "loyalty", "customer"),
    *("policy", "coupon", "voucher", "warranty", "listing", "category", "title", "department", "description"),
    *("source", "referrer", "medium", "origin", "via", "from", "previous", "eligible", "allowed", "can", "deadline"),
    *("product", "return", "email", "mail", "sms", "notification", "sync", "export", "review", "survey"),
}
_NON_SALE_QUANTITY_PATTERN = r"stock|inventory|hand|available|remaining|refund|return|cancel|discount|account|point"
_RETURN_VALUES = {"return", "refund", "retoure"}  # of a row that is a return, not of a purchase that was returned
_TRUE_VALUES = {"true", "t", "yes", "y", "1", "1.0", "x", "ja"}
_MIN_MARKER_RATIO = 0.5  # of the distinct values of a column whose name says nothing
_MAX_DISPLAYED_VALUES = 20
_MAX_COUNTED_ORDER_IDS = 10_000  # a column with more holds no states, and is slow to count


def validate_unambiguous(
    table: RawTable, columns: Collection[Column], excluded_values: dict[str, list[str]], has_events: bool
) -> None:
    """Raise a UserError with the lines of shop.toml that settle it, if one of `columns` marks non-purchases.

    Args:
        table: The rows that count as purchases so far.
        columns: Those of its columns that shop.toml does not settle.
        excluded_values: The value of `exclude` in shop.toml, which the suggested line extends.
        has_events: Whether shop.toml has `event`.
    """
    problems: list[str] = []
    suggested_lines: dict[str, str] = {}
    suggested_exclusions: dict[str, list[str]] = {}
    neutral_exclusions: dict[str, list[str]] = {}
    for column in columns:
        if len(column.texts) > _MAX_COUNTED_ORDER_IDS and re.search(schema.ORDER_NAME_PATTERN, column.name.lower()):
            continue
        counts = count_values(column)
        is_event_column = _is_event_column(column.name, counts)
        if is_event_column and not has_events and "event" not in suggested_lines:
            suggested_lines |= {"event": format_toml_value(column.name), "purchase": _suggest_purchase_values(counts)}
        elif is_event_column and (event_values := _select_values(counts, Marker.EVENT)):
            suggested_exclusions[column.name] = event_values
        elif cancelled_values := _find_cancelled_values(column.name, counts):
            suggested_exclusions[column.name] = cancelled_values
        elif schema.QUANTITY not in table.columns and _has_negative_quantities(column):
            suggested_lines.setdefault("quantity", format_toml_value(column.name))
        else:
            continue
        problems.append(f"{column.name} has {format_counts(counts)}")
        neutral_exclusions[column.name] = []
    if not problems:
        return
    if suggested_exclusions:
        suggested_lines["exclude"] = _format_toml_table(excluded_values | suggested_exclusions)
    raise UserError(
        f"{table.name}: some rows may not be purchases. {'; '.join(problems)}.\n"
        f"If all are purchases, set `exclude = {_format_toml_table(excluded_values | neutral_exclusions)}`. "
        f"Otherwise check these lines, and put them under [transactions] in {CONFIG_FILE_NAME}:\n\n"
        + "\n".join(f"{key} = {value}" for key, value in suggested_lines.items())
    )


def create_no_purchase_error(table: RawTable, purchase_values: Collection[str]) -> UserError:
    """Return the error for a `table` whose event column has none of `purchase_values`."""
    column = table.columns[schema.EVENT]
    counts = count_values(column)
    problem = f"no row has one of purchase = {list(purchase_values)}" if purchase_values else "`purchase` is not set"
    return UserError(
        f"{table.name}: {problem}. {column.name} has {format_counts(counts)}.\nName the values that mark a purchase "
        f"under [transactions] in {CONFIG_FILE_NAME}:\n\npurchase = {_suggest_purchase_values(counts)}"
    )


def count_values(column: Column) -> ValueCounts:
    """Return the row counts of the most frequent texts of `column`."""
    row_counts = np.bincount(column.codes, minlength=len(column.texts))
    frame = pl.DataFrame({"text": column.texts.fill_null(""), "count": row_counts}).filter(pl.col("count") > 0)
    frame = frame.group_by("text").sum().sort("count", "text", descending=[True, False])
    return dict(frame.head(MAX_CATEGORY_COUNT).rows())


def format_counts(counts: ValueCounts) -> str:
    """Return `counts` as text, such as "view (932), cart (466)"."""
    entries = [f"{value or 'a blank'} ({row_count:,})" for value, row_count in counts.items()]
    return ", ".join(entries[:_MAX_DISPLAYED_VALUES]) + (", ..." if len(entries) > _MAX_DISPLAYED_VALUES else "")


def _select_values(counts: ValueCounts, marker: Marker) -> list[str]:
    return [value for value in counts if classify_value(value) is marker]


def _has_mostly_markers(counts: ValueCounts) -> bool:
    values = list(filter(None, counts))
    return sum(classify_value(value) is not None for value in values) > _MIN_MARKER_RATIO * len(values)


def _suggest_purchase_values(counts: ValueCounts) -> str:
    return format_toml_value(_select_values(counts, Marker.PURCHASE) or ["VALUE"])


def _has_other_subject(name_words: set[str]) -> bool:
    return bool(name_words & _OTHER_SUBJECT_WORDS) and not name_words >= {"order", "status"}


def _is_event_column(name: str, counts: ValueCounts) -> bool:
    words = set(split_words(name))
    has_event_name = bool(words & _EVENT_NAME_WORDS) and not words & {"source", "previous", "last", "first"}
    if has_event_name and words - _EVENT_NAME_WORDS <= {"type"} and words != {"event"}:
        has_integer_codes = len(counts) > 1 and all(re.fullmatch(r"\d", value) for value in counts)
        if has_integer_codes:  # as in behavior_type 1 to 4
            return True
    has_returns = any(value.lower() in _RETURN_VALUES for value in counts) and not words & _STATE_NAME_WORDS
    if not _select_values(counts, Marker.EVENT) and not has_returns:
        return False
    has_purchases = bool(_select_values(counts, Marker.PURCHASE))
    if has_event_name:
        return has_purchases or _has_mostly_markers(counts)
    return has_purchases and _has_mostly_markers(counts) and not _has_other_subject(words)


def _find_cancelled_values(name: str, counts: ValueCounts) -> list[str]:
    """Return the values among `counts` by which the column `name` marks a cancelled order."""
    words = set(split_words(name))
    if _has_other_subject(words):
        return []
    if re.search(rf"\b({schema.CANCELLATION_NAME_PATTERN})", " ".join(words)) and len(counts) > 1:
        if "" in counts and match_text_dates(pl.Series(list(counts))).any():
            return [ANY_VALUE]
        is_flag = len(words - {"is", "was", "order", "item", "line", "flag"}) == 1
        if is_flag and (true_values := [value for value in counts if value.lower() in _TRUE_VALUES]):
            return true_values
    is_state_column = words & (_STATE_NAME_WORDS | _EVENT_NAME_WORDS) or _has_mostly_markers(counts)
    has_purchases = _select_values(counts, Marker.PURCHASE) and len(counts) < _MAX_DISPLAYED_VALUES
    return _select_values(counts, Marker.CANCELLATION) if is_state_column or has_purchases else []


def _has_negative_quantities(column: Column) -> bool:
    name = column.name.lower()
    if not re.search(schema.QUANTITY_NAME_PATTERN, name) or re.search(_NON_SALE_QUANTITY_PATTERN, name):
        return False
    return match_negative_numbers(column).any()


def _format_toml_table(values_by_column: dict[str, list[str]]) -> str:
    entries = (
        f"{name if re.fullmatch(r'[A-Za-z0-9_-]+', name) else format_toml_value(name)} = {format_toml_value(values)}"
        for name, values in values_by_column.items()
    )
    return f"{{ {', '.join(entries)} }}"
