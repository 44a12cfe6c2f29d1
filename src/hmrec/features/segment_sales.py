"""An article's popularity among customers who were as new, or as active, as this one when they bought.

First-time buyers often arrive for other articles than regular customers do.
"""

from dataclasses import dataclass

import numpy as np

from hmrec.arrays import Array
from hmrec.candidates.popularity import EPSILON, compute_metric_weights
from hmrec.data.histories import Histories
from hmrec.data.snapshot import Snapshot
from hmrec.data.transactions import deduplicate_baskets, summarize_customers
from hmrec.features.base import Columns, Featurizer

_WINDOW_DAYS = 28
_DECAY_DAYS = {"short": 2, "long": 10}
# The lower bounds of the segments from 1 on: days since the previous basket, and number of earlier purchases.
_RECENCY_BOUNDS = (1, 4, 15)
_FREQUENCY_BOUNDS = (1, 5, 20, 60)
_EXPECTED_WAIT_FRACTION = 0.3  # of the horizon, from the cutoff to a buyer's first basket
_PSEUDOCOUNT = 1


@dataclass(frozen=True)
class SegmentSales:
    """The candidate's sales share, and its lift over all sales, in the recency and frequency segment of a customer."""

    def fit(self, snapshot: Snapshot) -> Featurizer:
        """Count the recent sales of `snapshot` by segment and article, and return the featurizer."""
        tables = {
            segmentation: _compute_tables(sales_by_decay)
            for segmentation, sales_by_decay in _count_segment_sales(snapshot).items()
        }
        wait_days = round(_EXPECTED_WAIT_FRACTION * snapshot.horizon)

        def featurize(histories: Histories, candidates: Array) -> Columns:
            columns = {}
            gaps = histories.nth_last(histories.ago, missing=0) + wait_days
            for segmentation, segments in _assign_segments(histories.lengths, gaps).items():
                indices = segments[:, None] * len(snapshot.articles) + candidates
                for name, table in tables[segmentation].items():
                    columns[f"{segmentation}_{name}"] = table.take(indices)
            return columns

        return featurize


def _assign_segments(purchase_counts: Array, gaps: Array) -> dict[str, Array]:
    """Return the segments [n] of buyers with `purchase_counts` [n], the last one `gaps` [n] days ago. New is 0."""
    return {
        "recency": np.searchsorted(_RECENCY_BOUNDS, gaps, side="right") * (purchase_counts > 0),
        "frequency": np.searchsorted(_FREQUENCY_BOUNDS, purchase_counts, side="right"),
    }


def _count_segment_sales(snapshot: Snapshot) -> dict[str, dict[str, Array]]:
    """Return the decayed sales [segments, articles] by segmentation and decay name."""
    earlier_transactions = snapshot.log[: len(snapshot.log) - len(snapshot.recent(_WINDOW_DAYS))]
    purchase_counts, last_days = summarize_customers(earlier_transactions, len(snapshot.customers.age))
    sales = {
        segmentation: {name: np.zeros((len(bounds) + 1, len(snapshot.articles))) for name in _DECAY_DAYS}
        for segmentation, bounds in (("recency", _RECENCY_BOUNDS), ("frequency", _FREQUENCY_BOUNDS))
    }
    for days_ago in reversed(range(_WINDOW_DAYS)):
        transactions = snapshot.recent(1, days_ago)
        purchases = deduplicate_baskets(transactions)
        weights = compute_metric_weights(purchases)
        gaps = purchases.day - last_days[purchases.customer]
        for segmentation, segments in _assign_segments(purchase_counts[purchases.customer], gaps).items():
            for name, decay_days in _DECAY_DAYS.items():
                decayed_weights = weights * np.exp(-days_ago / decay_days)
                np.add.at(sales[segmentation][name], (segments, purchases.article), decayed_weights)
        np.add.at(purchase_counts, transactions.customer, 1)
        last_days[transactions.customer] = transactions.day
    return sales


def _compute_tables(sales_by_decay: dict[str, Array]) -> dict[str, Array]:
    """Return the columns' values [segments, articles] for the sales [segments, articles] in `sales_by_decay`."""
    tables = {}
    for name, sales in sales_by_decay.items():
        shares = sales.sum(axis=0) / max(sales.sum(), EPSILON)
        lifts = (sales + _PSEUDOCOUNT) / (sales.sum(axis=1, keepdims=True) * shares + _PSEUDOCOUNT)
        tables[f"lift_{name}"] = np.log(lifts, dtype=np.float32)
        tables[f"sales_{name}"] = (lifts * shares).astype(np.float32)
    return tables
