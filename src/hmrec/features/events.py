"""Recency and decayed counts of each event type, by customer and article, by product, by article and by customer."""

from dataclasses import dataclass
from urllib.parse import quote

import numpy as np

from hmrec import kernels
from hmrec.arrays import Array
from hmrec.candidates.conversion import LONG_DECAY_DAYS, SHORT_DECAY_DAYS, compute_conversion_lift, count_article_events
from hmrec.data.events import MAX_EVENT_HISTORY
from hmrec.data.histories import Histories
from hmrec.data.snapshot import Snapshot
from hmrec.features.base import Columns, Featurizer, create_article_featurizer
from hmrec.features.matching import AttributeMatcher, append_nan

_REPEAT_POWER = 0.5


@dataclass(frozen=True)
class EventCounts:
    """The columns event_TYPE_LEVEL_*, for each event type. An input without events gets none."""

    uses_events = True

    def fit(self, snapshot: Snapshot) -> Featurizer:
        """Compute the columns of each article of `snapshot`, and return the featurizer."""
        if not snapshot.event_types:
            return create_article_featurizer({})
        codes_by_level = snapshot.articles.get_attribute_codes("article", "product")
        matchers = {level: AttributeMatcher(codes) for level, codes in codes_by_level.items()}
        featurize_articles = create_article_featurizer(_describe_articles(snapshot, codes_by_level))

        def featurize(histories: Histories, candidates: Array) -> Columns:
            columns = featurize_articles(histories, candidates)
            last_purchases, _ = matchers["article"].find_matches(histories, candidates)
            days_since_purchase = append_nan(histories.ago).take(last_purchases)
            for event_type, events in snapshot.event_histories(histories.customers, MAX_EVENT_HISTORY).items():
                type_columns = _describe_pairs(events, candidates, matchers) | _describe_customers(events, histories)
                # It is positive if the event followed the purchase, as a return or a renewed interest does.
                type_columns["pair_days_after_purchase"] = days_since_purchase - type_columns["pair_days_since"]
                columns |= _add_prefix(event_type, type_columns)
            return columns

        return featurize


def _add_prefix(event_type: str, columns: Columns) -> Columns:
    return {f"event_{quote(event_type, safe='')}_{name}": values for name, values in columns.items()}


def _describe_pairs(events: Histories, candidates: Array, matchers: dict[str, AttributeMatcher]) -> Columns:
    """Return the columns [customers, C] of the `events` that have each candidate's article or product."""
    unit_weights = events.damp_units(_REPEAT_POWER)
    long_weights = unit_weights * events.decay(LONG_DECAY_DAYS)
    weights = {
        "short": unit_weights * events.decay(SHORT_DECAY_DAYS),
        "long": long_weights,
        "days": events.first_of_pair.astype(np.float32),
        "share": long_weights / (events.sum(long_weights) + 1)[events.owner],
    }
    days_ago = append_nan(events.ago)
    columns = {}
    for level, matcher in matchers.items():
        prefix = "pair" if level == "article" else f"pair_{level}"
        last_matches, previous_matches = matcher.find_matches(events, candidates)
        columns[f"{prefix}_days_since"] = days_ago.take(last_matches)
        for name in weights if level == "article" else ("short", "long"):
            columns[f"{prefix}_{name}"] = kernels.accumulate_matches(previous_matches, weights[name]).take(last_matches)
        if level == "article":
            columns["pair_visits_since"] = append_nan(events.baskets_ago).take(last_matches)
    return columns


def _describe_customers(events: Histories, purchases: Histories) -> Columns:
    """Return the columns [customers, 1] of each customer's `events`, also relative to their `purchases`."""
    event_counts, purchase_counts = (
        rows.sum(rows.first_of_pair * rows.decay(LONG_DECAY_DAYS)) for rows in (events, purchases)
    )
    columns = {
        "customer_days_since": events.nth_last(events.ago),
        "customer_long": event_counts,
        "customer_conversion": np.log((purchase_counts + 1) / (event_counts + 1)),
    }
    return {name: values[:, None] for name, values in columns.items()}


def _describe_articles(snapshot: Snapshot, codes_by_level: dict[str, Array]) -> Columns:
    """Return the columns [articles] of all customers' events on each article and product, for every event type."""

    counts = snapshot.compute_once(count_article_events)
    columns = Columns()
    for event_type, short_counts, long_counts, days_since in zip(
        snapshot.event_types, counts.short, counts.long, counts.days_since, strict=True
    ):
        type_columns = {"article_days_since": days_since, "article_short": short_counts / (short_counts.sum() + 1)}
        for level, codes in codes_by_level.items():
            event_counts, sales = np.bincount(codes, long_counts), np.bincount(codes, counts.sales)
            # For returns, the conversion rate is the inverse of the return rate.
            level_columns = {
                "long": event_counts / (long_counts.sum() + 1),
                "conversion": np.log(compute_conversion_lift(sales, event_counts)),
            }
            for name, values in level_columns.items():
                type_columns[f"{level}_{name}"] = np.where(codes > 0, values[codes], np.nan)
        columns |= _add_prefix(event_type, type_columns)
    return columns
