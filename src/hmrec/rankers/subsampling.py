"""Subsampling of training queries. Most have a low weight, and a large dataset has more of those than it needs."""

import numpy as np

from hmrec.arrays import Array


def subsample_queries(weights: Array, threshold_ratio: float, rng: np.random.Generator) -> tuple[Array, Array]:
    """Sample each query with probability `min(weight / threshold, 1)`, where `threshold = threshold_ratio * mean`.

    A `threshold_ratio` of 0 selects all queries.

    Returns:
        The sampled indices, and `weights` [queries] raised to at least the threshold. With those, a weighted sum over
        the sample is unbiased (Duffield, Lund and Thorup, 2005).
    """
    if not threshold_ratio:
        return np.arange(len(weights)), weights
    threshold = np.float32(min(threshold_ratio * weights.mean(), weights.sum()))
    # Systematic sampling: with a single random offset, the sample size is nearly constant and never 0.
    cumulative_probabilities = np.cumsum(np.minimum(weights / threshold, 1), dtype=np.float64) + rng.random()
    indices = np.flatnonzero(np.diff(np.floor(cumulative_probabilities), prepend=0))
    return indices, np.maximum(weights, threshold)
