"""The mapping between ids or labels and dense indices."""

import mmap
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
import polars as pl

from hmrec.arrays import Array
from hmrec.data.id_matching import find_exact_indices, find_indices


class IdMap:
    """Distinct strings, each with its index. `ids` is a series, or a function that loads one on first use."""

    def __init__(self, ids: pl.Series | Callable[[], pl.Series] | None = None) -> None:
        self._source = pl.Series(dtype=pl.String) if ids is None else ids

    @classmethod
    def load(cls, path: Path) -> Self:
        """Open the file `path` that `save` wrote. It is memory-mapped immediately, so it may be deleted afterwards."""
        with path.open("rb") as file:
            content = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        return cls(lambda: pl.read_parquet(content[:]).to_series().rechunk())

    def save(self, path: Path, compress: bool = False) -> None:
        """Write the ids to the Parquet file `path`, with Zstandard compression if `compress`."""
        self.ids.to_frame().write_parquet(path, compression="zstd" if compress else "uncompressed", statistics=False)

    @cached_property
    def ids(self) -> pl.Series:
        """The ids, in index order."""
        return self._source if isinstance(self._source, pl.Series) else self._source()

    def __len__(self) -> int:
        return len(self.ids)

    def get_indices(self, ids: pl.Series, exact: bool = False) -> Array:
        """Return the index of each of `ids`, or -1. Unless `exact`, numeric ids may differ in leading zeros."""
        return find_exact_indices(ids, self.ids) if exact else find_indices(ids, self.ids)

    def take(self, indices: Array) -> "IdMap":
        """Return the map of the ids at `indices`, in that order."""
        return IdMap(self.ids.gather(indices))

    def extend(self, ids: pl.Series, exact: bool = False) -> tuple["IdMap", Array]:
        """Append those of the distinct `ids` that are new, in order. Return the new map and the index of each id.

        Existing ids keep their index, but take their leading zeros from `ids`. `exact` is as in `get_indices`.
        """
        if ids.head(len(self)).equals(self.ids):
            return IdMap(ids), np.arange(len(ids), dtype=np.int32)
        indices = self.get_indices(ids, exact)
        is_new = indices < 0
        new_count = int(np.count_nonzero(is_new))
        indices[is_new] = len(self) + np.arange(new_count)
        return IdMap(self.ids.extend_constant(None, new_count).scatter(indices, ids).alias(ids.name)), indices


def find_first_occurrences(indices: Array, index_count: int) -> Array:
    """Return the first row of each of `range(index_count)` in `indices`, or `len(indices)` if it has none."""
    first_rows = np.full(index_count, len(indices), dtype=np.int32)
    np.minimum.at(first_rows, indices, np.arange(len(indices), dtype=np.int32))
    return first_rows


def order_by_first_use(indices: Array, index_count: int) -> tuple[Array, Array]:
    """Sort `range(index_count)` by first occurrence in `indices`, with the values that do not occur last.

    Returns:
        The sorted values, and the row of each one's first occurrence, which is `len(indices)` if there is none.
    """
    first_rows = find_first_occurrences(indices, index_count)
    order = np.argsort(first_rows, kind="stable").astype(np.int32)
    return order, first_rows[order]
