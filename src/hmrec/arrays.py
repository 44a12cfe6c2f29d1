"""NumPy helpers.

A ragged array is a flat array and its `offsets`: row i is `flat[offsets[i]:offsets[i + 1]]`.
"""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

Array = NDArray[Any]
TILE_ROW_COUNT = 64  # the row count of each product in `multiply_tiled`

# The constants of Vigna's SplitMix64.
_SPLITMIX_INCREMENT = 0x9E3779B97F4A7C15
_SPLITMIX_ROUNDS = ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB))  # (shift, multiplier)
_FLOAT64_PRECISION_BITS = 53


def compute_offsets(lengths: ArrayLike) -> Array:
    """Return the offsets, shape [rows + 1], of a ragged array whose rows have `lengths`."""
    return np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)])


def concatenate_ranges(starts: ArrayLike, lengths: Array) -> Array:
    """Concatenate `arange(start, start + length)` for each pair of `starts` and `lengths`."""
    offsets = compute_offsets(lengths)
    return np.repeat(np.asarray(starts) - offsets[:-1], lengths) + np.arange(offsets[-1])


def compute_segment_ids(lengths: Array) -> Array:
    """Return the row index of each element of a ragged array whose rows have `lengths`."""
    return np.repeat(np.arange(len(lengths), dtype=np.int32), lengths)


def invert_permutation(permutation: Array) -> Array:
    """Return the inverse of `permutation`, so that `inverse[permutation[i]] == i`."""
    inverse = np.empty(len(permutation), dtype=np.int32)
    inverse[permutation] = np.arange(len(permutation), dtype=np.int32)
    return inverse


def mark_group_starts(*columns: Array) -> Array:
    """Return a mask of the first row and of each row that differs from the previous row in any of `columns`."""
    is_start = np.ones(len(columns[0]), dtype=bool)
    is_start[1:] = np.logical_or.reduce([column[1:] != column[:-1] for column in columns])
    return is_start


def find_top_k(values: Array, count: int) -> Array:
    """Return the indices of the `count` largest `values`, in descending order. The lower index wins a tie."""
    if count >= len(values):
        return np.argsort(-values, kind="stable")
    threshold = np.partition(values, -count)[-count]
    indices = np.flatnonzero(values >= threshold)
    return indices[np.argsort(-values[indices], kind="stable")[:count]]


def find_top_k_positive(values: Array, count: int) -> Array:
    """Return the indices of at most `count` of the largest positive `values`, ordered as by `find_top_k`."""
    positive_indices = np.flatnonzero(values > 0)
    return positive_indices[find_top_k(values[positive_indices], count)]


def divide_or_nan(numerator: ArrayLike, denominator: ArrayLike) -> Array:
    """Return `numerator / denominator` as float32, with NaN (a missing value) where `denominator` is zero."""
    return (np.asarray(numerator) / np.where(denominator, denominator, np.nan)).astype(np.float32)


def split_range(length: int, batch_size: int) -> list[slice]:
    """Split `range(length)` into consecutive slices of at most `batch_size` elements."""
    return [slice(start, min(start + batch_size, length)) for start in range(0, length, batch_size)]


def hash_to_uniform(ids: Array, salt: int) -> Array:
    """Hash each of the integer `ids` to a float in [0, 1) that depends only on that id and on `salt`."""
    hashes = (ids.astype(np.uint64) + np.uint64((salt + 1) << 32)) * np.uint64(_SPLITMIX_INCREMENT)
    for shift, multiplier in _SPLITMIX_ROUNDS:
        hashes = (hashes ^ (hashes >> np.uint64(shift))) * np.uint64(multiplier)
    return (hashes >> np.uint64(64 - _FLOAT64_PRECISION_BITS)) / 2.0**_FLOAT64_PRECISION_BITS


def pad_rows(values: Array, row_count: int, fill: float = 0) -> Array:
    """Pad the first axis of `values` to `row_count` rows with `fill`."""
    if len(values) == row_count:
        return values
    padding = np.full((row_count - len(values), *values.shape[1:]), fill, dtype=values.dtype)
    return np.concatenate([values, padding])


def multiply_tiled(left: Array, right: Array) -> Array:
    """Return `left @ right`, computed in tiles of exactly `TILE_ROW_COUNT` rows.

    BLAS rounds differently for different shapes, so without tiles a row's result would depend on its batch size.
    """
    tile_count = (len(left) + TILE_ROW_COUNT - 1) // TILE_ROW_COUNT
    padded_row_count = tile_count * TILE_ROW_COUNT
    tiles = pad_rows(left, padded_row_count).reshape(-1, TILE_ROW_COUNT, left.shape[1])
    return (tiles @ right).reshape(padded_row_count, right.shape[1])[: len(left)]
