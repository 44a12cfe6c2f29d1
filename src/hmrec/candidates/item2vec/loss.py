"""Item2Vec's sampled softmax loss and its gradients."""

import numpy as np
from scipy import sparse
from scipy.special import expit

from hmrec.arrays import Array, pad_rows
from hmrec.candidates.item2vec.inputs import Batch

_EPSILON = np.float32(1e-20)


def compute_sampled_softmax(queries: Array, candidate_vectors: Array, batch: Batch) -> tuple[float, Array, Array]:
    """Compute the sampled softmax loss of `batch`. The purchases of a basket are masked out of its negatives.

    Args:
        queries: The query vectors, [baskets, dim].
        candidate_vectors: The vectors of `batch.candidates`, [candidates, dim].

    Returns:
        The weighted sum of the losses, and its gradients with respect to `queries` and `candidate_vectors`.
    """
    baskets, positives = batch.positive_baskets, batch.positive_indices
    negative_vectors = candidate_vectors[: len(batch.negative_log_prior)]
    negative_logits = queries @ negative_vectors.T + batch.negative_log_prior
    max_logits = negative_logits.max(axis=1, keepdims=True)
    negative_logits -= max_logits
    exp_logits = np.exp(negative_logits, out=negative_logits)
    is_accidental_hit = positives < len(negative_vectors)
    exp_logits[baskets[is_accidental_hit], positives[is_accidental_hit]] = 0
    exp_sums = exp_logits.sum(axis=1) + _EPSILON
    positive_logits = np.einsum("bd,bd->b", queries[baskets], candidate_vectors[positives]) + batch.positive_log_prior
    # The log odds of the negatives against each positive, whose loss is their softplus.
    log_odds = (np.log(exp_sums) + max_logits[:, 0])[baskets] - positive_logits

    log_odds_gradient = sparse.csr_array(
        (batch.positive_weights * expit(log_odds), (baskets, positives)), (len(queries), len(candidate_vectors))
    )
    negative_scale = (log_odds_gradient.sum(axis=1) / exp_sums)[:, None]
    query_gradient = negative_scale * (exp_logits @ negative_vectors) - log_odds_gradient @ candidate_vectors
    negative_gradient = exp_logits.T @ (negative_scale * queries)
    candidate_gradient = pad_rows(negative_gradient, len(candidate_vectors)) - log_odds_gradient.T @ queries
    return float(batch.positive_weights @ np.logaddexp(0, log_odds)), query_gradient, candidate_gradient
