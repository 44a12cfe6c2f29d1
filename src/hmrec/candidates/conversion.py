"""Each article's recent events and sales, and their ratio, which the event source and the event features share."""

from typing import NamedTuple

import numpy as np

from hmrec.arrays import Array, mark_group_starts
from hmrec.data.events import Events
from hmrec.data.snapshot import Snapshot
from hmrec.data.transactions import Transactions, deduplicate_baskets

SHORT_DECAY_DAYS = 3
LONG_DECAY_DAYS = 30
_WINDOW_DAYS = 90
_PRIOR_PURCHASE_COUNT = 2


class ArticleEventCounts(NamedTuple):
    """Decayed counts that take a customer's events of one day, article and type as one."""

    short: Array  # [types, articles]
    long: Array  # [types, articles]
    days_since: Array  # [types, articles]: NaN without a recent event
    sales: Array  # [articles]: with the decay of `long`


def count_article_events(snapshot: Snapshot) -> ArticleEventCounts:
    """Return the counts of the recent events and sales of `snapshot`."""
    article_count = len(snapshot.articles)

    def count_decayed(rows: Events | Transactions, decay_days: int) -> Array:
        weights = np.exp((rows.day - snapshot.cutoff) / np.float32(decay_days), dtype=np.float32)
        return np.bincount(rows.article, weights, minlength=article_count)

    all_events = snapshot.recent_events(_WINDOW_DAYS)
    is_first = mark_group_starts(all_events.day, all_events.customer, all_events.article, all_events.type)
    short_counts, long_counts, days_since = np.zeros((3, len(snapshot.event_types), article_count))
    for type_index in range(len(snapshot.event_types)):
        events = all_events[is_first & (all_events.type == type_index)]
        short_counts[type_index] = count_decayed(events, SHORT_DECAY_DAYS)
        long_counts[type_index] = count_decayed(events, LONG_DECAY_DAYS)
        last_days = np.full(article_count, snapshot.cutoff - _WINDOW_DAYS, dtype=events.day.dtype)
        np.maximum.at(last_days, events.article, events.day)
        days_since[type_index] = np.where(long_counts[type_index] > 0, snapshot.cutoff - last_days, np.nan)
    sales = count_decayed(deduplicate_baskets(snapshot.recent(_WINDOW_DAYS)), LONG_DECAY_DAYS)
    return ArticleEventCounts(short_counts, long_counts, days_since, sales)


def compute_conversion_lift(purchase_counts: Array, event_counts: Array) -> Array:
    """Return the ratios of `purchase_counts` to `event_counts`, relative to the overall ratio and shrunk toward 1."""
    expected_counts = event_counts * (purchase_counts.sum() / max(event_counts.sum(), 1))
    return (purchase_counts + _PRIOR_PURCHASE_COUNT) / (expected_counts + _PRIOR_PURCHASE_COUNT)
