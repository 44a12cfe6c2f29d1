"""A fold's training table on disk. Candidates and built-in features are cached; custom features are not."""

from functools import partial
from pathlib import Path

import numpy as np

from hmrec.arrays import split_range
from hmrec.cache.keys import compute_digest
from hmrec.candidates.retrieval import FUSION_NAME
from hmrec.components import contains_custom
from hmrec.features.storage import SavedTable, read_column_names, read_queries, save_columns, save_tables
from hmrec.features.table import Table, get_queries_per_batch
from hmrec.io.checksums import compute_checksums
from hmrec.pipeline.fold import Fold
from hmrec.runtime.threads import iter_in_threads
from hmrec.settings import get_component_name

# For each column, the rank of its feature among those saved in the same directory. Unlike an index in
# `Experiment.features`, a rank stays valid when a custom feature is inserted between the cached ones.
_FEATURE_RANKS_FILE = "feature_ranks.npy"
_SOURCE_COLUMN = -1  # the rank and the feature index of a source's column, which sorts before all features


def get_training_table(fold: Fold) -> SavedTable:
    """Return the labelled queries of the buyers of `fold`, which are built at most once per run."""
    key = fold.cutoff, fold.experiment.seed, fold.event_types
    if key not in fold.training_tables:
        fold.training_tables[key] = _build_training_table(fold)
    return fold.training_tables[key]


def _build_training_table(fold: Fold) -> SavedTable:
    experiment = fold.experiment
    source_key = fold.sources.compute_key()
    key = (
        get_training_table,
        source_key.value,
        fold.features.compute_key(experiment.builtin_feature_indices).value,
        experiment.hide_histories,
        fold.ground_truth.pairs,
        fold.dataset.get_cutoff_key(fold.cutoff + experiment.horizon),  # covers the buyers without a history
    )
    directory = fold.get_or_build("tables", key, partial(_save_base_table, fold), source_key.is_persistent)
    content_key = directory.name if source_key.is_persistent else compute_checksums(directory)
    base_names = read_column_names(directory)
    index_by_column = _read_feature_indices(directory, experiment.builtin_feature_indices)
    source_names = tuple(name for name, index in index_by_column.items() if index == _SOURCE_COLUMN)
    if not base_names or not experiment.custom_feature_indices:
        return SavedTable(directory, base_names, source_names, compute_digest(content_key))

    custom_directory = fold.get_or_build(
        "custom_columns", key, partial(_save_custom_columns, fold, directory), persistent=False
    )
    # Restore the column order of `Fold.build_table`: the sources, then the features in the experiment's order.
    index_by_column |= _read_feature_indices(custom_directory, experiment.custom_feature_indices)
    names = tuple(sorted(index_by_column, key=lambda name: index_by_column[name]))
    digest = compute_digest((content_key, compute_checksums(custom_directory), names))
    return SavedTable(directory, names, source_names, digest, custom_directory)


def _save_base_table(fold: Fold, directory: Path) -> None:
    """Save the queries of `fold` to `directory`, with the columns of all sources and of the built-in features."""
    feature_indices = fold.experiment.builtin_feature_indices
    custom_source_names = {get_component_name(source) for source in filter(contains_custom, fold.experiment.candidates)}
    custom_source_names.discard(FUSION_NAME)

    def is_compact(column: str) -> bool:
        return fold.source_by_column.get(column) not in custom_source_names

    batches = fold.prepare_batches(fold.ground_truth.customers, for_training=True, feature_indices=feature_indices)
    tables = iter_in_threads(partial(fold.build_labelled_table, feature_indices=feature_indices), batches)
    save_tables(filter(None, tables), directory, is_compact)
    _save_feature_ranks(fold, directory, feature_indices)


def _save_custom_columns(fold: Fold, base_directory: Path, directory: Path) -> None:
    """Save the custom features of `fold` to `directory`, for the queries in `base_directory`."""
    feature_indices = fold.experiment.custom_feature_indices
    features = fold.training_features
    features.fit(feature_indices)  # before the threads start
    histories, candidates = read_queries(base_directory)
    base_names = read_column_names(base_directory)

    def featurize_batch(batch_slice: slice) -> Table:
        batch_histories = histories.take(np.arange(batch_slice.start, batch_slice.stop))
        columns = features.compute_columns(batch_histories, candidates[batch_slice], feature_indices, base_names)
        return Table.from_columns(batch_histories, candidates[batch_slice], columns)

    batch_slices = split_range(len(candidates), get_queries_per_batch(candidates.shape[1]))
    save_columns(iter_in_threads(featurize_batch, batch_slices), directory)
    _save_feature_ranks(fold, directory, feature_indices)


def _save_feature_ranks(fold: Fold, directory: Path, feature_indices: list[int]) -> None:
    """Save, for each column in `directory`, the rank of its feature in `feature_indices`."""
    index_by_column = fold.training_features.index_by_column
    ranks = [
        feature_indices.index(index_by_column[name]) if name in index_by_column else _SOURCE_COLUMN
        for name in read_column_names(directory)
    ]
    np.save(directory / _FEATURE_RANKS_FILE, ranks)


def _read_feature_indices(directory: Path, feature_indices: list[int]) -> dict[str, int]:
    """Return the index in `Experiment.features` of each column in `directory`, which holds `feature_indices`."""
    ranks = np.load(directory / _FEATURE_RANKS_FILE)
    return {
        name: _SOURCE_COLUMN if rank == _SOURCE_COLUMN else feature_indices[rank]
        for name, rank in zip(read_column_names(directory), ranks, strict=True)
    }
