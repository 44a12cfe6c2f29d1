"""The features of one fold, and the columns that they compute."""

from collections.abc import Iterable, Sequence

import numpy as np

from hmrec.arrays import Array
from hmrec.components import contains_custom, get_builtin_key
from hmrec.data.histories import Histories
from hmrec.data.snapshot import Snapshot
from hmrec.errors import UserError
from hmrec.features.base import Columns, Feature, Featurizer
from hmrec.pipeline.fitted_state import ComponentStore, SavedState
from hmrec.pipeline.output_key import OutputKey, compute_fitted_digest
from hmrec.runtime.progress import profile_stage
from hmrec.runtime.threads import map_in_threads
from hmrec.settings import get_component_name


class FittedFeatures:
    """Fits each of `features` on `snapshot` once, on first use, with the entries of `saved_state` if any.

    The `indices` of each method select from `features`; None selects all.

    Attributes:
        snapshot: The snapshot that the features are fitted on.
        stores: The store of each feature. They are named by index, since features need not have distinct names.
        index_by_column: The index of the feature of each column that has been computed so far.
    """

    def __init__(self, features: Sequence[Feature], snapshot: Snapshot, saved_state: SavedState | None) -> None:
        self._features = features
        self._featurizers: dict[int, Featurizer] = {}
        self.snapshot = snapshot
        self.stores = [
            ComponentStore(snapshot.store.cache, f"feature_{index}", contains_custom(feature), saved_state)
            for index, feature in enumerate(features)
        ]
        self.index_by_column: dict[str, int] = {}

    def fit(self, indices: Sequence[int] | None = None) -> dict[int, Featurizer]:
        """Return the featurizers of the features at `indices`, by index."""
        indices = self._resolve_indices(indices)
        if unfitted_indices := [index for index in indices if index not in self._featurizers]:
            with profile_stage("fit features"):
                featurizers = map_in_threads(self._fit_feature, unfitted_indices)
            self._featurizers.update(zip(unfitted_indices, featurizers, strict=True))
        return {index: self._featurizers[index] for index in indices}

    def compute_key(self, indices: Sequence[int] | None = None) -> OutputKey:
        """Return the key of the columns of the features at `indices`. This fits the custom ones."""
        keys: list[object] = []
        is_persistent = True
        for index in self._resolve_indices(indices):
            feature = self._features[index]
            if not contains_custom(feature):
                keys.append(get_builtin_key(feature, self.snapshot))
                continue
            digest = compute_fitted_digest(self.fit([index])[index])
            keys.append(digest)
            is_persistent &= digest is not None
        return OutputKey(keys, is_persistent)

    def compute_columns(
        self,
        histories: Histories,
        candidates: Array,
        indices: Sequence[int] | None = None,
        reserved_names: Iterable[str] = (),
        candidate_indices: Array | None = None,
    ) -> Columns:
        """Return the columns of the features at `indices` for `histories` and `candidates` [queries, C].

        With `candidate_indices` [queries, selected], the columns cover only those candidates. Raises a UserError if a
        column name occurs twice or is in `reserved_names`.
        """

        def select_candidates(values: Array) -> Array:
            if candidate_indices is None or np.shape(values) != candidates.shape:
                return values
            return np.take_along_axis(np.asarray(values), candidate_indices, axis=1)

        selected_candidates = select_candidates(candidates)
        columns = Columns()
        for index, featurize in self.fit(indices).items():
            if contains_custom(self._features[index]):
                # It may compare the candidates with each other, so it gets all of them, as in training.
                all_columns = featurize(histories, candidates)
                feature_columns = {name: select_candidates(values) for name, values in all_columns.items()}
            else:
                feature_columns = featurize(histories, selected_candidates)
            feature_name = get_component_name(self._features[index])
            validate_unique_names(feature_name, feature_columns, {*columns, *reserved_names})
            columns |= feature_columns
            self.index_by_column.update(dict.fromkeys(feature_columns, index))
        return columns

    def _resolve_indices(self, indices: Sequence[int] | None) -> Sequence[int]:
        return range(len(self._features)) if indices is None else indices

    def _fit_feature(self, index: int) -> Featurizer:
        return self._features[index].fit(self.snapshot.with_store(self.stores[index]))


def validate_unique_names(component_name: str, columns: Columns, reserved_names: set[str]) -> None:
    """Raise a UserError if one of the `columns` of the component `component_name` is in `reserved_names`."""
    if duplicates := columns.keys() & reserved_names:
        raise UserError(
            f"'{component_name}' has a column '{min(duplicates)}', and so has another component; "
            "expected unique column names."
        )
