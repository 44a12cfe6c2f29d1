"""Kernels for the similarities between a customer's purchases and candidates."""

import numpy as np

from hmrec.arrays import Array
from hmrec.kernels import jit_vectorised
from hmrec.runtime.jit import compile_kernel


@jit_vectorised
def compute_pairwise_dot_products(offsets: Array, history_articles: Array, vectors: Array, candidates: Array) -> Array:
    """Return the dot product of each purchase with each candidate of its customer, [purchases, C].

    Args:
        offsets: The start of each customer's purchases, [customers + 1].
        history_articles: The purchased articles, [purchases].
        vectors: The article vectors, [articles, dim].
        candidates: The candidate articles, [customers, C].
    """
    products = np.zeros((len(history_articles), candidates.shape[1]), dtype=np.float32)
    candidate_vectors = np.empty((vectors.shape[1], candidates.shape[1]), dtype=np.float32)
    for row in range(len(candidates)):
        if offsets[row] == offsets[row + 1]:
            continue
        for column in range(candidates.shape[1]):
            vector = vectors[candidates[row, column]]
            for dimension in range(len(vector)):
                candidate_vectors[dimension, column] = vector[dimension]
        history_slice = slice(offsets[row], offsets[row + 1])
        np.dot(vectors[history_articles[history_slice]], candidate_vectors, products[history_slice])
    return products


@compile_kernel(fastmath={"nnan", "nsz"})
def compute_max_and_top_k_mean(offsets: Array, values: Array, count: int) -> tuple[Array, Array]:
    """Reduce `values`, [purchases, C], over each customer's purchases, which start at `offsets`, [customers + 1].

    Returns the maximum and the mean of the `count` largest values, both [customers, C], or 0 for an empty history.
    """
    column_count = values.shape[1]
    maxima, means = np.zeros((2, len(offsets) - 1, column_count), dtype=np.float32)
    top_values = np.empty((count, column_count), dtype=np.float32)  # descending in each column
    pending = np.empty(column_count, dtype=np.float32)  # the values being inserted
    for row in range(len(maxima)):
        filled_count = 0
        for purchase_index in range(offsets[row], offsets[row + 1]):
            for column in range(column_count):
                pending[column] = values[purchase_index, column]
            for rank in range(filled_count):  # an insertion sort, vectorised over the columns
                ranked = top_values[rank]
                for column in range(column_count):
                    current_value, new_value = ranked[column], pending[column]
                    ranked[column] = max(current_value, new_value)
                    pending[column] = min(current_value, new_value)
            if filled_count < count:
                top_values[filled_count] = pending
                filled_count += 1
        for rank in range(filled_count):
            for column in range(column_count):
                means[row, column] += top_values[rank, column] / filled_count
        if filled_count:
            maxima[row] = top_values[0]
    return maxima, means
