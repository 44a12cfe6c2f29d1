"""Saves and opens labelled tables. Features stay on disk, so that memory does not grow with the training periods."""

import dataclasses
import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from ml_dtypes import bfloat16

from hmrec.arrays import Array, compute_offsets
from hmrec.data.histories import Histories
from hmrec.errors import UserError
from hmrec.features.pairwise import PAIRWISE_HISTORY_LENGTH, PairwiseFeatures
from hmrec.features.record_files import RecordReader, append_records
from hmrec.features.table import LabelledTable, Table

_FEATURES_FILE = "features.bin"
_COLUMNS_FILE = "columns.json"
_PAIRWISE_FILE = "links.bin"
_QUERIES_FILE = "lists.npz"
_PAIRWISE_NAMES_KEY = "links"
# These keys follow the field names. That is safe, since the files are cache entries, whose keys cover the code.
_QUERY_FIELDS = ("candidates", "labels", "relevant_counts")
_HISTORY_FIELDS = [field.name for field in dataclasses.fields(Histories)]


@dataclasses.dataclass(frozen=True)
class SavedTable:
    """One period's table on disk.

    Attributes:
        directory: The output of `save_tables`.
        names: All columns, in the order in which they were computed. Empty if the table has no query.
        source_names: Those of `names` that the candidate sources computed.
        digest: Identifies the content.
        custom_directory: The output of `save_columns` for the same queries, if there are further columns.
        remap_articles: Maps the article indices of the table's period to those of the reader.
        recency_weight: The weight of its queries, relative to those of other tables.
    """

    directory: Path
    names: tuple[str, ...]
    source_names: tuple[str, ...]
    digest: str
    custom_directory: Path | None = None
    remap_articles: Callable[[Array], Array] = lambda articles: articles
    recency_weight: float = 1.0


def save_tables(tables: Iterable[LabelledTable], directory: Path, is_compact: Callable[[str], bool]) -> None:
    """Save the concatenation of `tables` to `directory`, holding the features of one table at a time.

    The columns whose name satisfies `is_compact` are rounded to bfloat16.
    """
    batches_by_field: dict[str, list[Array]] = {name: [] for name in _QUERY_FIELDS}
    history_batches: list[Histories] = []
    pairwise_names: list[str] = []

    def iter_recorded_tables() -> Iterator[Table]:
        """Yield `tables`, and record everything except their features, since they can be iterated only once."""
        for table in tables:
            append_records(directory / _PAIRWISE_FILE, table.pairwise_features.read(slice(None)))
            history_batches.append(table.histories)
            pairwise_names[:] = table.pairwise_features.names
            for name, batches in batches_by_field.items():
                batches.append(getattr(table, name))
            yield table

    save_columns(iter_recorded_tables(), directory, is_compact)
    if history_batches:
        histories = Histories.concatenate(history_batches)
        arrays: dict[str, Any] = {name: np.concatenate(batches) for name, batches in batches_by_field.items()}
        arrays |= {name: getattr(histories, name) for name in _HISTORY_FIELDS}
        arrays[_PAIRWISE_NAMES_KEY] = pairwise_names
        np.savez(directory / _QUERIES_FILE, **arrays)


def save_columns(
    tables: Iterable[Table], directory: Path, is_compact: Callable[[str], bool] = lambda name: False
) -> None:
    """Save only the features of `tables` to `directory`, in the column order of the first table.

    The columns whose name satisfies `is_compact` are rounded to bfloat16.
    """
    names: tuple[str, ...] | None = None
    for table in tables:
        if names is None:
            names = table.names
        _validate_same_names([names, table.names], "batches")
        compact_mask = np.array([is_compact(name) for name in names], dtype=bool)
        features = table.select(names).features[:]
        records = np.empty(len(table), _get_record_dtype(compact_mask, features.shape[2]))
        records["compact"] = features if compact_mask.all() else features[:, compact_mask]
        records["exact"] = features[:, ~compact_mask]
        append_records(directory / _FEATURES_FILE, records)
    (directory / _COLUMNS_FILE).write_text(json.dumps({name: is_compact(name) for name in names or ()}))


def read_column_names(directory: Path) -> tuple[str, ...]:
    """Return the names of the columns saved in `directory`."""
    return tuple(_read_compact_flags(directory))


def read_queries(directory: Path) -> tuple[Histories, Array]:
    """Return the histories and the candidates [queries, C] that `save_tables` wrote to `directory`."""
    with np.load(directory / _QUERIES_FILE) as arrays:
        return _create_histories(arrays), arrays["candidates"]


def get_column_order(tables: Sequence[SavedTable]) -> tuple[str, ...]:
    """Return the column names of `tables`. Those whose index varies, as a pivot's may, are sorted by name."""
    orders = [table.names for table in tables if table.names]
    if not orders:
        return ()
    _validate_same_names(orders, "periods")
    unstable_names = {name for names in zip(*orders, strict=True) if len(set(names)) > 1 for name in names}
    sorted_names = iter(sorted(unstable_names))
    return tuple(next(sorted_names) if name in unstable_names else name for name in orders[0])


