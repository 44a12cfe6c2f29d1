"""The `RecentEvents` source: the articles that a customer has recently viewed, saved or carted."""

import re
from dataclasses import dataclass
from typing import Annotated

import numpy as np
from pydantic import Field
from scipy import sparse

from hmrec.arrays import Array, divide_or_nan, mark_group_starts
from hmrec.candidates.conversion import compute_conversion_lift, count_article_events
from hmrec.candidates.scores import Scorer, SparseScores
from hmrec.data.events import MAX_EVENT_HISTORY
from hmrec.data.histories import Histories
from hmrec.data.snapshot import Snapshot
from hmrec.settings import Quota, Settings

_NEGATIVE_TYPE_PATTERN = r"return|refund|retour|remove|delete|cancel|dislike|unlike"  # such events propose nothing
# These five were chosen by their likelihood on a real click log.
_REPEAT_POWER = 0.75
_CONVERSION_POWER = 0.75
_POPULARITY_POWER = 0.2
_DAILY_COUNT_OFFSET = 3
_CONVERTED_WEIGHT = 0.5  # of an event that a purchase has already followed
_MAX_CALIBRATION_ROWS = 1_000_000
_CALIBRATION_DAYS = 14
_MIN_SCORE_RATIO = 0.01  # keeps the log of an unscored candidate finite


@dataclass(frozen=True)
class RecentEvents(Settings):
    """Propose the articles of the customer's events, weighted by recency and by conversion rates.

    In an input without events, or with only returns, it has no columns and takes no share of the lists.

    Args:
        quota: The relative share of each candidate list.
        decay_power: An event has the weight `days ago ** -decay_power`.
    """

    uses_events = True

    quota: Quota = 100
    decay_power: Annotated[float, Field(ge=0, le=4)] = 0.5

    def applies_to(self, snapshot: Snapshot) -> bool:
        """Return whether `snapshot` has an event type that shows interest."""
        return any(map(_shows_interest, snapshot.event_types))

    def fit(self, snapshot: Snapshot) -> Scorer:
        """Return a scorer that sums the weights of each customer's events in `snapshot` by article."""
        article_count = len(snapshot.articles)
        type_weights = _estimate_type_weights(snapshot) * list(map(_shows_interest, snapshot.event_types))
        counts = snapshot.compute_once(count_article_events)
        event_counts = counts.long[type_weights > 0].sum(axis=0)
        article_weights = compute_conversion_lift(counts.sales, event_counts) ** _CONVERSION_POWER
        article_weights *= (1 + event_counts) ** _POPULARITY_POWER

        def score_histories(histories: Histories) -> SparseScores:
            scores = sparse.csr_array((len(histories), article_count), dtype=np.float32)
            histories_by_type = list(snapshot.event_histories(histories.customers, MAX_EVENT_HISTORY).values())
            daily_counts = _count_daily_events(histories_by_type)
            for type_weight, events, daily_count in zip(type_weights, histories_by_type, daily_counts, strict=False):
                weights = events.damp_units(_REPEAT_POWER) * events.ago**-self.decay_power
                weights /= np.sqrt(daily_count + _DAILY_COUNT_OFFSET)  # an event of a short visit shows more intent
                weights[_precedes_purchase(events, histories, article_count)] *= _CONVERTED_WEIGHT
                scores += events.matrix(type_weight * weights * article_weights[events.article], article_count)
            return _EventScores(scores)

        return score_histories


def _count_daily_events(histories_by_type: list[Histories]) -> list[Array]:
    """Return for each event of `histories_by_type` its customer's number of events of all types on its day."""
    keys_by_type = [events.owner.astype(np.int64) << 32 | events.ago for events in histories_by_type]
    keys, counts = np.unique(np.concatenate([np.empty(0, dtype=np.int64), *keys_by_type]), return_counts=True)
    return [counts[np.searchsorted(keys, type_keys)] for type_keys in keys_by_type]


def _precedes_purchase(events: Histories, purchases: Histories, article_count: int) -> Array:
    """Return whether the customer of each of `events` has its article among `purchases`, on that day or later."""
    event_keys, purchase_keys = (
        rows.owner.astype(np.int64) * article_count + rows.article for rows in (events, purchases)
    )
    keys, reversed_indices = np.unique(purchase_keys[::-1], return_index=True)  # finds each pair's last purchase
    indices = np.searchsorted(keys, event_keys)
    is_bought = np.append(keys, -1)[indices] == event_keys
    return is_bought & (np.append(purchases.ago[::-1][reversed_indices], 0)[indices] <= events.ago)


class _EventScores(SparseScores):
    """Scores that are also given relative to the customer's others, which makes customers of any activity alike."""

    def columns(self, candidates: Array) -> dict[str, Array]:
        scores = super().columns(candidates)["score"]
        totals, maxima = self.matrix.sum(axis=1)[:, None], self.matrix.max(axis=1).toarray()[:, None]
        return {
            "score": scores,
            "share": divide_or_nan(scores, totals),
            "log_ratio": np.log(divide_or_nan(scores, maxima) + _MIN_SCORE_RATIO),
        }


def _shows_interest(event_type: str) -> bool:
    return not re.search(_NEGATIVE_TYPE_PATTERN, event_type)


def _estimate_type_weights(snapshot: Snapshot) -> Array:
    """Return the relative rate, shape [types], at which events before the last period were bought in that period."""
    events = snapshot.earlier(snapshot.horizon).recent_events(_CALIBRATION_DAYS)[-_MAX_CALIBRATION_ROWS:]
    events = events[mark_group_starts(events.day, events.customer, events.article, events.type)]
    purchases = snapshot.recent(snapshot.horizon)
    event_pairs, purchase_pairs = (
        rows.customer.astype(np.int64) * len(snapshot.articles) + rows.article for rows in (events, purchases)
    )
    is_converted = np.isin(event_pairs, purchase_pairs)
    type_count = len(snapshot.event_types)
    purchase_counts = np.bincount(events.type, is_converted, minlength=type_count)
    return compute_conversion_lift(purchase_counts, np.bincount(events.type, minlength=type_count))
