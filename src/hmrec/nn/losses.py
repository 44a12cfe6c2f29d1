"""Listwise ranking losses.

Each maps `scores` [queries, C] and binary `labels` [queries, C] to a loss [queries], which is 0 without a positive.
"""

from typing import Any

from keras import ops

Tensor = Any  # a tensor of the active Keras backend
MASKED_LOGIT = -1e9  # a logit whose softmax weight is 0


def compute_softmax_loss(scores: Tensor, labels: Tensor) -> Tensor:
    """Return the mean cross-entropy of the positives in `labels`, under a softmax over each query's `scores`."""
    return average_over_positives(-ops.log_softmax(scores), labels)


def compute_approx_ndcg_loss(scores: Tensor, labels: Tensor) -> Tensor:
    """Return 1 minus the NDCG of `labels` at the smoothed ranks of `scores` (Qin, Liu and Li, 2010)."""
    positive_counts = ops.sum(labels, axis=1, keepdims=True)
    ranks = ops.arange(1, labels.shape[1] + 1, dtype="float32")
    ideal_dcg = ops.sum(ops.cast(ranks <= positive_counts, "float32") / ops.log2(1 + ranks), axis=1)
    dcg = ops.sum(labels / ops.log2(1 + compute_smoothed_ranks(scores)), axis=1)
    return (ideal_dcg - dcg) / ops.maximum(ideal_dcg, 1.0)


def compute_rank_difference_loss(scores: Tensor, labels: Tensor) -> Tensor:
    """Return the mean smoothed rank by `scores` of the positives in `labels`, minus their ideal mean rank."""
    ideal_mean_rank = (ops.sum(labels, axis=1, keepdims=True) + 1) / 2
    return average_over_positives(compute_smoothed_ranks(scores) - ideal_mean_rank, labels)


# The keys are the values of the setting `loss`.
LISTWISE_LOSSES = {
    "softmax": compute_softmax_loss,
    "approx_ndcg": compute_approx_ndcg_loss,
    "rank_difference": compute_rank_difference_loss,
}


def compute_smoothed_ranks(scores: Tensor) -> Tensor:
    """Return differentiable ranks [queries, C]: 1 plus the sum over j != i of `sigmoid(scores[j] - scores[i])`."""
    return 0.5 + ops.sum(ops.sigmoid(scores[:, None, :] - scores[:, :, None]), axis=2)  # j == i adds the other 0.5


def average_over_positives(values: Tensor, labels: Tensor) -> Tensor:
    """Return the mean [queries] of `values` [queries, C] where `labels` is 1, or 0 for a query without a positive."""
    return ops.sum(values * labels, axis=1) / ops.maximum(ops.sum(labels, axis=1), 1.0)
