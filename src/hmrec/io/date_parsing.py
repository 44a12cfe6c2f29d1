"""Parses the distinct texts of a date column, and rejects ambiguous formats and outliers."""

import numpy as np
import polars as pl

from hmrec.arrays import Array
from hmrec.io.raw_table import Column, RawTable
from hmrec.io.table_spec import MAX_DAYS

# Unix time from 1989 to 2033, in seconds, milliseconds, microseconds or nanoseconds. A larger ten-digit number is more
# likely a date with an hour, such as 2021030109.
UNIX_TIME_PATTERN = r"^([6-9]\d{8}|1\d{9})(?:\d{3}){0,3}(?:[.,]\d+)?$"
# Each entry is a pattern for the output of `normalize_date_texts`, and the formats that a matching text may have.
DATE_FORMATS = [
    (r"^\d{4}-\d\d?-\d\d?$", ["%Y-%m-%d"]),
    (r"^\d{8}$", ["%Y%m%d"]),
    (r"^\d\d?-\d\d?-\d{4}$", ["%d-%m-%Y", "%m-%d-%Y"]),
    (r"^\d\d?-\d\d?-\d\d$", ["%d-%m-%y", "%m-%d-%y", "%y-%m-%d"]),
    (r"^\d\d?-[A-Za-z]+-\d{4}$", ["%d-%B-%Y"]),
    (r"^\d\d?-[A-Za-z]+-\d\d$", ["%d-%B-%y"]),
    (r"^[A-Za-z]+-\d\d?-\d{4}$", ["%B-%d-%Y"]),
]
_TIME_PATTERN = r"(?i)[T ,]+\d{1,2}:\d{2}.*$"
_SECONDS_PER_DAY = 86_400

_MIN_PARSED_RATIO = 0.9  # relative to the format that parses the most texts
_MAX_SPAN_FACTOR = 3  # relative to the format with the shortest date span
_SPAN_TOLERANCE_DAYS = 366

_MAX_OUTLIER_RATIO = 0.01  # of the rows
_EARLY_OUTLIER_GAP_DAYS = 365
_LATE_OUTLIER_GAP_DAYS = 60  # stricter, because a late outlier moves the validation period


def normalize_date_texts(texts: pl.Series) -> pl.Series:
    """Return `texts` without the time of day, and with dashes as separators."""
    return texts.str.replace(_TIME_PATTERN, "").str.replace_all(r"[ ,./]+", "-")


def parse_days(table: RawTable, column: Column) -> Array:
    """Return the days since 1970-01-01 for each distinct text of `column`, shape [texts].

    Raises a UserError with the row number in `table` for an invalid or ambiguous date. A null text gets the earliest
    day.
    """
    texts = normalize_date_texts(column.texts)
    dates = (column.texts.str.extract(UNIX_TIME_PATTERN).cast(pl.Int64) // _SECONDS_PER_DAY).cast(pl.Date)
    for pattern, date_formats in DATE_FORMATS:
        is_match = texts.str.contains(pattern).fill_null(False)
        if not is_match.any():
            continue
        matching_texts = texts.set(~is_match, None)
        parses = [matching_texts.str.to_date(date_format, strict=False) for date_format in date_formats]
        best_parse, *alternative_parses = _select_plausible_parses(parses)
        for alternative_parse in alternative_parses:
            if alternative_parse.null_count() == best_parse.null_count():
                table.reject_values(
                    column,
                    best_parse != alternative_parse,
                    "may be day-month or month-day, or start with the year. Write dates as YYYY-MM-DD.",
                )
        dates = dates.fill_null(best_parse)
    table.reject_values(column, dates.is_null(), "is not a date. Write dates as YYYY-MM-DD.")
    return dates.to_physical().fill_null(strategy="min").to_numpy()  # no row refers to the remaining nulls


def _select_plausible_parses(parses: list[pl.Series]) -> list[pl.Series]:
    """Return the plausible `parses` of the same texts, by ascending null count.

    A format that mistakes days for years yields dates that span decades, so it is dropped.
    """
    max_parsed_count = max(dates.count() for dates in parses)
    if not max_parsed_count:
        return parses
    parses = [dates for dates in parses if dates.count() >= _MIN_PARSED_RATIO * max_parsed_count]
    spans = [np.ptp(dates.drop_nulls().to_physical().to_numpy()) for dates in parses]
    max_span = _MAX_SPAN_FACTOR * min(spans) + _SPAN_TOLERANCE_DAYS
    plausible_parses = [dates for dates, span in zip(parses, spans, strict=True) if span <= max_span]
    return sorted(plausible_parses, key=pl.Series.null_count)


def validate_date_range(table: RawTable, column: Column, days: Array) -> None:
    """Reject a few rows that a long gap separates from the others, and `days` [texts] that span over MAX_DAYS."""
    text_row_counts = np.bincount(column.codes, minlength=len(days))
    is_used = text_row_counts > 0
    unique_days, day_indices = np.unique(days[is_used], return_inverse=True)
    row_counts = np.bincount(day_indices, text_row_counts[is_used])
    row_counts_before_gap = np.cumsum(row_counts)[:-1]
    gaps = np.diff(unique_days)
    max_outlier_count = max(1, _MAX_OUTLIER_RATIO * len(table))
    for index in np.flatnonzero(gaps > _LATE_OUTLIER_GAP_DAYS):
        problem = f"is {gaps[index]:,} days away from the other transactions. Correct or remove it."
        if len(table) - row_counts_before_gap[index] <= max_outlier_count:
            table.reject_values(column, days > unique_days[index], problem)
        if row_counts_before_gap[index] <= max_outlier_count and gaps[index] > _EARLY_OUTLIER_GAP_DAYS:
            table.reject_values(column, days <= unique_days[index], problem)
    problem = f"is more than {MAX_DAYS:,} days after the first date, which is the limit."
    table.reject_values(column, days - unique_days[0] > MAX_DAYS, problem)
