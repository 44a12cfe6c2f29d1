"""Statistics of recent sales that several sources share."""

import numpy as np

from hmrec.arrays import Array, mark_group_starts
from hmrec.data.schema import AGE_BAND_COUNT, K
from hmrec.data.snapshot import Snapshot
from hmrec.data.transactions import Transactions, deduplicate_baskets

EPSILON = 1e-9  # the minimum of a denominator
# An age band's counts outweigh the overall distribution once the band has about this many purchases.
_AGE_BAND_PSEUDOCOUNT = 2000.0
_DECAY_WINDOW_PERIODS = 8  # older purchases have a negligible weight


def count_inactive_days(snapshot: Snapshot) -> int:
    """Return the number of days between the last transaction of `snapshot` and its cutoff, both excluded."""
    return snapshot.cutoff - 1 - int(snapshot.log.day[-1])


def compute_metric_weights(transactions: Transactions) -> Array:
    """Return the weight in MAP@12 of each of `transactions`, [transactions], scaled to a mean of 1.

    MAP@12 divides a hit by the number of articles that the customer bought, estimated here by the basket size.
    """
    basket_ids = np.cumsum(mark_group_starts(transactions.day, transactions.customer)) - 1
    basket_sizes = np.minimum(np.bincount(basket_ids), K)
    weights = 1 / basket_sizes[basket_ids]
    return weights / max(weights.mean(), EPSILON) if len(weights) else weights


def count_by_age_band(snapshot: Snapshot, transactions: Transactions, weights: Array | None = None) -> Array:
    """Return the counts of `transactions`, or the sums of their `weights`, [age bands, articles of `snapshot`]."""
    article_count = len(snapshot.articles)
    bin_indices = (
        snapshot.customers.age_band[transactions.customer].astype(np.int64) * article_count + transactions.article
    )
    counts = np.bincount(bin_indices, weights, minlength=AGE_BAND_COUNT * article_count)
    return counts.reshape(AGE_BAND_COUNT, article_count).astype(np.float32)


def compute_age_band_shares(counts: Array) -> Array:
    """Normalise each row of `counts`, [age bands, articles], with shrinkage toward the overall distribution."""
    overall_counts = counts.sum(axis=0)
    prior_counts = overall_counts * (_AGE_BAND_PSEUDOCOUNT / max(overall_counts.sum(), EPSILON))
    return (counts + prior_counts) / (counts.sum(axis=1)[:, None] + _AGE_BAND_PSEUDOCOUNT)


def compute_decayed_counts(snapshot: Snapshot) -> Array:
    """Return the purchase counts of `snapshot`, [age bands, articles], with an exponential decay over one horizon."""
    window_days = _DECAY_WINDOW_PERIODS * snapshot.horizon
    transactions = deduplicate_baskets(snapshot.recent(window_days, ago=count_inactive_days(snapshot)))
    time_decay = np.exp((transactions.day - snapshot.log.day[-1]) / snapshot.horizon)
    return count_by_age_band(snapshot, transactions, time_decay)


def compute_availability(snapshot: Snapshot) -> Array:
    """Estimate which articles of `snapshot` are available, [articles]: near 1 with recent sales, and 0 without."""
    recent_sales = snapshot.compute_once(compute_decayed_counts).sum(axis=0)
    return recent_sales / (recent_sales + 1)
