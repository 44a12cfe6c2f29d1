"""Beyond-accuracy metrics of recommendations: coverage, novelty, serendipity and diversity."""

import numpy as np

from hmrec import kernels
from hmrec.arrays import Array, find_top_k_positive
from hmrec.data.schema import K
from hmrec.data.snapshot import Catalogue, Snapshot
from hmrec.evaluation.metrics import GroundTruth

_POPULARITY_WINDOW_DAYS = 30
_BEST_SELLER_COUNT = 100  # a hit on one of these best sellers is not serendipitous


def get_product_types(articles: Catalogue) -> Array:
    """Return the product type codes of `articles`, [articles]. An article without a type has a unique negative code."""
    type_codes = articles.get_attribute_codes("type").get("type", np.zeros(len(articles), dtype=np.int32))
    return np.where(type_codes > 0, type_codes, -1 - np.arange(len(articles)))


def compute_beyond_accuracy_metrics(
    snapshot: Snapshot, ground_truth: GroundTruth, recommendations: Array
) -> dict[str, float]:
    """Return the coverage, novelty, serendipity and diversity of the top 12, as defined in docs/output.md.

    Args:
        snapshot: The data before the evaluated period.
        ground_truth: The purchases in that period.
        recommendations: The ranked articles of each buyer, [buyers, at least 12]. Padding, and an article that is not
            in `snapshot`, count as a miss, and are left out of the other metrics.
    """
    article_count = len(snapshot.articles)
    top_articles = recommendations[:, :K]
    hits = ground_truth.compute_hits(top_articles)
    is_valid = (top_articles >= 0) & (top_articles < article_count)
    top_articles = np.ascontiguousarray(top_articles * is_valid)
    sales = snapshot.sales(_POPULARITY_WINDOW_DAYS)
    histories = snapshot.histories(ground_truth.customers)
    is_repurchase = kernels.find_last_matches(histories.offsets, histories.article, top_articles, article_count)[0] >= 0
    is_expected = is_repurchase | np.isin(top_articles, find_top_k_positive(sales, _BEST_SELLER_COUNT))
    surprisals = -np.log2((sales + 1) / (sales + 1).sum())[top_articles[is_valid]]
    type_codes = get_product_types(snapshot.articles)[top_articles]
    is_pair = is_valid[:, :, None] & is_valid[:, None, :] & ~np.eye(top_articles.shape[1], dtype=bool)
    is_diverse_pair = is_pair & (type_codes[:, :, None] != type_codes[:, None, :])
    return {
        "coverage": len(np.unique(top_articles[is_valid])) / article_count,
        "novelty": float(surprisals.sum(dtype=np.float64) / max(len(surprisals), 1)),
        "serendipity": float((hits & is_valid & ~is_expected).mean()),
        "diversity": float(is_diverse_pair.sum() / max(is_pair.sum(), 1)),
    }
