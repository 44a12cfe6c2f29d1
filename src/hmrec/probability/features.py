"""The inputs of the probability models. No value depends on the other customers or articles of a batch."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from hmrec import kernels
from hmrec.arrays import Array, divide_or_nan, mark_group_starts
from hmrec.candidates.bought_together import BoughtTogether
from hmrec.candidates.next_purchases import NextPurchases
from hmrec.candidates.popularity import (
    EPSILON,
    compute_age_band_shares,
    compute_decayed_counts,
    count_inactive_days,
)
from hmrec.candidates.scores import Source
from hmrec.data.attributes import AttributeUse
from hmrec.data.events import MAX_EVENT_HISTORY
from hmrec.data.histories import Histories
from hmrec.data.snapshot import Snapshot, compute_first_sale_days
from hmrec.data.transactions import deduplicate_baskets
from hmrec.features.matching import AttributeMatcher, append_nan

_SALES_WINDOW_DAYS = 56
_SALES_DECAY_DAYS = (1.5, 6, 28)
_ACTIVITY_DECAY_DAYS = (7, 30, 120)
_HISTORY_DECAY_DAYS = 60
_EVENT_DECAY_DAYS = 5
_MAX_AGE_DAYS = 56  # an unbounded age grows with the cutoff, so trees would use it to memorise the training periods
_UNSOLD_COUNT = 0.05  # added to each article's sales, so that no share is 0
_MAX_SHARE_ATTRIBUTES = 10
_PRIOR_HISTORY_WEIGHT = 0.2  # the approximate fraction of purchases that repeat an earlier one
_MIN_SOURCE_TRANSACTIONS = 20_000  # with fewer, most co-occurrence counts are 0 or 1


def select_sources(snapshot: Snapshot) -> tuple[Source, ...]:
    """Return the sources whose scores are features of the models for the period after `snapshot`."""
    if len(snapshot.log) < _MIN_SOURCE_TRANSACTIONS:
        return ()
    return NextPurchases(), BoughtTogether(), NextPurchases(by="product")


class ProbabilityFeatures:
    """Computes the models' inputs on `snapshot`, with the scores of the `sources` from `select_sources`.

    Attributes:
        shares: Each article's share of the recent sales, [articles]. All are positive.
        neighbour_scorers: The fitted `sources`.
    """

    def __init__(self, snapshot: Snapshot, sources: Sequence[Source]) -> None:
        self.snapshot = snapshot
        counts = snapshot.compute_once(compute_decayed_counts)
        smoothed_counts = counts.sum(axis=0, dtype=np.float64) + _UNSOLD_COUNT
        self.shares = smoothed_counts / (counts.sum(dtype=np.float64) + 1)
        self._age_band_lifts = compute_age_band_shares(counts) / self.shares.astype(np.float32)
        self._article_matcher = AttributeMatcher(snapshot.articles.get_attribute_codes("article")["article"])
        share_names = list(snapshot.articles.get_codes_for_use(AttributeUse.SHARE))[:_MAX_SHARE_ATTRIBUTES]
        self._attributes = [
            (AttributeMatcher(codes), np.bincount(codes, counts.sum(axis=0))[codes] / max(counts.sum(), EPSILON))
            for codes in snapshot.articles.get_attribute_codes("product", *share_names).values()
        ]
        self.neighbour_scorers = [source.fit(snapshot) for source in sources]

    def compute_customer_features(self, histories: Histories) -> Array:
        """Return float32 [features, customers] for the customers of `histories`."""
        is_basket_start = mark_group_starts(histories.owner, histories.ago)
        basket_counts = histories.sum(is_basket_start)
        # A customer without a purchase is treated as one who has not bought since the input's first day.
        first_days_ago = histories.nth_last(histories.ago, histories.lengths, self.snapshot.cutoff)
        last_days_ago = histories.nth_last(histories.ago, missing=self.snapshot.cutoff)
        columns = [
            basket_counts,
            last_days_ago,
            first_days_ago.clip(max=_MAX_AGE_DAYS),
            divide_or_nan(first_days_ago - last_days_ago, (basket_counts - 1).clip(min=0)),
            divide_or_nan(histories.sum(histories.first_of_pair), basket_counts),
            self.snapshot.customers.age[histories.customers],
            histories.nth_last(histories.channel),
            *(histories.sum(histories.decay(days) * is_basket_start) for days in _ACTIVITY_DECAY_DAYS),
            *(events.sum(events.decay(_EVENT_DECAY_DAYS)) for events in self._get_events(histories)),
        ]
        return np.array(columns, dtype=np.float32)

    def compute_pair_features(
        self, histories: Histories, customer_features: Array, articles: Array
    ) -> tuple[Array, Array]:
        """Return the features of `articles` [customers, n] for the customers of `histories`, and their prior.

        Args:
            customer_features: The result of `compute_customer_features`.
            articles: Article indices that are distinct in each row, except for padding at the row's start.

        Returns:
            Float32 [features, customers, n], and the logit [customers, n] that the trees correct.
        """
        articles = np.ascontiguousarray(articles, dtype=np.int32)
        weights = histories.decay(_HISTORY_DECAY_DAYS) * histories.first_of_pair
        total_weights = histories.sum(weights)[:, None] + 1
        days_ago = append_nan(histories.ago)
        shares = self.shares[articles]

        matches, previous_matches = self._article_matcher.find_matches(histories, articles)
        history_shares = kernels.accumulate_matches(previous_matches, weights)[matches] / total_weights
        purchase_counts = kernels.accumulate_matches(previous_matches, histories.first_of_pair.astype(np.float32))
        source_scores = [scorer(histories).columns(articles)["score"] for scorer in self.neighbour_scorers]
        columns = [
            *customer_features[:, :, None],
            *self._article_features[:, articles],
            self._age_band_lifts[self.snapshot.customers.age_band[histories.customers, None], articles],
            days_ago[matches],
            purchase_counts[matches],
            purchase_counts[matches] / (customer_features[0, :, None] + 1),
            history_shares,
            *source_scores,
            *(scores / shares for scores in source_scores[:1]),
        ]
        for matcher, value_shares in self._attributes:
            matches, previous_matches = matcher.find_matches(histories, articles)
            customer_shares = kernels.accumulate_matches(previous_matches, weights)[matches] / total_weights
            columns += [days_ago[matches], (customer_shares + EPSILON) / (value_shares[articles] + EPSILON)]
        for events in self._get_events(histories):
            matches, previous_matches = self._article_matcher.find_matches(events, articles)
            columns.append(kernels.accumulate_matches(previous_matches, events.decay(_EVENT_DECAY_DAYS))[matches])
        prior = np.log(shares + _PRIOR_HISTORY_WEIGHT * history_shares)
        return np.array(np.broadcast_arrays(*columns), dtype=np.float32), prior

    @cached_property
    def _article_features(self) -> Array:
        """Float32 [features, articles]."""
        snapshot = self.snapshot
        purchases = deduplicate_baskets(snapshot.recent(_SALES_WINDOW_DAYS, count_inactive_days(snapshot)))
        days_ago = snapshot.log.day[-1] - purchases.day
        counts = [snapshot.per_article(purchases, np.exp(-days_ago / days)) for days in _SALES_DECAY_DAYS]
        shares = [count / count.sum() for count in counts]
        columns = [
            self.shares,
            *(divide_or_nan(share, shares[-1]) for share in shares[:-1]),
            divide_or_nan(shares[0], shares[1]),
            (snapshot.cutoff - snapshot.compute_once(compute_first_sale_days)).clip(max=_MAX_AGE_DAYS),
        ]
        return np.array(columns, dtype=np.float32)

    def _get_events(self, histories: Histories) -> list[Histories]:
        """Return the events of each type of the customers in `histories`."""
        return list(self.snapshot.event_histories(histories.customers, MAX_EVENT_HISTORY).values())
