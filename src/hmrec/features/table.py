"""The feature table that every ranker reads. A query is one customer's list of C candidates."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Protocol, Self

import numpy as np

from hmrec import kernels
from hmrec.arrays import Array, split_range
from hmrec.candidates.scores import PairwiseFeature
from hmrec.data.histories import Histories
from hmrec.errors import UserError
from hmrec.evaluation.metrics import compute_ideal_average_precision
from hmrec.features.base import Columns
from hmrec.features.pairwise import PairwiseFeatures

QUERIES_PER_PARTITION = 1024
_ROWS_PER_BATCH = 102_400  # a row is one candidate of one query


def get_queries_per_batch(candidate_count: int) -> int:
    """Return how many queries of `candidate_count` candidates are featurized and scored together."""
    return max(1, _ROWS_PER_BATCH // candidate_count)


class FeatureArray(Protocol):
    """Feature values: an array, or files that are read on indexing."""

    def __getitem__(self, selection: slice | Array, /) -> Array:
        """Return float32 [queries, features, C] for the queries in `selection`."""


@dataclass(frozen=True)
class _FeatureView:
    """A `FeatureArray` whose values `read` computes on indexing."""

    read: Callable[[slice | Array], Array]

    def __getitem__(self, selection: slice | Array, /) -> Array:
        return self.read(selection)


@dataclass(frozen=True)
class Table:
    """The candidates and features of a set of queries.

    Attributes:
        histories: The purchases of each query's customer.
        candidates: Article indices, [queries, C].
        names: The feature columns, in the order of `features`.
        features: Their values, [queries, features, C].
        pairwise_features: The features of (purchase, candidate) pairs.
        low_latency: Whether the table is scored interactively. A network then does not pad it to a full batch, so the
            last digits of a score may differ.
    """

    histories: Histories
    candidates: Array
    names: tuple[str, ...]
    features: FeatureArray
    pairwise_features: PairwiseFeatures
    low_latency: bool = field(default=False, kw_only=True)

    @classmethod
    def from_columns(
        cls,
        histories: Histories,
        candidates: Array,
        columns: Columns,
        pairwise_functions: Mapping[str, PairwiseFeature] | None = None,
    ) -> Self:
        """Stack `columns` into a table of `histories` and `candidates`, with `pairwise_functions` by source name."""
        query_count, candidate_count = candidates.shape
        features = np.empty((query_count, len(columns), candidate_count), dtype=np.float32)
        for index, (name, values) in enumerate(columns.items()):
            if np.shape(values) not in (candidates.shape, (query_count, 1)):
                raise UserError(
                    f"The feature '{name}' has the shape {np.shape(values)}; "
                    f"expected [customers, C] = {candidates.shape} or [customers, 1] = {(query_count, 1)}."
                )
            features[:, index] = values
        pairwise_features = PairwiseFeatures.from_functions(pairwise_functions or {}, histories, candidates)
        return cls(histories, candidates, tuple(columns), features, pairwise_features)

    def __len__(self) -> int:
        return len(self.candidates)

    def parts(self) -> list[slice]:
        """Partition the queries into slices whose features fit in memory."""
        return split_range(len(self), QUERIES_PER_PARTITION)

    def column(self, name: str) -> Array:
        """Return the values of the feature `name`, [queries, C]."""
        return self.read_columns([name])[0]

    def read_columns(self, names: Sequence[str]) -> Array:
        """Return a copy of the values of the features `names`, [names, queries, C]."""
        indices = [self.names.index(name) for name in names]
        return np.concatenate([self.features[partition].swapaxes(0, 1)[indices] for partition in self.parts()], axis=1)

    def take(self, lists: slice | Array) -> "Table":
        """Return the queries that the slice or indices `lists` select, with their features in memory."""
        query_indices = np.arange(*lists.indices(len(self))) if isinstance(lists, slice) else lists
        return Table(
            self.histories.take(query_indices),
            self.candidates[lists],
            self.names,
            self.features[lists],
            self.pairwise_features.take(query_indices),
        )

    def sample_evenly(self, count: int) -> "Table":
        """Return at most `count` queries, evenly spaced from the first to the last."""
        return self.take(self.get_spaced_indices(count))

    def get_spaced_indices(self, count: int) -> Array:
        """Return the indices of the queries of `sample_evenly`."""
        return np.unique(np.linspace(0, len(self) - 1, count, dtype=np.int64))

    def select(self, names: Sequence[str]) -> "Table":
        """Return the table with the columns `names` that a saved model was trained on, in that order."""
        if tuple(names) == self.names:
            return self
        if missing_names := [name for name in names if name not in self.names]:
            raise UserError(
                f"The model was trained on other features: it expects the column '{missing_names[0]}', "
                "which this input and experiment do not produce."
            )
        features = self.features[:][:, [self.names.index(name) for name in names]]
        return replace(self, names=tuple(names), features=features)

    def take_candidates(self, candidate_indices: Array) -> "Table":
        """Return the table with only each query's candidates at `candidate_indices` [queries, selected]."""
        candidate_indices = np.ascontiguousarray(candidate_indices, dtype=np.int64)
        return Table(
            self.histories,
            np.take_along_axis(self.candidates, candidate_indices, axis=1),
            self.names,
            kernels.take_columns(self.features[:], candidate_indices),
            self.pairwise_features.take_candidates(candidate_indices),
            low_latency=self.low_latency,
        )


