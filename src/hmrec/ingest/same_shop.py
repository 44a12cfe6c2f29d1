"""Validates that a later input comes from the shop that a run was trained on.

Matching ids are not sufficient evidence, because the sequential ids of unrelated shops overlap.
"""

import polars as pl

from hmrec.data.dataset import Dataset
from hmrec.data.saved_index import SavedIndex
from hmrec.errors import UserError

_MIN_OVERLAP_RATIO = 0.5  # of matching articles and sampled transactions, on the days that both inputs cover
_MIN_ARTICLE_RATIO_AFTER_GAP = 0.1  # without common days, many articles may have been replaced
_MIN_CUSTOMER_RATIO = 0.1  # without common days, relative to the run's ratio of returning buyers
_MIN_SAMPLE_ROWS = 10
_COMPARED_DAYS_AFTER_GAP = 7


def validate_same_shop(dataset: Dataset, saved: SavedIndex, end_day: int, returning_ratio: float) -> None:
    """Raise a UserError unless `dataset` continues the input of a run.

    Args:
        dataset: The later input, aligned to `saved`.
        saved: The run's id maps and its sample of transactions.
        end_day: The day after the run's last day, as a day index of `dataset`; at most 0 if they share no days.
        returning_ratio: The fraction of the run's validation buyers who had a history.
    """
    has_overlap = end_day > 0
    transactions = dataset.get_transactions(0, end_day if has_overlap else _COMPARED_DAYS_AFTER_GAP)
    article_ratio = (transactions.article < len(saved.articles.id_map)).mean()
    min_article_ratio = _MIN_OVERLAP_RATIO if has_overlap else _MIN_ARTICLE_RATIO_AFTER_GAP
    if article_ratio < min_article_ratio:
        raise _create_mismatch_error(
            dataset,
            f"only {article_ratio:.0%} of its transactions are of the run's articles; "
            f"expected at least {min_article_ratio:.0%}",
        )
    if not len(saved.customers.id_map):
        return
    customer_ratio = (transactions.customer < len(saved.customers.id_map)).mean()
    min_customer_ratio = _MIN_CUSTOMER_RATIO if has_overlap else _MIN_CUSTOMER_RATIO * returning_ratio
    if customer_ratio < min_customer_ratio:
        raise _create_mismatch_error(
            dataset,
            f"only {customer_ratio:.0%} of its transactions are by the run's customers; "
            f"expected at least {min_customer_ratio:.0%}",
        )
    if has_overlap:
        _validate_transaction_sample(dataset, saved.transaction_sample)


def _validate_transaction_sample(dataset: Dataset, sample: pl.DataFrame) -> None:
    """Require most of the run's transaction `sample` in `dataset`, ignoring customers and days that it lacks."""
    sample = sample.with_columns(day=(pl.col("date") - dataset.first_date).dt.total_days().cast(pl.Int32))
    histories = dataset.get_histories(sample["customer"].unique().to_numpy(), dataset.day_count)
    actual = pl.DataFrame(
        {
            "customer": histories.customers[histories.owner],
            "article": histories.article,
            "day": dataset.day_count - histories.ago,
        }
    ).cast(pl.Int32)
    expected = sample.filter(pl.col("day") >= 0).join(actual, "customer", "semi")
    match_count = len(expected.join(actual, actual.columns, "semi"))
    if len(expected) >= _MIN_SAMPLE_ROWS and match_count < _MIN_OVERLAP_RATIO * len(expected):
        problem = f"it has only {match_count:,} of {len(expected):,} transactions that the run had on the same days"
        raise _create_mismatch_error(dataset, problem)


def _create_mismatch_error(dataset: Dataset, problem: str) -> UserError:
    return UserError(
        f"{dataset.input_directory} is not a later version of the run's input: {problem}. "
        "Check --input, or run the experiment on this input."
    )
