"""The `Repurchase` and `Siblings` sources: a customer's past purchases, and other articles of the same products."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from hmrec.arrays import divide_or_nan
from hmrec.candidates.neighbours import MAX_HISTORY, NeighbourScorer, create_decay_weighting
from hmrec.candidates.popularity import compute_availability, compute_decayed_counts
from hmrec.candidates.scores import Scorer, SparseScores
from hmrec.candidates.sparse_top_k import keep_row_top_k
from hmrec.data.histories import Histories
from hmrec.data.snapshot import Snapshot
from hmrec.settings import DecayDays, Quota, Settings

_MAX_ARTICLES_PER_PRODUCT = 50  # the best sellers
_UNAVAILABLE_WEIGHT = 0.02  # the score multiplier of an article without recent sales


@dataclass(frozen=True)
class Repurchase(Settings):
    """Propose the customer's past purchases.

    Args:
        quota: The relative share of each candidate list.
        decay_days: A purchase has the weight `exp(-days ago / decay_days)`.
        prefer_on_sale: Whether to down-weight articles without recent sales, and count an article once per basket.
    """

    quota: Quota = 40
    decay_days: DecayDays = 90.0
    prefer_on_sale: bool = True

    def fit(self, snapshot: Snapshot) -> Scorer:
        """Return a scorer that sums the purchase weights by article, using the availability in `snapshot`."""
        availability = _UNAVAILABLE_WEIGHT + snapshot.compute_once(compute_availability)

        def score_histories(histories: Histories) -> SparseScores:
            weights = histories.decay(self.decay_days)
            if self.prefer_on_sale:
                weights = weights * histories.first_of_pair * availability[histories.article]
            return SparseScores(histories.matrix(weights, len(snapshot.articles)))

        return score_histories


@dataclass(frozen=True)
class Siblings(Settings):
    """Propose other articles, such as other colours, of purchased products. Each product's best sellers rank first.

    Args:
        quota: The relative share of each candidate list.
        decay_days: A purchase has the weight `exp(-days ago / decay_days)`.
    """

    quota: Quota = 10
    decay_days: DecayDays = 60.0

    def fit(self, snapshot: Snapshot) -> Scorer:
        """Return a scorer that weights each product's articles by their recent sales in `snapshot`."""
        article_count = len(snapshot.articles)
        products = snapshot.articles.codes.get("product", np.zeros(article_count, dtype=np.int32))
        sales = snapshot.compute_once(compute_decayed_counts).sum(axis=0)
        sold_articles = np.flatnonzero((sales > 0) & (products > 0))
        share_of_product = divide_or_nan(sales, np.bincount(products, sales)[products])
        weights = np.sqrt(share_of_product) * snapshot.compute_once(compute_availability)
        matrix = sparse.csr_array(
            (weights[sold_articles], (products[sold_articles], sold_articles)),
            shape=(products.max() + 1, article_count),
        )
        matrix = keep_row_top_k(matrix, _MAX_ARTICLES_PER_PRODUCT)
        weighting = create_decay_weighting(self.decay_days)
        return NeighbourScorer(matrix, products, weighting, MAX_HISTORY, exclude_history=True)
