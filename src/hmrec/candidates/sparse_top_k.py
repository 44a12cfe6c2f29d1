"""Row-wise top-k selection on sparse matrices and their products."""

import numpy as np
from scipy import sparse

from hmrec import kernels
from hmrec.arrays import Array, compute_offsets, split_range
from hmrec.runtime.threads import map_in_threads

_BATCH_ROWS = 8192


def get_csr_arrays(matrix: sparse.csr_array) -> kernels.CsrArrays:
    """Return the offsets, column indices and values of `matrix`, in the dtypes that the kernels expect."""
    return (
        matrix.indptr.astype(np.int64),
        matrix.indices.astype(np.int32, copy=False),
        matrix.data.astype(np.float32, copy=False),
    )


def multiply_top_k(
    left: sparse.csr_array, right: sparse.csr_array, count: int, include_diagonal: bool = True
) -> sparse.csr_array:
    """Return the `count` largest positive entries per row of `left @ right`, without materialising the product.

    Diagonal entries are eligible only with `include_diagonal`.
    """
    right_arrays = get_csr_arrays(right)
    nonempty_rows = np.flatnonzero(np.diff(left.indptr))

    def multiply_batch(batch_slice: slice) -> tuple[Array, Array, Array]:
        """Return the row lengths, column indices and values of the result for `nonempty_rows[batch_slice]`."""
        rows = nonempty_rows[batch_slice]
        heaps = kernels.create_heaps(len(rows), count)
        left_arrays = get_csr_arrays(left[rows])
        if include_diagonal:
            excluded_columns = np.empty(0, dtype=np.int32)
        else:
            excluded_columns = np.repeat(rows, np.diff(left_arrays[0])).astype(np.int32)
        kernels.push_top_k_products(heaps, left_arrays, right_arrays, right.shape[1], excluded_columns)
        is_filled = heaps != kernels.EMPTY_KEY
        return is_filled.sum(axis=1), *kernels.decode_keys(heaps[is_filled])

    # An empty batch gives `np.concatenate` an input when `left` has no entries.
    batches = map_in_threads(multiply_batch, split_range(len(nonempty_rows), _BATCH_ROWS) or [slice(0, 0)])
    nonempty_row_lengths, columns, values = map(np.concatenate, zip(*batches, strict=True))
    row_lengths = np.zeros(left.shape[0], dtype=np.int32)
    row_lengths[nonempty_rows] = nonempty_row_lengths
    offsets = compute_offsets(row_lengths).astype(np.int32)
    return sparse.csr_array((values, columns, offsets), shape=(left.shape[0], right.shape[1]))


def keep_row_top_k(matrix: sparse.csr_array, count: int) -> sparse.csr_array:
    """Return `matrix`, whose entries are positive, with only the `count` largest entries of each row."""
    is_long_row = np.diff(matrix.indptr) > count
    short_row_selector = sparse.diags_array(~is_long_row, dtype=np.float32).tocsr()
    long_row_selector = sparse.diags_array(is_long_row, dtype=np.float32).tocsr()
    long_row_selector.eliminate_zeros()
    return short_row_selector @ matrix + multiply_top_k(long_row_selector, matrix, count)
