"""Recall by source, and by category of purchase in the candidate lists and in the top 12."""

from typing import Any, NamedTuple

import numpy as np

from hmrec.arrays import Array, find_top_k, invert_permutation, pad_rows
from hmrec.data.schema import K
from hmrec.data.snapshot import Snapshot, compute_first_sale_days
from hmrec.evaluation.metrics import GroundTruth, compute_ideal_average_precision

_RECALL_LENGTHS = (K, 25, 50)  # in addition to the list size
# The labels are keys in metrics.json.
_NEVER_SOLD = "never sold"
_PURCHASE_TYPE_LABELS = ("a repeat", "another colour", "new to the buyer", _NEVER_SOLD)
_SAME_ARTICLE_CODE, _SAME_PRODUCT_CODE, _NEW_PRODUCT_CODE, _NEVER_SOLD_CODE = range(len(_PURCHASE_TYPE_LABELS))
_ARTICLE_AGE_EDGES = (8, 29, 91)
_ARTICLE_AGE_LABELS = ("1-7 days", "8-28 days", "29-90 days", "over 90 days", _NEVER_SOLD)
_SALES_RANK_EDGES = (10, 100, 1000)
_SALES_RANK_LABELS = ("top 10", "11-100", "101-1,000", "lower", "not sold lately")


class RetrievalRanks(NamedTuple):
    """The ranks that retrieval gave to the pairs of a `GroundTruth`."""

    ranks: Array  # [1 + sources, pairs]: in the merged list and then in each source's proposals, or -1
    list_size: int
    quotas: dict[str, int]  # by source name, in the order of `ranks`


def compute_recall_metrics(ground_truth: GroundTruth, retrieval_ranks: RetrievalRanks) -> dict[str, Any]:
    """Return the recall of the merged list and of each source in `retrieval_ranks`, as stored in metrics.json.

    Recall is a fraction of all pairs of `ground_truth`. Each source is evaluated at the full list size.
    """
    ranks, list_size = retrieval_ranks.ranks, retrieval_ranks.list_size
    lengths = sorted({min(length, list_size) for length in (*_RECALL_LENGTHS, list_size)})
    recall_by_length = [((ranks >= 0) & (ranks < length)).mean(axis=1) for length in lengths]
    merged_curve, *source_curves = np.transpose(recall_by_length).tolist()
    curves = dict(zip(retrieval_ranks.quotas, source_curves, strict=True))

    merged_ranks, source_ranks = ranks[0], ranks[1:]
    quotas = np.array(list(retrieval_ranks.quotas.values()))
    in_quota = (source_ranks >= 0) & (source_ranks < list_size * quotas[:, None] / quotas.sum())
    exclusive_counts = (in_quota & (in_quota.sum(axis=0) == 1)).sum(axis=1)
    retrieved_counts = np.bincount(ground_truth.buyer_indices, merged_ranks >= 0)
    return {
        "list_size": list_size,
        "list": merged_curve[-1],
        "best_map12": compute_ideal_average_precision(retrieved_counts, ground_truth.relevant_counts).mean(),
        "by_source": {name: curve[-1] for name, curve in curves.items()},
        "only_by_source": dict(zip(curves, exclusive_counts.tolist(), strict=True)),
        "by_length": {"lengths": lengths, "list": merged_curve, "by_source": curves},
    }


def compute_purchase_metrics(
    snapshot: Snapshot, ground_truth: GroundTruth, retrieval_ranks: RetrievalRanks | None, recommendations: Array
) -> dict[str, Any]:
    """Return each purchase category's share of the pairs, its recall in retrieval, and its recall in the top 12.

    Args:
        snapshot: The data before the evaluated period.
        ground_truth: The purchases in that period.
        retrieval_ranks: Their ranks in retrieval, or None for a result without retrieval.
        recommendations: The ranked articles of each buyer, [buyers, at least 12].
    """
    is_found = {"retrieved": retrieval_ranks.ranks[0] >= 0} if retrieval_ranks else {}
    is_found["top12"] = ground_truth.find_ranks(slice(None), recommendations[:, :K]) >= 0

    def summarise_category(mask: Array) -> dict[str, float]:
        return {"share": mask.mean()} | {stage: values[mask].mean() for stage, values in is_found.items()}

    return {
        dimension: {labels[code]: summarise_category(codes == code) for code in np.unique(codes)}
        for dimension, (codes, labels) in _categorise_purchases(snapshot, ground_truth).items()
    }


def _categorise_purchases(snapshot: Snapshot, ground_truth: GroundTruth) -> dict[str, tuple[Array, tuple[str, ...]]]:
    """Return, by dimension, the category code of each pair of `ground_truth`, [pairs], and the codes' labels."""
    # One extra index represents all articles that are not in the snapshot.
    padded_count = len(snapshot.articles) + 1
    articles = ground_truth.articles.clip(max=padded_count - 1)
    histories = snapshot.histories(ground_truth.customers)

    def find_repurchases(level: str) -> Array:
        """Return whether the buyer's history has an article with the same code at `level`, [pairs]."""
        codes = pad_rows(snapshot.articles.get_attribute_codes(level).get(level, np.zeros(0, np.int32)), padded_count)
        counts = histories.matrix(np.ones(len(histories.article)), codes.max() + 1, codes[histories.article])
        return (counts[ground_truth.buyer_indices, codes[articles]] > 0) & (codes[articles] > 0)

    age_days = pad_rows(snapshot.cutoff - snapshot.compute_once(compute_first_sale_days), padded_count)[articles]
    is_never_sold = age_days == 0
    type_codes = np.select(
        [is_never_sold, find_repurchases("article"), find_repurchases("product")],
        [_NEVER_SOLD_CODE, _SAME_ARTICLE_CODE, _SAME_PRODUCT_CODE],
        _NEW_PRODUCT_CODE,
    )
    age_codes = np.where(is_never_sold, len(_ARTICLE_AGE_LABELS) - 1, np.digitize(age_days, _ARTICLE_AGE_EDGES))
    sales = pad_rows(snapshot.sales(snapshot.horizon), padded_count)
    sales_ranks = invert_permutation(find_top_k(sales, padded_count))
    rank_codes = np.where(sales > 0, np.digitize(sales_ranks, _SALES_RANK_EDGES), len(_SALES_RANK_LABELS) - 1)
    return {
        "kind": (type_codes, _PURCHASE_TYPE_LABELS),
        "article_age": (age_codes, _ARTICLE_AGE_LABELS),
        "popularity": (rank_codes[articles], _SALES_RANK_LABELS),
    }
