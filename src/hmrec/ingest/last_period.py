"""Rejects an input whose last date comes from a few transactions with wrong, late dates."""

import math
from itertools import islice

import numpy as np

from hmrec.data.dataset import Dataset
from hmrec.data.schema import DATE
from hmrec.errors import UserError
from hmrec.ingest.filtering import read_transactions
from hmrec.io.date_parsing import parse_days

_DAYS_PER_WEEK = 7
_REFERENCE_PERIOD_COUNT = 8
_MIN_BUYER_RATIO = 0.05  # of the median of the reference periods; a quiet holiday week exceeds it
# In a small shop, one late order already exceeds _MIN_BUYER_RATIO, so a stricter ratio applies to small counts.
_SMALL_BUYER_COUNT = 3
_SMALL_COUNT_MIN_BUYER_RATIO = 0.2
_MIN_GAP_BUYER_COUNT = 10  # with fewer expected buyers, days without a transaction occur by chance


def validate_last_period(dataset: Dataset, horizon: int) -> None:
    """Raise a UserError if the last `horizon` days of `dataset`, or its last day, have implausibly few buyers."""
    cutoff = dataset.day_count - horizon

    def count_reference_buyers(step_days: int) -> list[int]:
        """Return the non-zero buyer counts of the latest earlier periods, which start `step_days` apart."""
        start_days = range(cutoff - step_days, -horizon, -step_days)
        counts = (_count_buyers(dataset, start_day, start_day + horizon) for start_day in start_days)
        return list(islice(filter(None, counts), _REFERENCE_PERIOD_COUNT))

    # Prefer a step of whole weeks, so that the compared periods cover the same weekdays.
    weekly_step_days = math.ceil(horizon / _DAYS_PER_WEEK) * _DAYS_PER_WEEK
    reference_counts = count_reference_buyers(weekly_step_days) or count_reference_buyers(horizon)
    expected_count = np.median(reference_counts) if reference_counts else 0
    buyer_count = _count_buyers(dataset, cutoff, cutoff + horizon)
    min_ratio = _SMALL_COUNT_MIN_BUYER_RATIO if buyer_count <= _SMALL_BUYER_COUNT else _MIN_BUYER_RATIO
    if buyer_count < expected_count * min_ratio:
        noun = "buyers" if buyer_count > 1 else "buyer"
        problem = (
            f"the last period, {dataset.get_date(cutoff)} to {dataset.get_date(dataset.day_count - 1)}, has "
            f"{buyer_count:,} {noun}, but earlier periods have a median of {expected_count:,.0f}, so its dates are "
            "probably wrong."
        )
        raise _create_late_rows_error(dataset, cutoff, problem)
    _validate_last_day(dataset)


def _validate_last_day(dataset: Dataset) -> None:
    """Reject a last day with few buyers after a gap without transactions, if the gap's weekdays usually have many."""
    last_day = dataset.day_count - 1
    earlier_transactions = dataset.get_transactions(0, last_day)
    if not len(earlier_transactions):
        return
    gap_start = int(earlier_transactions.day[-1]) + 1
    buyer_count = _count_buyers(dataset, last_day, last_day + 1)
    if gap_start >= last_day or buyer_count > _SMALL_BUYER_COUNT:
        return
    shifts = [week * _DAYS_PER_WEEK for week in range(1, _REFERENCE_PERIOD_COUNT + 1)]
    reference_counts = [
        _count_buyers(dataset, gap_start - shift, last_day - shift) for shift in shifts if shift <= gap_start
    ]
    expected_gap_count = float(np.median(reference_counts or [0]))
    if expected_gap_count >= _MIN_GAP_BUYER_COUNT and buyer_count < _SMALL_COUNT_MIN_BUYER_RATIO * expected_gap_count:
        problem = (
            f"the date {dataset.get_date(last_day)} is probably wrong: the other rows end on "
            f"{dataset.get_date(gap_start - 1)}, and the days between usually have {expected_gap_count:,.0f} buyers."
        )
        raise _create_late_rows_error(dataset, last_day, problem)


def _count_buyers(dataset: Dataset, start_day: int, stop_day: int) -> int:
    return len(np.unique(dataset.get_transactions(start_day, stop_day).customer))


def _create_late_rows_error(dataset: Dataset, first_late_day: int, problem: str) -> UserError:
    table = read_transactions(dataset.config).purchases  # `dataset` does not store the file's row numbers
    date_column = table.columns[DATE]
    epoch_days = parse_days(table, date_column)
    late_rows = np.flatnonzero(date_column.get_row_mask(epoch_days - epoch_days.min() >= first_late_day))
    return table.create_error(late_rows, f"{problem} Correct or remove these late rows.")
