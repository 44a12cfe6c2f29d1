"""Item2Vec's scorer. An article's score is `query · article vector + log forecast share`."""

from dataclasses import dataclass

import numpy as np

from hmrec import kernels
from hmrec.arrays import Array, compute_offsets, compute_segment_ids, find_top_k_positive
from hmrec.candidates.forecast import Forecast, compute_log_share
from hmrec.candidates.item2vec.inputs import compute_history_weights, get_article_codes, get_customer_codes
from hmrec.candidates.item2vec.settings import VectorSettings
from hmrec.candidates.item2vec.similarity import compute_max_and_top_k_mean, compute_pairwise_dot_products
from hmrec.candidates.item2vec.sparse_products import multiply_sparse
from hmrec.candidates.item2vec.towers import Towers
from hmrec.candidates.scores import ArticleSubset
from hmrec.candidates.search import IndexCache
from hmrec.data.histories import Histories
from hmrec.data.snapshot import Snapshot

_POOL_WINDOW_DAYS = 7  # only articles with a sale in this window enter the search pool
_SIMILARITY_HISTORY_LENGTH = 32  # the number of latest purchases that a candidate is compared with
_TOP_SIMILARITY_COUNT = 5
_NORM_EPSILON = 1e-9


class Retriever:
    """The scorer of a fitted `Item2Vec`.

    Args:
        snapshot: Provides the attributes and the recent sales.
        towers: The trained weights.
        content: The content vectors, [articles, content_dim], if the towers use any.
        settings: The settings with which `towers` were trained.
        pool_size: The number of articles to search.
        forecast: Provides the popularity prior.

    Attributes:
        article_vectors: The output of the candidate tower, [articles, dim].
        directions: The same vectors, centred and normalised for cosine similarity.
        log_prior: The log of each article's forecast share, [articles].
        in_pool: Whether each article is in the search pool, [articles].
    """

    def __init__(
        self,
        snapshot: Snapshot,
        towers: Towers,
        content: Array | None,
        settings: VectorSettings,
        pool_size: int,
        forecast: Forecast,
    ) -> None:
        self._snapshot = snapshot
        self._query_tower = towers.query_tower
        self._settings = settings
        codes = get_article_codes(snapshot)
        self._history_vectors = towers.history_embedding(towers.history_embedding.build_input(codes, content))
        self.article_vectors = towers.candidate_embedding(towers.candidate_embedding.build_input(codes, content))
        shares = forecast.get_shares(snapshot)
        # Subtract the sales-weighted mean, which would otherwise make all pairs similar.
        centred_vectors = self.article_vectors - shares @ self.article_vectors
        self.normalized_vectors = centred_vectors / (
            np.linalg.norm(centred_vectors, axis=1, keepdims=True) + _NORM_EPSILON
        )
        self.log_prior = compute_log_share(shares)
        pool = np.sort(find_top_k_positive(shares * (snapshot.sales(_POOL_WINDOW_DAYS) > 0), pool_size))
        self.in_pool = np.isin(np.arange(len(codes)), pool)
        self.index_cache = IndexCache(pool, self.article_vectors, self.log_prior)

    def __call__(self, histories: Histories) -> "VectorScores":
        """Return the scores of the customers in `histories`."""
        return VectorScores(self, histories, self.compute_queries(histories))

    def compute_queries(self, histories: Histories) -> Array:
        """Return the query vectors of the customers in `histories`, [customers, dim]."""
        latest = histories.take_latest(self._settings.max_history)
        history_weights = compute_history_weights(latest, self._settings, len(self.article_vectors))
        customer_codes = get_customer_codes(self._snapshot, histories.customers)
        customers = self._query_tower.customer_embedding.build_input(customer_codes)
        queries, _, _ = self._query_tower(multiply_sparse(history_weights, self._history_vectors), customers)
        return queries


@dataclass(frozen=True)
class VectorScores:
    """The `Scores` of `Item2Vec` for one batch of customers."""

    retriever: Retriever
    histories: Histories
    queries: Array  # [customers, dim]

    def top(self, count: int, within: ArticleSubset | None = None) -> Array:
        """Return the `count` best articles in `within`, [customers, count], of the pool and the customer's history."""
        retriever, histories = self.retriever, self.histories
        heaps = retriever.index_cache.get_index(within).search(self.queries, count)

        # The index covers only the pool, so history articles outside it are scored directly.
        purchase_mask = ~retriever.in_pool[histories.article]
        if within:
            purchase_mask &= within.mask[histories.article]
        extra_articles = histories.matrix(purchase_mask, len(retriever.article_vectors))
        extra_articles.eliminate_zeros()
        articles = extra_articles.indices.astype(np.int32)
        row_lengths = np.diff(extra_articles.indptr)
        lift = kernels.compute_dot_products(
            self.queries[compute_segment_ids(row_lengths)], retriever.article_vectors, articles.reshape(-1, 1)
        )[:, 0]
        kernels.push_top_k_ragged(heaps, compute_offsets(row_lengths), articles, lift + retriever.log_prior[articles])
        return kernels.get_sorted_articles(heaps)

    def columns(self, candidates: Array) -> dict[str, Array]:
        """Return the score, the lift, and cosine similarities to the history, for `candidates`, [customers, C]."""
        retriever = self.retriever
        latest = self.histories.take_latest(_SIMILARITY_HISTORY_LENGTH)
        lift = kernels.compute_dot_products(self.queries, retriever.article_vectors, candidates)
        # A history that is too short has the index -1, which selects the appended row of NaN.
        nan_row = np.full((1, candidates.shape[1]), np.nan, np.float32)
        similarities = np.vstack([self.link(latest, candidates), nan_row])
        last_indices = np.where(latest.lengths >= 1, latest.offsets[1:] - 1, -1)
        second_last_indices = np.where(latest.lengths >= 2, latest.offsets[1:] - 2, -1)
        max_similarity, top_mean = compute_max_and_top_k_mean(latest.offsets, similarities, _TOP_SIMILARITY_COUNT)
        return {
            "score": lift + retriever.log_prior[candidates],
            "lift": lift,
            "like_last": similarities[last_indices],
            "like_second_last": similarities[second_last_indices],
            "like_best": max_similarity,
            "like_best_five": top_mean,
        }

    def link(self, histories: Histories, candidates: Array) -> Array:
        """Return the cosine similarity of each purchase in `histories` to its customer's `candidates`.

        This is the `PairwiseFeature`: `candidates` is [customers, C], and the result is [purchases, C].
        """
        return compute_pairwise_dot_products(
            histories.offsets, histories.article, self.retriever.normalized_vectors, candidates
        )
