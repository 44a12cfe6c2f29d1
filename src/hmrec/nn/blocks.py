"""Packing of histories into rows of fixed-length blocks, and of queries into batches of a few fixed shapes."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from hmrec.arrays import Array, compute_segment_ids, concatenate_ranges, split_range

BLOCK_LENGTH = 16  # purchases per block
_MIN_SCORING_ROW_LENGTH = BLOCK_LENGTH // 2
_MAX_FULL_BATCH_ROW_LENGTH = 32  # a scoring batch of longer rows has fewer queries, so that it fits the CPU cache
_ROW_COUNT_PRECISION_BITS = 3  # row counts are rounded up, so that similar data shares one compilation


class BatchShape(NamedTuple):
    """The dimensions of a batch. Each distinct shape costs one XLA compilation."""

    query_count: int  # the number of queries
    row_count: int  # the number of token rows; with fewer rows than queries, histories share rows
    row_length: int  # the number of purchases per row


class Layout(NamedTuple):
    """The positions of the purchases in the token rows of a batch."""

    purchase_indices: Array  # [rows, length]: the purchase index at each position, or -1 for padding
    block_segment_ids: Array | None  # [rows, blocks per row]: each block's query index or -1; None if row i is query i


def compute_batch_shape(history_lengths: Array, query_count: int) -> BatchShape:
    """Return a training batch shape for `history_lengths` [queries].

    A row fits the longest history, and all rows together fit about `query_count` random histories.
    """
    block_counts = _count_blocks(history_lengths)
    blocks_per_row = max(int(block_counts.max()), 1)
    mean_row_count = max(query_count * block_counts.mean() / blocks_per_row, 1)
    rounding_step = 2 ** max(int(np.log2(mean_row_count)) - _ROW_COUNT_PRECISION_BITS, 0)
    row_count = int(np.ceil(mean_row_count / rounding_step)) * rounding_step
    return BatchShape(query_count, min(row_count, query_count), blocks_per_row * BLOCK_LENGTH)


def iter_training_batches(history_lengths: Array, shape: BatchShape) -> Iterator[slice]:
    """Yield consecutive slices of `history_lengths` [queries], each with as many histories as fit `shape`."""
    start = 0
    while start < len(history_lengths):
        query_count = len(_pack_first_fit(history_lengths[start : start + shape.query_count], shape))
        if not query_count:
            raise ValueError(f"A history of {history_lengths[start]} purchases does not fit {shape}.")
        yield slice(start, start + query_count)
        start += query_count


def iter_scoring_batches(history_lengths: Array, max_query_count: int) -> Iterator[tuple[BatchShape, Array]]:
    """Yield the shape and the query indices of each scoring batch, with at most `max_query_count` queries.

    Each query gets a separate row, whose length is its entry of `history_lengths` [queries] rounded up to a power of
    two. Its batch shape, and so its scores, are therefore independent of the other queries.
    """
    row_lengths = 2 ** np.ceil(np.log2(np.maximum(history_lengths, _MIN_SCORING_ROW_LENGTH))).astype(np.int64)
    max_token_count = max_query_count * _MAX_FULL_BATCH_ROW_LENGTH
    for row_length in np.unique(row_lengths).tolist():
        query_indices = np.flatnonzero(row_lengths == row_length)
        row_count = max(max_token_count // max(row_length, _MAX_FULL_BATCH_ROW_LENGTH), 1)
        for batch_slice in split_range(len(query_indices), row_count):
            yield BatchShape(row_count, row_count, row_length), query_indices[batch_slice]


def compute_layout(history_lengths: Array, shape: BatchShape) -> Layout:
    """Return the positions, in a batch of `shape`, of concatenated histories with `history_lengths` [queries]."""
    if shape.row_count < shape.query_count:
        first_blocks = _pack_first_fit(history_lengths, shape)
        block_counts = _count_blocks(history_lengths)
        starts = first_blocks * BLOCK_LENGTH
        segment_ids = np.full((shape.row_count, shape.row_length // BLOCK_LENGTH), -1, dtype=np.int32)
        segment_ids.flat[concatenate_ranges(first_blocks, block_counts)] = compute_segment_ids(block_counts)
    else:
        starts = np.arange(len(history_lengths)) * shape.row_length
        segment_ids = None
    purchase_indices = np.full(shape.row_count * shape.row_length, -1, dtype=np.int32)
    purchase_indices[concatenate_ranges(starts, history_lengths)] = np.arange(history_lengths.sum())
    return Layout(purchase_indices.reshape(shape.row_count, -1), segment_ids)


def _count_blocks(history_lengths: Array) -> Array:
    """Return `history_lengths / BLOCK_LENGTH`, rounded up."""
    return -(-history_lengths // BLOCK_LENGTH)


def _pack_first_fit(history_lengths: Array, shape: BatchShape) -> Array:
    """Assign each history to the first row with enough free blocks, and return the flat index of its first block.

    The result ends before the first history that fits no row.
    """
    blocks_per_row = shape.row_length // BLOCK_LENGTH
    free_counts = [blocks_per_row] * shape.row_count
    first_blocks = []
    for block_count in _count_blocks(history_lengths).tolist():
        row = next((index for index, free_count in enumerate(free_counts) if free_count >= block_count), None)
        if row is None:
            break
        first_blocks.append((row + 1) * blocks_per_row - free_counts[row])
        free_counts[row] -= block_count
    return np.array(first_blocks, dtype=np.int64)
