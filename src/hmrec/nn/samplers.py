"""Weighted sampling without replacement."""

import numpy as np

from hmrec.arrays import Array


def sample_gumbel_top_k(log_weights: Array, count: int, rng: np.random.Generator) -> tuple[Array, Array]:
    """Sample `count` indices by `log_weights` [..., n], without replacement (Kool, van Hoof and Welling, 2019).

    Returns:
        The sorted indices and their log inclusion probabilities given the largest unsampled key, both
        [..., min(count, n)]. Dividing by that probability makes a sum over the sample an unbiased estimate of the sum
        over all n.
    """
    population_size = log_weights.shape[-1]
    if count >= population_size:
        return np.broadcast_to(np.arange(population_size), log_weights.shape), np.zeros(log_weights.shape)
    keys = log_weights - np.log(rng.standard_exponential(log_weights.shape))
    order = np.argpartition(-keys, count)
    indices = np.sort(order[..., :count])
    threshold = np.take_along_axis(keys, order[..., count, None], -1)
    return indices, np.log(-np.expm1(-np.exp(np.take_along_axis(log_weights, indices, -1) - threshold)))
