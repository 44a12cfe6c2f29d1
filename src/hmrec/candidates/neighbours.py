"""The scorer and the cache of sources that store a sparse matrix of neighbours for each article or product."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy import sparse

from hmrec import kernels
from hmrec.arrays import Array
from hmrec.candidates.scores import ArticleSubset, PairwiseFeature, Scores
from hmrec.candidates.sparse_top_k import get_csr_arrays
from hmrec.data.histories import Histories
from hmrec.data.snapshot import Snapshot

MAX_HISTORY = 256  # purchases
_MATRIX_FILE = "neighbours.npz"

Weighting = Callable[[Histories], Array]  # returns each purchase's weight, [purchases]


def create_decay_weighting(decay_days: float) -> Weighting:
    """Return the weighting `exp(-days ago / decay_days)`. Repeated units of an article in a basket have weight 0."""
    return lambda histories: histories.decay(decay_days) * histories.first_of_pair


def get_neighbour_matrix(
    snapshot: Snapshot, cache_key: object, compute_matrix: Callable[[Snapshot], sparse.csr_array], row_count: int
) -> sparse.csr_array:
    """Return `compute_matrix(snapshot.sold_snapshot)`, cached under `cache_key` and padded to [row_count, articles]."""

    def save_matrix(directory: Path) -> None:
        sparse.save_npz(directory / _MATRIX_FILE, compute_matrix(snapshot.sold_snapshot), compressed=False)

    matrix = sparse.load_npz(snapshot.sold_snapshot.cached("neighbours", cache_key, save_matrix) / _MATRIX_FILE)
    matrix.resize(row_count, len(snapshot.articles))
    return matrix


class NeighbourScorer:
    """Score articles by the weighted sum of one row of `matrix` for each of a customer's latest purchases.

    Args:
        matrix: The neighbour weights, [keys, articles].
        article_keys: Each article's row in `matrix`, [articles].
        weighting: Computes the weight of each purchase.
        max_history: The number of latest purchases to use.
        exclude_history: Whether the articles of those purchases score 0.
        pairwise_scale: If given, the entries of `matrix` are probabilities, and also serve as a `PairwiseFeature`.
            That maps the range from about `pairwise_scale` to 1 logarithmically onto [0, 1].
    """

    def __init__(
        self,
        matrix: sparse.csr_array,
        article_keys: Array,
        weighting: Weighting,
        max_history: int,
        exclude_history: bool = False,
        pairwise_scale: float | None = None,
    ) -> None:
        self.matrix_arrays = get_csr_arrays(matrix)
        self.article_count = len(article_keys)
        self._article_keys = article_keys.astype(np.int32)
        self._weighting = weighting
        self._max_history = max_history
        self._exclude_history = exclude_history
        self._pairwise_feature: PairwiseFeature | None = None
        if pairwise_scale:
            offsets, articles, probabilities = self.matrix_arrays
            log_scaled = np.log1p(probabilities / pairwise_scale) / np.log1p(1 / pairwise_scale)
            self._pairwise_arrays = offsets, articles, log_scaled.astype(np.float32)
            self._pairwise_feature = self._compute_pairwise_feature

    def __call__(self, histories: Histories) -> Scores:
        """Return the scores of the customers in `histories`."""
        latest = histories.take_latest(self._max_history)
        weights = self._weighting(latest).astype(np.float32, copy=False)
        history_arrays = latest.offsets, self._article_keys[latest.article], weights
        excluded_articles = latest.article if self._exclude_history else latest.article[:0]
        return _NeighbourScores(self, history_arrays, excluded_articles, self._pairwise_feature)

    def _compute_pairwise_feature(self, histories: Histories, candidates: Array) -> Array:
        unit_weights = np.ones(len(histories.article), dtype=np.float32)
        history_arrays = histories.offsets, self._article_keys[histories.article], unit_weights
        return kernels.gather_product_entries(
            history_arrays, self._pairwise_arrays, self.article_count, candidates, False
        )


@dataclass(frozen=True)
class _NeighbourScores:
    """The `Scores` of `NeighbourScorer`: the product of the history matrix and the neighbour matrix."""

    scorer: NeighbourScorer
    history_arrays: kernels.CsrArrays  # [customers, keys]
    excluded_articles: Array  # [purchases], or empty
    link: PairwiseFeature | None

    def top(self, count: int, within: ArticleSubset | None = None) -> Array:
        scorer = self.scorer
        matrix_arrays = scorer.matrix_arrays
        if within:
            if scorer not in within.cache:
                offsets, articles, weights = matrix_arrays
                within.cache[scorer] = offsets, articles, weights * within.mask[articles]
            matrix_arrays = within.cache[scorer]
        heaps = kernels.create_heaps(len(self.history_arrays[0]) - 1, count)
        kernels.push_top_k_products(
            heaps, self.history_arrays, matrix_arrays, scorer.article_count, self.excluded_articles
        )
        return kernels.get_sorted_articles(heaps)

    def columns(self, candidates: Array) -> dict[str, Array]:
        article_count = self.scorer.article_count
        scores = kernels.gather_product_entries(
            self.history_arrays, self.scorer.matrix_arrays, article_count, candidates, True
        )
        if len(self.excluded_articles):
            offsets = self.history_arrays[0]
            match_indices, _ = kernels.find_last_matches(offsets, self.excluded_articles, candidates, article_count)
            scores *= match_indices < 0
        return {"score": scores}
