"""The index that finds a customer's rows among the transactions or the events."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from hmrec import kernels
from hmrec.arrays import Array, concatenate_ranges
from hmrec.data.entities import scatter_rows


@dataclass(frozen=True, eq=False)
class HistoryIndex:
    """The row indices of customer c are `rows[starts[c] : starts[c] + lengths[c]]`, oldest first."""

    rows: Array
    starts: Array
    lengths: Array

    def find_rows(self, customers: Array, stop_row: int, last: int | None) -> tuple[Array, Array]:
        """Return the rows of `customers` below `stop_row`, all or the `last` of each, and each customer's count."""
        starts = self.starts[customers]
        visible_lengths = kernels.count_below(self.rows, starts, self.lengths[customers], stop_row)
        lengths = visible_lengths if last is None else np.minimum(visible_lengths, last)
        return self.rows[concatenate_ranges(starts + visible_lengths - lengths, lengths)], lengths

    def reindex(self, new_indices: Array, customer_count: int) -> Self:
        """Return the index in which customer i has moved to `new_indices[i]` of `customer_count`."""
        starts, lengths = (scatter_rows(values, new_indices, customer_count) for values in (self.starts, self.lengths))
        return type(self)(self.rows, starts, lengths)
