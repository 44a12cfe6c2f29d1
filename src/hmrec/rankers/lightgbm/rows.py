"""Conversion of a feature table to LightGBM's input: one row per candidate, with integer category codes appended."""

from functools import lru_cache
from typing import Any

import numpy as np

from hmrec.arrays import Array, compute_offsets, split_range
from hmrec.features.table import Table
from hmrec.rankers.lightgbm.sample import TrainingSample

_QUERIES_PER_CHUNK = 256


def build_feature_matrix(
    table: Table, query_slice: slice, category_codes: dict[str, Array], row_mask: Array | None = None
) -> Array:
    """Return the float32 matrix [features + categories, rows] of the candidates in `query_slice` of `table`.

    Args:
        table: The candidates and their features.
        query_slice: The queries to read.
        category_codes: The codes [articles] of each categorical attribute.
        row_mask: [queries in the slice, C], the candidates to include; all by default.
    """
    candidates = table.candidates[query_slice]
    features = table.features[query_slice].transpose(1, 0, 2)
    if row_mask is not None:
        candidates = candidates[row_mask]
        features = features[:, row_mask]
    columns = np.empty((len(table.names) + len(category_codes), *candidates.shape), dtype=np.float32)
    columns[: len(table.names)] = features
    for index, codes in enumerate(category_codes.values(), start=len(table.names)):
        columns[index] = codes[candidates]
    return columns.reshape(len(columns), -1)


def create_row_sequences(sequence_class: Any, sample: TrainingSample, category_codes: dict[str, Array]) -> list[Any]:
    """Return the rows of `sample`, with `category_codes`, as chunks of `sequence_class` (`lightgbm.Sequence`).

    The chunks are read lazily, so that the whole float matrix is never in memory.
    """
    query_slices = split_range(len(sample.table), _QUERIES_PER_CHUNK)
    query_boundaries = [*(query_slice.start for query_slice in query_slices), len(sample.table)]
    row_counts = np.diff(compute_offsets(sample.row_mask.sum(axis=1))[query_boundaries])

    @lru_cache(maxsize=1)  # LightGBM reads the rows in order
    def read_chunk(chunk_index: int) -> Array:
        query_slice = query_slices[chunk_index]
        return build_feature_matrix(sample.table, query_slice, category_codes, sample.row_mask[query_slice]).T.copy()

    class RowChunk(sequence_class):
        def __init__(self, chunk_index: int) -> None:
            self.chunk_index = chunk_index
            self.batch_size = int(row_counts[chunk_index])

        def __len__(self) -> int:
            return self.batch_size

        def __getitem__(self, index: int | slice) -> Array:
            rows = read_chunk(self.chunk_index)[index]
            # LightGBM samples single rows to compute its bins, and requires float64 for those.
            return rows if isinstance(index, slice) else rows.astype(np.float64)

    return [RowChunk(chunk_index) for chunk_index in np.flatnonzero(row_counts).tolist()]
