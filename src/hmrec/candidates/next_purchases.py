"""The `NextPurchases` source: sequential rules counted on recent baskets (Ludewig and Jannach, 2018)."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from scipy import sparse

from hmrec.arrays import Array, compute_segment_ids, concatenate_ranges, mark_group_starts
from hmrec.candidates.neighbours import NeighbourScorer, create_decay_weighting, get_neighbour_matrix
from hmrec.candidates.popularity import count_inactive_days
from hmrec.candidates.scores import Scorer
from hmrec.candidates.sparse_top_k import multiply_top_k
from hmrec.data.histories import Histories
from hmrec.data.snapshot import Snapshot
from hmrec.settings import Count, Days, DecayDays, Quota, Settings, SmallCount

_WINDOW_DECAY_RATE = 4  # a basket's weight falls to exp(-4) over the window
_PAIRWISE_SCALE = 0.003  # a rule with a lower confidence is weak evidence
_SHRINKAGE = 5.0  # added to each antecedent's count, so that one basket after a rare article gives a low confidence


@dataclass(frozen=True)
class NextPurchases(Settings):
    """Propose the articles that followed the customer's articles, or their products, in recent baskets.

    Unlike the similarities of `BoughtTogether`, the rules are directed and reflect current sales.

    Args:
        quota: The relative share of each candidate list.
        by: The antecedent of a rule: an article or its product.
        days: The minimum length of the window of counted baskets.
        enough_rows: The window is extended until it has this many transactions.
        max_history: The number of latest purchases that serve as antecedents, in counting and in scoring.
        neighbours: The number of rules to store for each antecedent.
        decay_days: The time constant of a history purchase's weight.
    """

    quota: Quota = 20
    by: Literal["article", "product"] = "article"
    days: Days = 21
    enough_rows: Count = 100_000
    max_history: SmallCount = 30
    neighbours: SmallCount = 100
    decay_days: DecayDays = 30.0

    @property
    def name(self) -> str:
        """The component name, which depends on `by`."""
        return f"next_by_{self.by}"

    def fit(self, snapshot: Snapshot) -> Scorer:
        """Count the rules on `snapshot`, and return a scorer that averages their confidences over a history."""
        article_keys = self._get_article_keys(snapshot)
        rules = get_neighbour_matrix(snapshot, replace(self, quota=0), self._compute_rules, article_keys.max() + 1)
        return NeighbourScorer(
            rules, article_keys, self._compute_history_weights, self.max_history, pairwise_scale=_PAIRWISE_SCALE
        )

    def _compute_history_weights(self, histories: Histories) -> Array:
        weights = create_decay_weighting(self.decay_days)(histories)
        return weights / (histories.sum(weights) + 1)[histories.owner]

    def _get_article_keys(self, snapshot: Snapshot) -> Array:
        """Return each article's antecedent key, [articles]. The key 0 means unknown, and has no rules."""
        return snapshot.articles.get_attribute_codes(self.by).get(
            self.by, np.zeros(len(snapshot.articles), dtype=np.int32)
        )

    def _compute_rules(self, snapshot: Snapshot) -> sparse.csr_array:
        """Return the confidences, [keys, articles]: the fraction of baskets after a key that contain the article."""
        antecedents, consequents, weights = self._build_basket_matrices(snapshot, self._get_article_keys(snapshot))
        is_valid_key = np.arange(antecedents.shape[1]) > 0
        inverse_support = is_valid_key / (weights @ antecedents + np.float32(_SHRINKAGE))
        left = (antecedents @ sparse.diags_array(inverse_support)).T.tocsr()
        right = sparse.diags_array(weights) @ consequents
        return multiply_top_k(left, right, self.neighbours)

    def _build_basket_matrices(
        self, snapshot: Snapshot, article_keys: Array
    ) -> tuple[sparse.csr_array, sparse.csr_array, Array]:
        """Return each recent basket's preceding keys, [baskets, keys], articles, [baskets, articles], and weight."""
        last_day = int(snapshot.log.day[-1])
        inactive_days = count_inactive_days(snapshot)
        window_days = max(self.days, last_day + 1 - int(snapshot.log[-self.enough_rows :].day[0]))
        histories = snapshot.histories(np.unique(snapshot.recent(window_days, inactive_days).customer))
        is_first_unit = histories.first_of_pair
        segment_ids = histories.owner[is_first_unit]
        articles = histories.article[is_first_unit]
        days_ago = histories.ago[is_first_unit] - inactive_days

        basket_starts = np.flatnonzero(mark_group_starts(segment_ids, days_ago))
        basket_sizes = np.diff(basket_starts, append=len(days_ago))
        in_window = days_ago[basket_starts] <= window_days
        basket_starts, basket_sizes = basket_starts[in_window], basket_sizes[in_window]
        antecedent_counts = np.minimum(
            basket_starts - np.searchsorted(segment_ids, segment_ids[basket_starts]), self.max_history
        )

        def build_incidence_matrix(columns: Array, row_lengths: Array, column_count: int) -> sparse.csr_array:
            return sparse.csr_array(
                (np.ones(len(columns), dtype=np.float32), (compute_segment_ids(row_lengths), columns)),
                shape=(len(basket_starts), column_count),
            ).sign()

        antecedents = build_incidence_matrix(
            article_keys[articles[concatenate_ranges(basket_starts - antecedent_counts, antecedent_counts)]],
            antecedent_counts,
            article_keys.max() + 1,
        )
        consequents = build_incidence_matrix(
            articles[concatenate_ranges(basket_starts, basket_sizes)], basket_sizes, len(article_keys)
        )
        weights = np.exp((1 - days_ago[basket_starts]) * (_WINDOW_DECAY_RATE / window_days)).astype(np.float32)
        return antecedents, consequents, weights
