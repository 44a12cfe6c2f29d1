"""Sorts the transactions into a canonical order that does not depend on the file's row order."""

import numpy as np

from hmrec.arrays import Array, compute_offsets, mark_group_starts
from hmrec.data.transactions import TRANSACTION_COLUMNS
from hmrec.runtime.jit import compile_kernel
from hmrec.runtime.threads import map_in_threads

_ARTICLE_INDEX_BITS = 32


def sort_transactions(arrays: dict[str, Array]) -> tuple[Array, Array]:
    """Replace the TRANSACTION_COLUMNS in `arrays` by copies sorted by day, customer, article, price and channel.

    Returns:
        The offset of each day's first row, shape [days + 1], and each row's previous index, shape [transactions].
    """
    day_offsets = compute_offsets(count_keys(arrays["day"], int(arrays["day"].max()) + 1))
    order = sort_rows_by_key(arrays["day"], day_offsets)

    def sort_day(day: int) -> None:
        rows = order[day_offsets[day] : day_offsets[day + 1]]  # a view, so the assignments below modify `order`
        pair_keys = arrays["customer"][rows].astype(np.int64) << _ARTICLE_INDEX_BITS | arrays["article"][rows]
        pair_order = np.argsort(pair_keys)
        pair_keys = pair_keys[pair_order]
        rows[:] = rows[pair_order]

        # Only rows with the same customer and article need the slower sort by several keys.
        equals_previous = ~mark_group_starts(pair_keys)
        tie_indices = np.flatnonzero(equals_previous | np.roll(equals_previous, -1))
        tied_rows = rows[tie_indices]
        price_bits = arrays["price"][tied_rows].view(np.int32)  # a total order that also covers NaN
        tie_order = np.lexsort((tied_rows, arrays["channel"][tied_rows], price_bits, pair_keys[tie_indices]))
        rows[tie_indices] = tied_rows[tie_order]

    def reorder_column(name: str) -> None:
        arrays[name] = arrays[name][order]

    map_in_threads(sort_day, range(len(day_offsets) - 1))
    map_in_threads(reorder_column, TRANSACTION_COLUMNS)
    return day_offsets, order


@compile_kernel()
def count_keys(keys: Array, key_count: int) -> Array:
    """Return `np.bincount(keys, minlength=key_count)`, without numpy's int64 copy of `keys`."""
    counts = np.zeros(key_count, dtype=np.int64)
    for key in keys:
        counts[key] += 1
    return counts


@compile_kernel()
def sort_rows_by_key(keys: Array, offsets: Array) -> Array:
    """Return the int32 row indices that sort `keys` [rows], using a stable counting sort.

    `offsets` [key_count + 1] holds the cumulative key counts: the rows of key k are result[offsets[k]:offsets[k + 1]].
    """
    write_indices = offsets[:-1].copy()
    sorted_rows = np.empty(len(keys), dtype=np.int32)
    for row, key in enumerate(keys):
        sorted_rows[write_indices[key]] = row
        write_indices[key] += 1
    return sorted_rows
