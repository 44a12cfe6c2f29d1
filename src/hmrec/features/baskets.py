"""Statistics of the basket in which the customer last bought the candidate.

One of five dresses in a basket was probably ordered to be tried on; six units of an article delay its next purchase.
"""

from dataclasses import dataclass

import numpy as np

from hmrec import kernels
from hmrec.arrays import Array, divide_or_nan
from hmrec.data.histories import Histories
from hmrec.data.snapshot import Snapshot
from hmrec.features.base import Columns, Featurizer
from hmrec.features.matching import AttributeMatcher, append_nan

_LEVELS = ("product", "type", "department")  # the attributes by which a basket's articles are counted
_PRODUCT_STATISTICS = ("size", "units", "same_product")  # also given for the last basket with the candidate's product


@dataclass(frozen=True)
class Baskets:
    """The article count, the spend and the composition of the last basket with the candidate."""

    def fit(self, snapshot: Snapshot) -> Featurizer:
        """Return the featurizer for the article attributes of `snapshot`."""
        article_count = len(snapshot.articles)
        codes_by_level = snapshot.articles.get_attribute_codes(*_LEVELS)
        product_matcher = AttributeMatcher(codes_by_level["product"]) if "product" in codes_by_level else None

        def featurize(histories: Histories, candidates: Array) -> Columns:
            statistics = _compute_basket_statistics(histories, codes_by_level)
            last_matches, _ = kernels.find_last_matches(histories.offsets, histories.article, candidates, article_count)
            columns = {f"basket_{name}": values.take(last_matches) for name, values in statistics.items()}
            if product_matcher:
                last_matches, _ = product_matcher.find_matches(histories, candidates)
                for name in _PRODUCT_STATISTICS:
                    columns[f"product_basket_{name}"] = statistics[name].take(last_matches)
            return columns

        return featurize


def _compute_basket_statistics(histories: Histories, codes_by_level: dict[str, Array]) -> dict[str, Array]:
    """Return the statistics of each purchase's basket by name. Each is [purchases + 1], with NaN at index -1."""
    basket_indices = histories.basket
    is_first_unit = histories.first_of_pair

    def sum_by_group(values: Array | None, group_indices: Array = basket_indices) -> Array:
        """Return [purchases]: the sum of `values` in each purchase's group, or its row count if `values` is None."""
        return np.bincount(group_indices, values)[group_indices]

    def count_same_code(codes: Array) -> Array:
        _, group_indices = np.unique(basket_indices << 32 | codes, return_inverse=True)
        return np.where(codes > 0, sum_by_group(is_first_unit, group_indices), np.nan)

    prices = np.nan_to_num(histories.price)
    article_units = sum_by_group(None, np.cumsum(is_first_unit) - 1)
    basket_units = sum_by_group(None)
    basket_spend = sum_by_group(prices)
    statistics = {
        "size": sum_by_group(is_first_unit),
        "units": article_units,
        "unit_share": article_units / basket_units,
        "spend_share": divide_or_nan(prices * article_units, basket_spend),
        "relative_price": divide_or_nan(prices * basket_units, basket_spend),
    }
    for level, codes in codes_by_level.items():
        statistics[f"same_{level}"] = count_same_code(codes[histories.article])
    return {name: append_nan(values) for name, values in statistics.items()}
