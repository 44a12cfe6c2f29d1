"""Negative sampling, which reduces the training cost by using a subset of each query's candidates."""

import numpy as np

from hmrec.arrays import Array
from hmrec.candidates.retrieval import FUSED_SCORE
from hmrec.features.table import Table
from hmrec.nn.samplers import sample_gumbel_top_k

# Log sampling weights that order the positives before, or after, all negatives.
INCLUDE_POSITIVES = 30.0
EXCLUDE_POSITIVES = -60.0
_WEIGHT_EXPONENT = 1.5
_WEIGHT_SMOOTHING = 0.05  # a candidate with a fused score of 0 can still be sampled


def sample_candidates(
    table: Table, labels: Array, count: int, rng: np.random.Generator, positive_log_weight: float
) -> tuple[Array, Array]:
    """Sample `count` candidates per query without replacement, favoring hard negatives.

    A negative's weight increases with its fused retrieval score, since easy negatives contribute little gradient.

    Args:
        table: The queries. Without the fused score column, negatives are sampled uniformly.
        labels: [queries, C], True for a positive.
        count: The sample size per query.
        rng: The random generator.
        positive_log_weight: `INCLUDE_POSITIVES` or `EXCLUDE_POSITIVES`.

    Returns:
        The candidate indices and the logit offsets, both [queries, min(count, C)]. The offset is the sampled-softmax
        correction to add to a score: minus the log inclusion probability for a negative, and 0 for a positive.
    """
    negative_log_weights: Array | int = 0
    if FUSED_SCORE in table.names:
        negative_log_weights = _WEIGHT_EXPONENT * np.log(table.column(FUSED_SCORE) + _WEIGHT_SMOOTHING)
    indices, log_inclusion = sample_gumbel_top_k(
        np.where(labels, positive_log_weight, negative_log_weights), count, rng
    )
    return indices, np.where(np.take_along_axis(labels, indices, axis=1), 0, -log_inclusion).astype(np.float32)
