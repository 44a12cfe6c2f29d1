"""Converts lists of article ids to the matrix of article indices that the metrics take."""

import numpy as np
import polars as pl

from hmrec.arrays import Array, compute_segment_ids, concatenate_ranges
from hmrec.data.id_matching import find_indices


def build_dense_lists(id_lists: pl.Series, article_ids: pl.Series, length: int) -> Array:
    """Return the indices in `article_ids` of the first `length` ids of each of `id_lists`, [lists, length].

    Padding and unknown ids have the index -1. A null list is empty.
    """
    id_lists = id_lists.fill_null([]).list.head(length)
    lengths = id_lists.list.len().to_numpy().astype(np.int64)
    indices = find_indices(id_lists.explode(empty_as_null=False), article_ids)
    dense_lists = np.full((len(id_lists), length), -1, dtype=np.int32)
    dense_lists[compute_segment_ids(lengths), concatenate_ranges(0, lengths)] = indices
    return dense_lists
