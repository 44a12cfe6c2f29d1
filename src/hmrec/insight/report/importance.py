"""The permutation importance (Breiman, 2001) of each source and feature family for a fitted ranker, with its noise."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from hmrec.arrays import Array, find_top_k, hash_to_uniform
from hmrec.evaluation.estimates import estimate_difference
from hmrec.evaluation.metrics import GroundTruth, compute_average_precision
from hmrec.features.table import Model, Table
from hmrec.pipeline.fold import Fold
from hmrec.rankers.ranker import rank_candidates
from hmrec.runtime.threads import map_in_threads

_MAX_BUYER_COUNT = 8000
_MAX_QUERY_COUNT = 1500
_MAX_REPEAT_COUNT = 3  # with fewer queries than `_MAX_QUERY_COUNT`, the permutations are repeated
_MIN_STABLE_MARGINS = 2  # another training seed can move a loss by more than its margin, which omits that variation


@dataclass(frozen=True)
class Importance:
    """The fraction of MAP@12 that is lost when a component's columns are permuted, and its interval's half width."""

    name: str
    loss: float
    margin: float

    @classmethod
    def from_scores(cls, name: str, original: Array, permuted: Array, component_count: int) -> Self:
        """Return the importance from each query's `original` and `permuted` AP@12.

        The intervals of all `component_count` components hold together at 95%.
        """
        estimate = estimate_difference(permuted, original)
        _, high = estimate.compute_interval(component_count)
        original_map12 = float(original.mean()) or 1.0
        return cls(name, estimate.mean / original_map12, (high - estimate.mean) / original_map12)

    @property
    def is_significant(self) -> bool:
        """Whether the interval excludes zero."""
        return abs(self.loss) > self.margin

    @property
    def is_stable(self) -> bool:
        """Whether the loss is large enough that the variation between training seeds should not explain it."""
        return self.loss > _MIN_STABLE_MARGINS * self.margin


def compute_permutation_importance(fold: Fold, model: Model, ground_truth: GroundTruth) -> list[Importance]:
    """Return the importance of each component of `fold` for `model`, highest first.

    It is measured on a sample of the buyers in `ground_truth`.
    """
    buyer_indices = find_top_k(hash_to_uniform(ground_truth.customers, 0), _MAX_BUYER_COUNT)
    candidates = fold.retrieval(fold.snapshot.histories(ground_truth.customers[buyer_indices])).candidates
    has_positive = ground_truth.compute_labels(ground_truth.customers[buyer_indices], candidates).any(axis=1)
    buyer_indices = buyer_indices[has_positive][:_MAX_QUERY_COUNT]  # the other buyers score 0 in any order
    if not len(buyer_indices):
        return []
    table = fold.build_table(ground_truth.customers[buyer_indices])
    labels = ground_truth.compute_labels(ground_truth.customers[buyer_indices], table.candidates)
    rng = np.random.default_rng(0)
    # Each query has its own candidate order. The noise of a shared one would not show in the spread between queries.
    candidate_indices = np.broadcast_to(np.arange(labels.shape[1]), labels.shape)
    permutations = [
        (rng.permutation(len(table)), rng.permuted(candidate_indices, axis=1))
        for _ in range(min(_MAX_QUERY_COUNT // len(table), _MAX_REPEAT_COUNT))
    ]

    def compute_scores(scored_table: Table) -> Array:
        hits = np.take_along_axis(labels, rank_candidates(model(scored_table), scored_table.candidates), axis=1)
        return compute_average_precision(hits, ground_truth.relevant_counts[buyer_indices])

    def compute_importance(component_name: str) -> Importance:
        features = table.features[:].copy()
        column_mask = [fold.column_components[name] == component_name for name in table.names]
        columns = features[:, column_mask]
        scores = []
        for query_order, candidate_orders in permutations:
            features[:, column_mask] = np.take_along_axis(columns[query_order], candidate_orders[:, None], axis=2)
            scores.append(compute_scores(replace(table, features=features)))
        return Importance.from_scores(component_name, original_scores, np.mean(scores, axis=0), len(component_names))

    original_scores = compute_scores(table)
    component_names = list(dict.fromkeys(fold.column_components.values()))
    return sorted(map_in_threads(compute_importance, component_names), key=lambda importance: -importance.loss)
