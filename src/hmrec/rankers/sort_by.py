"""A ranker that sorts by the ranks of candidate sources, without training."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import numpy as np
from pydantic import Field

from hmrec.arrays import Array
from hmrec.data.snapshot import Catalogue
from hmrec.errors import create_unknown_name_error
from hmrec.features.table import Model, Table
from hmrec.rankers.ranker import Training
from hmrec.settings import Settings

_MAX_EXACT_INTEGER = 2**24  # in float32, to which the pipeline casts scores


@dataclass(frozen=True)
class SortBy(Settings):
    """Sorts by the first of the named `sources`. Later ones break its ties, such as among its unscored articles."""

    trains = False

    sources: Annotated[tuple[str, ...], Field(min_length=1)]

    def fit(self, training: Training, model_directory: Path) -> None:
        """Do nothing: this ranker has no parameters."""

    def load(self, model_directory: Path, articles: Catalogue) -> Model:
        """Return a model that scores a table by the rank columns of `sources`."""

        def compute_scores(table: Table) -> Array:
            for source in self.sources:
                if f"{source}_rank" not in table.names:
                    source_names = (name.removesuffix("_rank") for name in table.names if name.endswith("_rank"))
                    raise create_unknown_name_error("source", source, source_names)
            return -_combine_ranks(np.stack([table.column(f"{source}_rank") for source in self.sources]))

        return compute_scores


def _combine_ranks(ranks: Array) -> Array:
    """Return integers [queries, C], exact in float32, in the lexicographic order of `ranks` [sources, queries, C].

    The ranks are the digits of each integer. In a query where that exceeds float32, dense ranks are used instead.
    """
    base = np.maximum(ranks.max(axis=(0, 2)) + 1, ranks.shape[2])[:, None]  # in a shortlist, a rank can exceed C
    sort_keys = np.zeros(ranks.shape[1:])
    for source_ranks in ranks:
        sort_keys = sort_keys * base + source_ranks
    is_inexact = sort_keys.max(axis=1) > _MAX_EXACT_INTEGER
    if is_inexact.any():
        sort_keys[is_inexact] = _compute_dense_ranks(ranks[:, is_inexact])
    return sort_keys


def _compute_dense_ranks(ranks: Array) -> Array:
    """Return the dense ranks [queries, C] of the candidates' tuples of `ranks` [sources, queries, C]."""
    order = np.lexsort(ranks[::-1])
    sorted_ranks = np.take_along_axis(ranks, order[None], axis=2)
    is_distinct = np.diff(sorted_ranks, prepend=sorted_ranks[..., :1]).any(axis=0)
    return np.take_along_axis(is_distinct.cumsum(axis=1), order.argsort(axis=1), axis=1)