def open_tables(tables: Sequence[SavedTable], names: tuple[str, ...]) -> LabelledTable | None:
    """Return the concatenation of `tables`, with the columns in the order of `names`, or None if all are empty."""
    loaded = [(table, _load_query_arrays(table)) for table in tables if table.names]
    if not loaded:
        return None
    # Drop the early periods of a small dataset that had too few articles for full-length queries.
    _, latest_arrays = loaded[-1]
    candidate_count = latest_arrays["labels"].shape[1]
    loaded = [(table, arrays) for table, arrays in loaded if arrays["labels"].shape[1] == candidate_count]
    tables, table_arrays = zip(*loaded, strict=True)

    query_counts = [len(arrays["labels"]) for arrays in table_arrays]
    offsets = compute_offsets(query_counts)
    pairwise_names = tuple(table_arrays[0][_PAIRWISE_NAMES_KEY].tolist())
    pairwise_reader = RecordReader(
        [table.directory / _PAIRWISE_FILE for table in tables],
        offsets,
        np.dtype(np.int8),
        (PAIRWISE_HISTORY_LENGTH, len(pairwise_names), candidate_count),
    )
    recency_weights = np.repeat([table.recency_weight for table in tables], query_counts)

    def concatenate_field(name: str) -> Array:
        return np.concatenate([arrays[name] for arrays in table_arrays])

    return LabelledTable(
        Histories.concatenate([_create_histories(arrays) for arrays in table_arrays]),
        concatenate_field("candidates"),
        names,
        _StoredFeatures(tables, offsets, names, candidate_count),
        PairwiseFeatures(pairwise_names, pairwise_reader.read_records),
        concatenate_field("labels"),
        concatenate_field("relevant_counts"),
        recency_weights / recency_weights.mean(),
    )


def _load_query_arrays(table: SavedTable) -> dict[str, Array]:
    with np.load(table.directory / _QUERIES_FILE) as file:
        arrays = dict(file)
    arrays["candidates"] = table.remap_articles(arrays["candidates"])
    return arrays


def _create_histories(arrays: Mapping[str, Array]) -> Histories:
    return Histories(*(arrays[name] for name in _HISTORY_FIELDS))


def _validate_same_names(orders: Sequence[Sequence[str]], unit: str) -> None:
    """Raise a UserError unless all `orders` hold the same names. `unit` is "batches" or "periods"."""
    if mismatched_names := {name for names in orders for name in set(orders[0]) ^ set(names)}:
        raise UserError(
            f"The feature '{min(mismatched_names)}' is missing in some {unit}; expected the same columns in all {unit}."
        )


def _read_compact_flags(directory: Path) -> dict[str, bool]:
    """Return whether each column in `directory` is stored in bfloat16, by name."""
    return json.loads((directory / _COLUMNS_FILE).read_bytes())


def _get_record_dtype(compact_mask: Array, candidate_count: int) -> np.dtype[Any]:
    """Return the type of one query's features on disk. bfloat16 has float32's range and 8 significant bits."""
    compact_shape = compact_mask.sum(), candidate_count
    exact_shape = (~compact_mask).sum(), candidate_count
    return np.dtype([("compact", bfloat16, compact_shape), ("exact", np.float32, exact_shape)])


class _StoredFeatures:
    """A `FeatureArray` that reads the files of `tables`, and permutes each table's columns to the order of `names`."""

    def __init__(
        self, tables: Sequence[SavedTable], offsets: Array, names: Sequence[str], candidate_count: int
    ) -> None:
        self._readers: list[RecordReader] = []
        stored_names: list[list[str]] = [[] for _ in tables]  # by table, in the order in which they are read
        builtin_directories = [table.directory for table in tables]
        custom_directories = [table.custom_directory for table in tables if table.custom_directory]
        for directories in (builtin_directories, custom_directories):
            flags_by_table = [_read_compact_flags(directory) for directory in directories]
            if not any(flags_by_table):
                continue
            record_dtype = _get_record_dtype(np.array(list(flags_by_table[0].values())), candidate_count)
            paths = [directory / _FEATURES_FILE for directory in directories]
            self._readers.append(RecordReader(paths, offsets, record_dtype))
            for table_names, flags in zip(stored_names, flags_by_table, strict=True):
                table_names += [name for name, is_compact in flags.items() if is_compact]
                table_names += [name for name, is_compact in flags.items() if not is_compact]
        # [tables, features]: the stored index of each of `names`
        self._permutations = np.array([[table_names.index(name) for name in names] for table_names in stored_names])
        self._is_ordered = bool((self._permutations == np.arange(len(names))).all())

    def __getitem__(self, selection: slice | Array) -> Array:
        blocks = []
        for reader in self._readers:
            records = reader.read_records(selection)
            blocks += [records["compact"], records["exact"]]
        features = np.concatenate(blocks, axis=1, dtype=np.float32)
        if self._is_ordered:
            return features
        table_indices, _ = self._readers[0].locate_records(selection)
        return features[np.arange(len(features))[:, None], self._permutations[table_indices]]
