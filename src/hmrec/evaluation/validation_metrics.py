"""The scores of a validation period, as stored in metrics.json: overall, and by customer segment."""

from typing import Any

import numpy as np

from hmrec.arrays import Array
from hmrec.data.dataset import Dataset
from hmrec.data.snapshot import Snapshot
from hmrec.evaluation.estimates import estimate_mean
from hmrec.evaluation.metrics import GroundTruth, compute_average_precision
from hmrec.evaluation.ranking_metrics import MAX_K, compute_ranking_metrics
from hmrec.evaluation.segments import segment_buyers


def compute_score_metrics(ground_truth: GroundTruth, recommendations: Array) -> dict[str, Any]:
    """Return the MAP@12 and the other ranking metrics of `recommendations`, [buyers, length], on `ground_truth`."""
    hits = ground_truth.compute_hits(recommendations[:, :MAX_K])
    map12 = estimate_mean(compute_average_precision(hits, ground_truth.relevant_counts))
    return {
        "map12": map12.mean,
        "standard_error": map12.standard_error,
        "map12_counting_repeats": float(compute_average_precision(hits, ground_truth.unit_counts).mean()),
        "buyers": len(hits),
        "ranking": compute_ranking_metrics(hits, ground_truth.relevant_counts),
    }


def compute_segment_metrics(
    dataset: Dataset, snapshot: Snapshot, ground_truth: GroundTruth, recommendations: Array
) -> dict[str, Any]:
    """Return the buyer count and MAP@12 by history length, recency, age band and each custom customer attribute.

    Args:
        dataset: Provides the attributes' labels.
        snapshot: The data before the evaluated period.
        ground_truth: The purchases in that period.
        recommendations: The ranked articles of each buyer, [buyers, length].
    """
    average_precision = ground_truth.compute_average_precision(recommendations)

    def summarise_segment(mask: Array) -> dict[str, float]:
        return {"buyers": int(mask.sum()), "map12": float(average_precision[mask].mean())}

    return {
        dimension: {labels[code]: summarise_segment(codes == code) for code in np.unique(codes)}
        for dimension, (codes, labels) in segment_buyers(dataset, snapshot.cutoff, ground_truth.customers).items()
    }
