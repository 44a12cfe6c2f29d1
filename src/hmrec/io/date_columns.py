"""Heuristics that detect a date column in a table whose schema is unknown."""

import polars as pl

from hmrec.io.date_parsing import DATE_FORMATS, UNIX_TIME_PATTERN, normalize_date_texts
from hmrec.io.header_words import split_words
from hmrec.io.raw_table import Column
from hmrec.io.value_parsing import MISSING_PATTERN

_DATE_WORDS = {"date", "dat", "dt", "datetime", "timestamp", "datum", "asof"}
_PERIOD_WORDS = {"day", "week", "wk", "month", "quarter", "period", "yearweek", "yearmonth", "yyyymm", "yyyymmdd"}
# Words that may accompany a period word in the name of a date column, as in week_no or fiscal_month.
_PERIOD_QUALIFIERS = {
    *("no", "nr", "num", "number", "id", "key", "index", "idx", "name", "start", "starting", "end", "ending", "of"),
    *("year", "iso", "calendar", "fiscal", "snapshot", "report", "reporting", "as"),
}
# Words that indicate a duration, count or flag derived from a date, as in days_since_launch_date.
_MEASURE_WORDS = {"days", "weeks", "months", "years", "since", "until", "to", "per", "count", "is", "has"}
# Words that indicate a date only if the values are in the range of dates: lead_time is a duration.
_TIME_WORDS = {
    *("time", "ts", "epoch", "unix", "at", "on", "as", "from", "to", "since", "until", "when", "start", "end"),
    *("created", "updated", "modified", "valid", "snapshot", "launch", "launched", "released"),
}
_YEAR = r"(19|20)\d\d"
_MONTH = r"(0[1-9]|1[0-2])"
_DAY = r"(0[1-9]|[12]\d|3[01])"
_MONTH_NAME = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_COMPACT_DATE_PATTERN = rf"^{_YEAR}{_MONTH}{_DAY}(T?\d{{2,6}}Z?|\.0+)?$"  # 20200901, with an optional time
_COMPACT_PERIOD_PATTERN = rf"^{_YEAR}[0-5]\d(\.0+)?$"  # 202036: a year, then a week or a month
_PERIOD_PATTERN = (  # 2020-09, 2020-W36, Q3 2020, Sep 2020
    rf"(?i)^({_YEAR}([-/]{_MONTH}|[- ]?(w\d\d?|q[1-4]))|({_MONTH}/|(w\d\d?|q[1-4]|{_MONTH_NAME})[-/ ]){_YEAR})$"
)
_MIN_DATE_RATIO = 0.5  # of the distinct values


def is_date_column(column: Column) -> bool:
    """Return whether the name or the values of `column` indicate that it holds dates, weeks or months."""
    words = split_words(column.name)
    if _is_date_name(words):
        return True
    is_missing = column.texts.str.contains(MISSING_PATTERN) | (column.texts == "0")  # 0 is a placeholder for no date
    texts = column.texts.filter(~is_missing)
    if texts.is_empty():
        return False
    # Without a hint in the name, all numbers must look like dates, because some may do so by coincidence.
    is_compact_date = texts.str.contains(_COMPACT_DATE_PATTERN)
    if is_compact_date.all():
        return True
    is_date = match_text_dates(texts)
    if set(words) & (_DATE_WORDS | _PERIOD_WORDS | _TIME_WORDS):
        is_date |= is_compact_date | texts.str.contains(UNIX_TIME_PATTERN)
    if set(words) & _PERIOD_WORDS and texts.str.contains(_COMPACT_PERIOD_PATTERN).all():
        return True
    return is_date.sum() >= _MIN_DATE_RATIO * len(texts)


def _is_date_name(words: list[str]) -> bool:
    """Return True for names such as launch_date and week_no, but not sales_last_week or days_since_launch_date."""
    word_set = set(words)
    if not word_set or word_set & _MEASURE_WORDS:
        return False
    is_period = word_set & _PERIOD_WORDS and word_set <= _PERIOD_WORDS | _PERIOD_QUALIFIERS
    return bool(is_period or word_set & _DATE_WORDS or " ".join(words) in ("as of", "valid from"))


def match_text_dates(texts: pl.Series) -> pl.Series:
    """Return the mask of the `texts` that are dates or periods and cannot be parsed as numbers."""
    normalized = normalize_date_texts(texts)
    is_date = texts.str.contains(_PERIOD_PATTERN)
    for pattern, date_formats in DATE_FORMATS:
        matching_texts = normalized.set(~normalized.str.contains(pattern) | texts.str.contains(r"^\d+$"), None)
        for date_format in date_formats:
            is_date |= matching_texts.str.to_date(date_format, strict=False).is_not_null()
    return is_date
