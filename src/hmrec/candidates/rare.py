"""The `RareArticles` source: articles with few or no sales, which are outside the other sources' search pools."""

from dataclasses import dataclass

import numpy as np

from hmrec import kernels
from hmrec.arrays import Array, pad_rows
from hmrec.candidates.item2vec import Item2Vec
from hmrec.candidates.popularity import compute_decayed_counts
from hmrec.candidates.scores import ArticleSubset, Scorer
from hmrec.candidates.search import IndexCache
from hmrec.data.histories import Histories
from hmrec.data.snapshot import Snapshot
from hmrec.settings import Count, Quota, Settings

_SALES_PSEUDOCOUNT = 0.5
_RELATIVE_RIDGE = 0.01  # times the mean diagonal entry of the Gram matrix
_MIN_RIDGE = 1e-6
_REGRESSION_WEIGHT = 0.5


@dataclass(frozen=True)
class RareArticles(Settings):
    """Propose rarely sold articles by the inner product of Item2Vec's vectors.

    Args:
        item2vec: The source that provides the vectors.
        quota: The relative share of each candidate list.
        below: An article is rare if it has sold fewer units than this.
        photo_only: Whether to require a photo, for a fair comparison when only some articles have one.
    """

    proposes_unsold = True
    trains = True

    item2vec: Item2Vec
    quota: Quota = 5
    below: Count = 5
    photo_only: bool = False

    def fit(self, snapshot: Snapshot) -> Scorer:
        """Fit `item2vec` on `snapshot`, and return a scorer that searches the rare articles."""
        retriever = self.item2vec.fit(snapshot)
        vectors = retriever.article_vectors
        in_pool = self.compute_pool_mask(snapshot)
        log_prior = np.where(in_pool, _estimate_log_demand(snapshot, vectors), np.float32("nan"))
        index_cache = IndexCache(np.flatnonzero(in_pool), vectors, log_prior)

        def score_histories(histories: Histories) -> _RareScores:
            return _RareScores(index_cache, vectors, log_prior, retriever.compute_queries(histories))

        return score_histories

    def compute_pool_mask(self, snapshot: Snapshot) -> Array:
        """Return whether each article of `snapshot` can be proposed, [articles]."""
        is_rare = snapshot.sales(snapshot.cutoff) < self.below
        if not self.photo_only:
            return is_rare
        return is_rare & pad_rows(snapshot.listed.photo_stamps[:, 0] > 0, len(is_rare))

    def stamp(self, snapshot: Snapshot) -> object:
        """Return the state of the content and photo files of `snapshot`, for cache keys."""
        return self.item2vec.stamp(snapshot), self.photo_only and snapshot.listed.photo_stamps


def _estimate_log_demand(snapshot: Snapshot, vectors: Array) -> Array:
    """Return the log demand, [articles]. Low counts are noisy, so a ridge regression on `vectors` is added to them."""
    sales = snapshot.compute_once(compute_decayed_counts).sum(axis=0)
    has_sales = sales > 0
    centred_vectors = vectors[has_sales] - vectors[has_sales].mean(axis=0)
    gram = centred_vectors.T @ centred_vectors
    ridge = (_RELATIVE_RIDGE * gram.diagonal().mean() + _MIN_RIDGE) * np.eye(len(gram))
    coefficients = np.linalg.solve(gram + ridge, centred_vectors.T @ np.log(sales[has_sales] + _SALES_PSEUDOCOUNT))
    return np.log(sales + _SALES_PSEUDOCOUNT) + _REGRESSION_WEIGHT * vectors @ coefficients.astype(np.float32)


@dataclass(frozen=True)
class _RareScores:
    """The `Scores` of `RareArticles`."""

    index_cache: IndexCache
    article_vectors: Array  # [articles, dim]
    log_prior: Array  # [articles]; NaN outside the pool
    queries: Array  # [customers, dim]

    def top(self, count: int, within: ArticleSubset | None = None) -> Array:
        return kernels.get_sorted_articles(self.index_cache.get_index(within).search(self.queries, count))

    def columns(self, candidates: Array) -> dict[str, Array]:
        lift = kernels.compute_dot_products(self.queries, self.article_vectors, candidates)
        return {"score": lift + self.log_prior[candidates]}
