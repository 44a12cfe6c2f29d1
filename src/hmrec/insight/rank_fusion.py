"""Reciprocal rank fusion (Cormack, Clarke and Büttcher, 2009), for lists whose scores have different scales."""

from collections.abc import Sequence
from functools import reduce
from operator import add

import numpy as np
from scipy import sparse

from hmrec.arrays import Array, compute_offsets, concatenate_ranges
from hmrec.candidates.scores import SparseScores

_RANK_OFFSET = 10  # rank r, from 1, scores 1 / (r + _RANK_OFFSET)


def build_reciprocal_rank_matrix(articles: Array, lengths: Array, article_count: int) -> sparse.csr_array:
    """Return the scores [lists, article_count] of the concatenated lists `articles`, which have `lengths`."""
    reciprocal_ranks = (1 / (concatenate_ranges(1, lengths) + _RANK_OFFSET)).astype(np.float32)
    return sparse.csr_array((reciprocal_ranks, articles, compute_offsets(lengths)), (len(lengths), article_count))


def fuse_ranks(
    reciprocal_ranks: Sequence[sparse.csr_array], weights: Sequence[float], count: int
) -> tuple[Array, Array]:
    """Return the top `count` articles, padded with -1, by the sum of `reciprocal_ranks` times `weights`, and that sum.

    Both are [lists, count].
    """
    terms = (matrix * np.float32(weight) for matrix, weight in zip(reciprocal_ranks, weights, strict=True))
    scores = SparseScores(reduce(add, terms))
    articles = scores.top(count)
    return articles, scores.columns(articles.clip(min=0))["score"]