@dataclass(frozen=True)
class LabelledTable(Table):
    """A table with the purchases of the period after the cutoff.

    Attributes:
        labels: Whether the customer bought each candidate, [queries, C].
        relevant_counts: The number of distinct articles that the customer bought, retrieved or not, [queries].
        recency_weight: A scalar or [queries]; higher for more recent periods.
    """

    labels: Array
    relevant_counts: Array
    recency_weight: Array | float = 1.0

    def take_labelled(self, query_indices: Array) -> "LabelledTable":
        """Return the queries at `query_indices` with their labels. Unlike `take`, this does not read the features."""
        return LabelledTable(
            self.histories.take(query_indices),
            self.candidates[query_indices],
            self.names,
            _FeatureView(lambda selection: self.features[query_indices[selection]]),
            self.pairwise_features.take(query_indices),
            self.labels[query_indices],
            self.relevant_counts[query_indices],
            np.broadcast_to(self.recency_weight, len(self))[query_indices],
        )

    def view_columns(self, names: Sequence[str]) -> "LabelledTable":
        """Return the table with only the columns `names`, without reading the features."""
        indices = [self.names.index(name) for name in names]
        features = _FeatureView(lambda selection: self.features[selection][:, indices])
        return replace(self, names=tuple(names), features=features)

    def view_candidates(self, candidate_indices: Array) -> "LabelledTable":
        """Like `take_candidates`, but with the labels, and without reading the features."""
        return replace(
            self,
            candidates=np.take_along_axis(self.candidates, candidate_indices, axis=1),
            features=_FeatureView(
                lambda selection: kernels.take_columns(self.features[selection], candidate_indices[selection])
            ),
            pairwise_features=self.pairwise_features.take_candidates(candidate_indices),
            labels=np.take_along_axis(self.labels, candidate_indices, axis=1),
        )

    @property
    def weights(self) -> Array:
        """The loss weights, [queries]: the best AP@12 that a query's candidates allow, times `recency_weight`."""
        ideal_precisions = compute_ideal_average_precision(self.labels.sum(axis=1), self.relevant_counts)
        return (ideal_precisions * self.recency_weight).astype(np.float32)

    @property
    def targets(self) -> Array:
        """The targets of a softmax loss, [queries, C]: each query's weight, divided among its positives."""
        return self.weights[:, None] * self.labels / self.labels.sum(axis=1, keepdims=True)


# Returns the table with all columns, for the candidates at the indices [queries, selected], or for all if None.
Featurize = Callable[[Array | None], Table]
Model = Callable[[Table], Array]  # returns scores [queries, C]; higher is better
