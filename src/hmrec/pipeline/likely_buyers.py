"""A sample that represents the coming period's buyers, drawn from the transactions before the cutoff."""

import numpy as np

from hmrec.arrays import Array
from hmrec.data.histories import Histories
from hmrec.data.snapshot import Snapshot
from hmrec.data.transactions import Transactions, summarize_customers
from hmrec.rankers.subsampling import subsample_queries

_BUCKET_COUNT = 10  # for recency and for frequency, each on a log2 scale
_PRIOR_CUSTOMER_COUNT = 10  # shrinks the buying rate of a small segment toward the overall rate


def sample_likely_buyers(snapshot: Snapshot, count: int) -> tuple[Histories, Array]:
    """Return the histories of about `count` customers, and the expected buyers [customers] that each represents.

    A customer's probability of buying is the last period's rate in their segment of recency and frequency. The last
    period's new buyers, without their purchases, represent the coming period's.
    """
    last_period = snapshot.recent(snapshot.horizon)
    customer_count = int(snapshot.log.customer.max()) + 1
    earlier_transactions = snapshot.log[: len(snapshot.log) - len(last_period)]
    earlier_segments = _assign_segments(earlier_transactions, snapshot.cutoff - snapshot.horizon, customer_count)
    has_bought = np.bincount(last_period.customer, minlength=customer_count) > 0
    is_returning = earlier_segments >= 0
    segment_sizes = np.bincount(earlier_segments[is_returning], minlength=_BUCKET_COUNT**2)
    buyer_counts = np.bincount(earlier_segments[is_returning & has_bought], minlength=_BUCKET_COUNT**2)
    overall_rate = (buyer_counts.sum() + 1) / (segment_sizes.sum() + 1)
    rates = (buyer_counts + _PRIOR_CUSTOMER_COUNT * overall_rate) / (segment_sizes + _PRIOR_CUSTOMER_COUNT)

    segments = _assign_segments(snapshot.log, snapshot.cutoff, customer_count)
    known_customers = np.flatnonzero(segments >= 0)
    new_customers = np.flatnonzero(has_bought & ~is_returning)
    weights = np.append(rates[segments[known_customers]], np.ones(len(new_customers)))
    indices, weights = subsample_queries(weights, len(weights) / count, np.random.default_rng(snapshot.seed))
    histories = snapshot.histories(np.append(known_customers, new_customers)[indices])
    lengths = np.where(indices < len(known_customers), histories.lengths, 0)
    return histories.take(np.arange(len(indices)), last=lengths), weights[indices]


def _assign_segments(transactions: Transactions, cutoff: int, customer_count: int) -> Array:
    """Return each customer's segment [customer_count] at day `cutoff`, or -1 for one without `transactions`."""
    purchase_counts, last_days = summarize_customers(transactions, customer_count)
    recency, frequency = np.log2(np.maximum([cutoff - last_days, purchase_counts], 1)).clip(max=_BUCKET_COUNT - 1)
    return np.where(purchase_counts > 0, recency.astype(int) * _BUCKET_COUNT + frequency.astype(int), -1)
