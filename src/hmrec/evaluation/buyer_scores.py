"""The per-buyer table that a result stores, from which any ranking metric follows without the input."""

import numpy as np
import polars as pl

from hmrec.arrays import Array, compute_segment_ids
from hmrec.data.dataset import Dataset
from hmrec.data.schema import CUSTOMER
from hmrec.evaluation.metrics import GroundTruth, compute_average_precision
from hmrec.evaluation.ranking_metrics import DEFAULT_METRIC, MAX_K, Metric
from hmrec.evaluation.segments import Segmentation, segment_buyers, segment_by_history

# The tables of version 0.4.0 and earlier lack these columns.
_HIT_RANKS = "hit_ranks"
_RELEVANT_COUNT = "relevant_count"
SEGMENT_PREFIX = "segment:"  # followed by the dimension


def compute_buyer_scores(
    dataset: Dataset,
    cutoff: int,
    ground_truth: GroundTruth,
    recommendations: Array,
    dates: dict[str, str],
    seed: int = 0,
) -> pl.DataFrame:
    """Return one row per buyer, with the columns that docs/output.md lists for validation_buyers.parquet.

    Args:
        dataset: Provides the ids, histories and segments.
        cutoff: The first day of the evaluated period.
        ground_truth: The purchases in that period.
        recommendations: The ranked articles of each buyer, [buyers, length].
        dates: The period's dates by column name, added as constant columns.
        seed: The run's seed, added as a constant column.
    """
    hits = ground_truth.compute_hits(recommendations[:, :MAX_K])
    ranks = pl.Series(hits * np.arange(1, hits.shape[1] + 1, dtype=np.int8)).arr.to_list()
    columns = {
        CUSTOMER: dataset.customer_ids.gather(ground_truth.customers),
        "ap12": compute_average_precision(hits, ground_truth.relevant_counts),
        "history": dataset.get_histories(ground_truth.customers, cutoff).lengths,
    }
    constants = dates | {"seed": seed}
    return pl.DataFrame(columns).with_columns(
        *(pl.lit(value).alias(name) for name, value in constants.items()),
        ranks.list.filter(pl.element() > 0).alias(_HIT_RANKS),
        pl.Series(_RELEVANT_COUNT, ground_truth.relevant_counts),
        *_build_segment_columns(segment_buyers(dataset, cutoff, ground_truth.customers)),
    )


def supports_metric(buyer_scores: pl.DataFrame, metric: Metric) -> bool:
    """Return whether the table `buyer_scores` has the columns that `metric` needs."""
    return metric == DEFAULT_METRIC or _HIT_RANKS in buyer_scores


def compute_metric_values(buyer_scores: pl.DataFrame, metric: Metric) -> Array:
    """Return the value of `metric` for each row of `buyer_scores`, which must support it."""
    if metric == DEFAULT_METRIC:
        return buyer_scores["ap12"].to_numpy()
    hit_ranks = buyer_scores[_HIT_RANKS]
    rows = compute_segment_ids(hit_ranks.list.len().to_numpy())
    hits = np.zeros((len(buyer_scores), MAX_K), dtype=bool)
    hits[rows, hit_ranks.explode(empty_as_null=False).to_numpy() - 1] = True
    return metric.compute_values(hits, buyer_scores[_RELEVANT_COUNT].to_numpy())


def add_history_segments(buyer_scores: pl.DataFrame) -> pl.DataFrame:
    """Return `buyer_scores` with the segments by history length, the only ones that follow from an older table."""
    segmentation = segment_by_history(buyer_scores["history"].to_numpy())
    return buyer_scores.with_columns(_build_segment_columns({"history": segmentation}))


def _build_segment_columns(segmentations: dict[str, Segmentation]) -> list[pl.Series]:
    return [
        pl.Series(SEGMENT_PREFIX + dimension, labels).gather(codes)
        for dimension, (codes, labels) in segmentations.items()
    ]
