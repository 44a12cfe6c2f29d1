"""Sparse-dense matrix products. SciPy gives the same results, but is built without wide vector instructions."""

import numpy as np
from scipy import sparse

from hmrec.arrays import Array
from hmrec.kernels import jit


def multiply_sparse(matrix: sparse.csr_array, vectors: Array) -> Array:
    """Return `matrix @ vectors`, [rows, dim], for `matrix` [rows, columns] and `vectors` [columns, dim]."""
    return _compute_product(matrix, vectors, matrix.shape[0], transposed=False)


def multiply_sparse_transposed(matrix: sparse.csr_array, vectors: Array) -> Array:
    """Return `matrix.T @ vectors`, [columns, dim], for `matrix` [rows, columns] and `vectors` [rows, dim]."""
    return _compute_product(matrix, vectors, matrix.shape[1], transposed=True)


def drop_empty_columns(matrix: sparse.csr_array) -> tuple[Array, sparse.csr_array]:
    """Return the indices of the columns of `matrix` that have an entry, and the matrix of only those columns."""
    row_count, column_count = matrix.shape
    has_entry = np.zeros(column_count, dtype=bool)
    has_entry[matrix.indices] = True
    columns = np.flatnonzero(has_entry)
    new_indices = np.empty(column_count, dtype=np.int32)
    new_indices[columns] = np.arange(len(columns))
    csr_arrays = matrix.data, new_indices[matrix.indices], matrix.indptr
    return columns, sparse.csr_array(csr_arrays, (row_count, len(columns)))


def _compute_product(matrix: sparse.csr_array, vectors: Array, row_count: int, transposed: bool) -> Array:
    product = np.zeros((row_count, vectors.shape[1]), dtype=np.result_type(matrix.dtype, vectors))
    _accumulate_product(matrix.indptr, matrix.indices, matrix.data, np.ascontiguousarray(vectors), product, transposed)
    return product


@jit
def _accumulate_product(
    offsets: Array, columns: Array, weights: Array, vectors: Array, product: Array, transposed: bool
) -> None:
    for row in range(len(offsets) - 1):
        for entry_index in range(offsets[row], offsets[row + 1]):
            column = np.uint32(columns[entry_index])  # unsigned, so that numba omits the negative-index check
            weight = weights[entry_index]
            source, target = (vectors[row], product[column]) if transposed else (vectors[column], product[row])
            for dimension in range(len(source)):
                target[dimension] += weight * source[dimension]
