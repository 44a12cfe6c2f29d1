"""Recency and decayed counts of the purchases that share the candidate's article or one of its attributes."""

from dataclasses import dataclass

import numpy as np

from hmrec import kernels
from hmrec.arrays import Array
from hmrec.data.attributes import AttributeUse, get_attribute_uses
from hmrec.data.histories import Histories
from hmrec.data.snapshot import Snapshot
from hmrec.features.base import Columns, Featurizer
from hmrec.features.matching import AttributeMatcher, append_nan

_SHORT_DECAY_DAYS = 14
_LONG_DECAY_DAYS = 90
_PREFERENCE_DECAY_DAYS = 360
_FAST_DECAY_PER_BASKET = 0.6
_SLOW_DECAY_PER_BASKET = 0.9
# The weights of `_compute_weights` that are summed over the matching purchases, by level.
_WEIGHT_NAMES_BY_LEVEL = {
    "article": ("count", "units", "short", "long", "basket_share", "slow_basket_share", "focus"),
    "product": ("count", "short", "long", "basket_share"),
    "type": ("count", "short", "share"),
}
_WEIGHT_NAME_BY_USE = {AttributeUse.RECENCY: "short", AttributeUse.SHARE: "share"}  # for the other attributes


@dataclass(frozen=True)
class History:
    """Weighted counts of the matching purchases, the days since the last one, and the repurchase interval."""

    def fit(self, snapshot: Snapshot) -> Featurizer:
        """Return the featurizer for the article attributes of `snapshot`."""
        codes_by_level = snapshot.articles.get_attribute_codes("article") | snapshot.articles.codes
        weight_names = {level: _get_weight_names(level) for level in codes_by_level}
        matchers = {level: AttributeMatcher(codes) for level, codes in codes_by_level.items() if weight_names[level]}

        def featurize(histories: Histories, candidates: Array) -> Columns:
            weights = _compute_weights(histories)
            days_ago = append_nan(histories.ago)
            columns = {}
            for level, matcher in matchers.items():
                last_matches, previous_matches = matcher.find_matches(histories, candidates)
                for name in weight_names[level]:
                    sums = kernels.accumulate_matches(previous_matches, weights[name])
                    columns[f"{level}_{name}"] = sums.take(last_matches)
                if "short" in weight_names[level]:
                    columns[f"{level}_days_since"] = days_ago.take(last_matches)
                if level == "article":
                    intervals = _compute_repurchase_intervals(previous_matches, days_ago, weights["count"])
                    columns["article_baskets_since"] = append_nan(histories.baskets_ago).take(last_matches)
                    columns["article_interval"] = intervals.take(last_matches)
                    columns["article_due"] = (days_ago / intervals).take(last_matches)
            return columns

        return featurize


def _get_weight_names(level: str) -> tuple[str, ...]:
    if level in _WEIGHT_NAMES_BY_LEVEL:
        return _WEIGHT_NAMES_BY_LEVEL[level]
    return tuple(name for use, name in _WEIGHT_NAME_BY_USE.items() if use in get_attribute_uses(level))


def _compute_repurchase_intervals(previous_matches: Array, days_ago: Array, is_first_unit: Array) -> Array:
    """Return [purchases + 1]: the mean days between the purchases of an article up to each one; NaN for the first."""
    is_first_match = previous_matches < 0
    days_since_first = kernels.accumulate_matches(
        previous_matches, np.where(is_first_match, days_ago[:-1], np.float32(0))
    )
    repeat_counts = kernels.accumulate_matches(previous_matches, is_first_unit) - 1
    return (days_since_first - days_ago) / np.where(repeat_counts > 0, repeat_counts, np.float32("nan"))


def _compute_weights(histories: Histories) -> dict[str, Array]:
    """Return the weights of the purchases of `histories`, each [purchases], by the suffix of their column."""
    is_first_unit = histories.first_of_pair.astype(np.float32)
    preferences = is_first_unit * histories.decay(_PREFERENCE_DECAY_DAYS)
    basket_counts = histories.nth_last(histories.baskets_ago, histories.lengths) + 1
    basket_sizes = np.bincount(histories.basket, is_first_unit).astype(np.float32)

    def compute_basket_shares(decay: float) -> Array:
        """Return geometric weights with the ratio `decay`, which sum to 1 over a customer's baskets."""
        normalizers = ((1 - decay) / (1 - decay**basket_counts)).astype(np.float32)
        decays = np.exp(histories.baskets_ago * np.log(decay), dtype=np.float32)
        return is_first_unit * decays * normalizers[histories.owner]

    return {
        "count": is_first_unit,
        "units": np.ones_like(is_first_unit),
        "short": is_first_unit * histories.decay(_SHORT_DECAY_DAYS),
        "long": is_first_unit * histories.decay(_LONG_DECAY_DAYS),
        "share": preferences / (histories.sum(preferences) + 1)[histories.owner],
        "basket_share": compute_basket_shares(_FAST_DECAY_PER_BASKET),
        "slow_basket_share": compute_basket_shares(_SLOW_DECAY_PER_BASKET),
        "focus": preferences / basket_sizes[histories.basket],  # a purchase in a small basket shows a stronger intent
    }
