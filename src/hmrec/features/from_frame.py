"""Custom features given as polars frames with the input's ids, and their join to the candidates."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from hmrec import kernels
from hmrec.arrays import Array
from hmrec.data.histories import Histories
from hmrec.data.join_index import JoinIndex
from hmrec.data.snapshot import Snapshot
from hmrec.features.base import Columns, Featurizer
from hmrec.settings import Settings, get_component_name


@dataclass(frozen=True)
class FrameFeature(Settings):
    """Joins the frame that `function` returns. A (customer, article) pair without a row gets NaN.

    `Experiment` wraps each function among its `features` in this class.

    Args:
        function: Maps a `Snapshot` to a polars frame of key columns and numeric value columns.
        keys: The join columns. None infers them from the column names.
    """

    wraps_custom_input = True

    function: Callable[..., Any]
    keys: tuple[str, ...] | None = None

    @property
    def name(self) -> str:
        """The name of `function`."""
        return get_component_name(self.function)

    def fit(self, snapshot: Snapshot) -> Featurizer:
        """Call `function` on `snapshot`, and return the featurizer that joins its frame."""
        return FrameFeaturizer(JoinIndex.from_frame(self.function(snapshot), snapshot, self.name, self.keys))


class FrameFeaturizer:
    """Looks up each (customer, candidate) pair in `join_index`."""

    def __init__(self, join_index: JoinIndex) -> None:
        self._join_index = join_index
        # A failed search returns -1, which selects row 0, where every value is NaN.
        self._row_indices = np.append(join_index.rows.data, 0)
        self._offsets = join_index.rows.indptr.astype(np.int64)
        self._sorted_article_groups = join_index.rows.indices.astype(np.int32)

    def __call__(self, histories: Histories, candidates: Array) -> Columns:
        """Return the frame's value columns for `histories` and `candidates` [customers, C]."""
        join_index = self._join_index
        article_groups = join_index.article_groups[candidates if join_index.has_article_keys else candidates[:, :1]]
        customer_groups = join_index.customer_groups[histories.customers]
        matches = kernels.search_sorted_rows(
            self._offsets, self._sorted_article_groups, customer_groups, article_groups
        )
        row_indices = self._row_indices[matches]
        return {name: values[row_indices] for name, values in join_index.values.items()}

    def compute_digest(self) -> str:
        """Return a digest of the joined values."""
        return self._join_index.compute_digest()
