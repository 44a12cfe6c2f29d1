"""The sampled rows that LightGBM trains on, and the gradients of the listwise softmax loss over them."""

import numpy as np

from hmrec.arrays import Array, compute_offsets, split_range
from hmrec.features.table import LabelledTable, Model
from hmrec.rankers.negatives import EXCLUDE_POSITIVES, sample_candidates
from hmrec.rankers.subsampling import subsample_queries
from hmrec.runtime.jit import compile_kernel
from hmrec.runtime.threads import map_in_threads

_QUERIES_PER_TASK = 4096
_MAX_QUERY_ROWS = 10_000  # LightGBM rejects a longer query
_MAX_LOGIT = 30  # prevents overflow and underflow in float32


class TrainingSample:
    """All positives and `negative_count` sampled negatives of each query of `table` that has a positive.

    The queries are first subsampled by `subsample_queries`, with `thinning` as its `threshold_ratio`.

    Attributes:
        table: The subsampled queries.
        row_mask: [queries, C], True for the candidates that are training rows.
        labels: [rows], 1 for a positive.
        logit_offsets: [rows], the scores of `mixture` plus the sampling corrections of `sample_candidates`.
        group_sizes: The row count of each query that has rows.
        losses: The mean loss at each call of `compute_gradients`, that is, before each tree.
    """

    def __init__(
        self, table: LabelledTable, mixture: Model, negative_count: int, thinning: float, rng: np.random.Generator
    ) -> None:
        query_indices, query_weights = subsample_queries(table.weights, thinning, rng)
        table = table.take_labelled(query_indices)
        row_mask = table.labels.copy()
        logit_offsets = np.zeros(table.labels.shape, dtype=np.float32)

        def sample_negatives(task: tuple[slice, np.random.Generator]) -> None:
            query_slice, task_rng = task
            partition = table.take(query_slice)
            indices, offsets = sample_candidates(
                partition, table.labels[query_slice], negative_count, task_rng, EXCLUDE_POSITIVES
            )
            np.put_along_axis(row_mask[query_slice], indices, True, axis=1)
            np.put_along_axis(logit_offsets[query_slice], indices, offsets, axis=1)
            logit_offsets[query_slice] += mixture(partition)

        query_slices = table.parts()
        map_in_threads(sample_negatives, zip(query_slices, rng.spawn(len(query_slices)), strict=True))
        row_mask &= row_mask.cumsum(axis=1, dtype=np.int32) <= _MAX_QUERY_ROWS
        row_mask &= (row_mask & table.labels).any(axis=1, keepdims=True)

        self.table = table
        self.row_mask = row_mask
        self.labels = table.labels[row_mask].astype(np.float32)
        self.logit_offsets = logit_offsets[row_mask]
        row_counts = row_mask.sum(axis=1)
        self.group_sizes = row_counts[row_counts > 0]
        self.losses: list[float] = []
        self._group_offsets = compute_offsets(self.group_sizes)
        self._group_weights = query_weights[query_indices][row_counts > 0]

    def compute_row_weights(self) -> Array:
        """Return the weight of each row's query, [rows], scaled to a mean of 1 so that `l2` keeps its strength."""
        weights = np.repeat(self._group_weights, self.group_sizes)
        return weights / weights.mean()

    def compute_gradients(self, scores: Array) -> tuple[Array, Array]:
        """Return the gradients and the diagonal Hessians, both [rows], of the softmax loss at `scores` [rows]."""
        gradients, hessians = np.empty((2, len(scores)), dtype=np.float32)

        def fill_gradients(group_slice: slice) -> float:
            offsets = self._group_offsets[group_slice.start : group_slice.stop + 1]
            rows = slice(offsets[0], offsets[-1])
            exp_scores = np.exp(scores[rows].astype(np.float32).clip(-_MAX_LOGIT, _MAX_LOGIT))
            weights = self._group_weights[group_slice]
            return _fill_softmax_gradients(
                offsets - offsets[0], exp_scores, self.labels[rows], weights, gradients[rows], hessians[rows]
            )

        total_loss = sum(map_in_threads(fill_gradients, split_range(len(self.group_sizes), _QUERIES_PER_TASK)))
        self.losses.append(total_loss / float(self._group_weights.sum()))
        return gradients, hessians


@compile_kernel(fastmath=True)
def _fill_softmax_gradients(
    offsets: Array, exp_scores: Array, labels: Array, weights: Array, gradients: Array, hessians: Array
) -> float:
    """Fill `gradients` and `hessians` [rows], and return the sum of the losses weighted by `weights` [queries].

    Query i has the rows `offsets[i] : offsets[i + 1]` of `exp_scores` and `labels`.
    """
    loss = 0.0
    for query, weight in enumerate(weights):
        rows = slice(offsets[query], offsets[query + 1])
        query_exp_scores, query_labels = exp_scores[rows], labels[rows]
        query_gradients, query_hessians = gradients[rows], hessians[rows]
        normalizer = np.float32(1) / query_exp_scores.sum()
        positive_weight = weight / query_labels.sum()
        for row in range(len(query_exp_scores)):
            probability = query_exp_scores[row] * normalizer
            gradient = weight * probability - positive_weight * query_labels[row]
            hessian = weight * probability * (np.float32(1) - probability)
            query_gradients[row] = gradient
            query_hessians[row] = hessian
        for row in range(len(query_exp_scores)):
            if query_labels[row]:
                loss -= positive_weight * np.log(query_exp_scores[row] * normalizer)
    return loss
