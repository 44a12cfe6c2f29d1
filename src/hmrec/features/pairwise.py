"""The sources' features for each pair of a customer's recent purchase and a candidate."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Self

import numpy as np

from hmrec import kernels
from hmrec.arrays import Array
from hmrec.candidates.scores import PairwiseFeature
from hmrec.data.histories import Histories

PAIRWISE_HISTORY_LENGTH = 32  # purchases
_QUANTIZATION_SCALE = 127  # maps [-1, 1] to int8


@dataclass(frozen=True)
class PairwiseFeatures:
    """The pairwise features of a table. They are evaluated lazily, since only attention uses them.

    Attributes:
        names: The source of each feature.
        read: Maps query indices to quantized values, int8 [queries, PAIRWISE_HISTORY_LENGTH, names, C], with the
            latest purchase first.
    """

    names: tuple[str, ...]
    read: Callable[[slice | Array], Array]

    @classmethod
    def from_functions(cls, functions: Mapping[str, PairwiseFeature], histories: Histories, candidates: Array) -> Self:
        """Return the features that `functions`, by source name, give for `histories` and `candidates` [queries, C]."""

        @cache
        def compute_values() -> Array:
            recent_histories = histories.take_latest(PAIRWISE_HISTORY_LENGTH)
            query_count, candidate_count = candidates.shape
            values = np.zeros((query_count, PAIRWISE_HISTORY_LENGTH, len(functions), candidate_count), dtype=np.int8)
            for index, function in enumerate(functions.values()):
                values[recent_histories.owner, recent_histories.index_from_end, index] = (
                    function(recent_histories, candidates) * np.float32(_QUANTIZATION_SCALE)
                ).astype(np.int8)
            return values

        return cls(tuple(functions), lambda selection: compute_values()[selection])

    def take(self, query_indices: Array) -> "PairwiseFeatures":
        """Return a lazy view of the queries at `query_indices`."""
        return PairwiseFeatures(self.names, lambda selection: self.read(query_indices[selection]))

    def take_candidates(self, candidate_indices: Array) -> "PairwiseFeatures":
        """Return a lazy view of each query's candidates at `candidate_indices` [queries, selected]."""

        def read_values(selection: slice | Array) -> Array:
            values = self.read(selection)
            flattened = values.reshape(len(values), PAIRWISE_HISTORY_LENGTH * len(self.names), values.shape[3])
            selected = kernels.take_columns(flattened, candidate_indices[selection])
            return selected.reshape(*values.shape[:3], candidate_indices.shape[1])

        return PairwiseFeatures(self.names, read_values)
