"""A streaming top-k of each customer's imported scores, without loss of precision."""

import numpy as np
import polars as pl

from hmrec.arrays import Array
from hmrec.kernels import jit

# Entries are ordered by score, then by residual, then by lower article index.
_ENTRY = np.dtype([("score", "f8"), ("residual", "f4"), ("article", "i4")], align=True)
_MAX_STORED_SCORE = 3e38  # below float32's limit, so that lower distinct values exist


def compute_residual(scores: pl.Expr, dtype: pl.DataType) -> pl.Expr:
    """Return the rounding error of casting `scores` of `dtype` to float64, which orders large integers and decimals."""
    if dtype.is_float():
        return pl.lit(0, pl.Float32)
    scale = dtype.scale if isinstance(dtype, pl.Decimal) else 0
    rounded = (scores.cast(pl.Float64, strict=False) * 10.0**scale).cast(pl.Int128, strict=False)
    return (scores.to_physical().cast(pl.Int128, strict=False) - rounded).cast(pl.Float32).fill_null(0)


class TopScores:
    """The best `capacity` articles of each of `row_count` rows."""

    def __init__(self, row_count: int, capacity: int) -> None:
        self._entries = np.zeros((row_count, capacity), dtype=_ENTRY)
        self._lengths = np.zeros(row_count, dtype=np.int32)

    def push(self, rows: Array, articles: Array, scores: Array, residuals: Array) -> None:
        """Insert `articles` with their `scores` and `residuals` into `rows`, all [pairs]. A negative row is skipped."""
        _insert_sorted(self._entries, self._lengths, rows, articles, scores, residuals)

    def get_lists(self, rows: slice) -> tuple[Array, Array]:
        """Return the articles of `rows`, best first and padded with -1, and their float32 scores; [rows, capacity]."""
        entries = self._entries[rows]
        is_filled = np.arange(entries.shape[1]) < self._lengths[rows, None]
        return np.where(is_filled, entries["article"], -1), _round_scores(entries)


@jit
def _insert_sorted(
    entries: Array, lengths: Array, rows: Array, articles: Array, scores: Array, residuals: Array
) -> None:
    capacity = entries.shape[1]
    for pair_index, row in enumerate(rows):
        if row < 0:
            continue
        row_entries = entries[row]
        index = lengths[row]
        score = scores[pair_index]
        residual = residuals[pair_index]
        article = articles[pair_index]
        while index > 0:
            previous = row_entries[index - 1]
            if previous.score > score or (
                previous.score == score and (previous.residual, article) >= (residual, previous.article)
            ):
                break
            if index < capacity:
                row_entries[index] = previous
            index -= 1
        if index < capacity:
            row_entries[index].score = score
            row_entries[index].residual = residual
            row_entries[index].article = article
            lengths[row] = min(lengths[row] + 1, capacity)


@jit
def _round_scores(entries: Array) -> Array:
    """Round to float32. A score that would tie with a higher one becomes the next lower float32, to keep the order."""
    rounded = np.empty(entries.shape, dtype=np.float32)
    for row in range(len(entries)):
        for index, entry in enumerate(entries[row]):
            score = np.float32(min(max(entry.score, -_MAX_STORED_SCORE), _MAX_STORED_SCORE))
            if index > 0 and score >= rounded[row, index - 1]:
                previous = entries[row, index - 1]
                score = rounded[row, index - 1]
                if (previous.score, previous.residual) != (entry.score, entry.residual):
                    score = np.nextafter(score, np.float32(-np.inf))
            rounded[row, index] = score
    return rounded
