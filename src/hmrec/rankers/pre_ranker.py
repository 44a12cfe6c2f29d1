"""The pre-ranker: a few trees on the sources' columns, which select the candidates that the ranker scores."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from hmrec.arrays import Array
from hmrec.data.snapshot import Catalogue
from hmrec.features.table import LabelledTable, Model, Table
from hmrec.rankers.lightgbm import LightGBM
from hmrec.rankers.ranker import TRAINING_REPORT_FILE, rank_candidates
from hmrec.runtime.threads import map_in_threads

_TREES = LightGBM(trees=30, leaves=16, learning_rate=0.3, feature_fraction=0.5, l2=100, negatives=30, thinning=0)
_NO_ATTRIBUTES = Catalogue(0, {})
_MIN_QUERY_COUNT = 500  # fewer training queries would give an unreliable selection
_MAX_QUERY_COUNT = 20_000


def fit_pre_ranker(table: LabelledTable, source_names: Sequence[str], seed: int, model_directory: Path) -> None:
    """Train on the columns `source_names` of `table`, and save the model. With too few queries, save nothing."""
    if len(table) < _MIN_QUERY_COUNT:
        return
    sample = table.take_labelled(table.get_spaced_indices(_MAX_QUERY_COUNT)).view_columns(source_names)
    _TREES.fit_table(sample, _NO_ATTRIBUTES, seed, model_directory, "Pre-ranker")


@dataclass(frozen=True)
class PreRanker:
    """A fitted pre-ranker, whose `model` selects `size` candidates per query."""

    model: Model
    size: int

    @classmethod
    def load(cls, model_directory: Path, size: int) -> Self | None:
        """Return the pre-ranker that `fit_pre_ranker` saved in `model_directory`, or None if there is none."""
        if not (model_directory / TRAINING_REPORT_FILE).is_file():
            return None
        return cls(_TREES.load(model_directory, _NO_ATTRIBUTES), size)

    def select_candidates(self, table: Table, is_eligible: Array | bool = True) -> tuple[Array, Array]:
        """Return the scores [queries, C] of `table`, and the indices [queries, size] of its top candidates.

        The candidates in the mask `is_eligible` [queries, C] precede all others.
        """
        scores = self.model(table)
        ranking = rank_candidates(np.where(is_eligible, scores, np.nan), table.candidates)
        return scores, ranking[:, : self.size]

    def truncate_queries(self, table: LabelledTable) -> LabelledTable:
        """Return a lazy view of the selected candidates of `table`, without the queries that lose every positive."""
        partitions = map_in_threads(lambda queries: self.select_candidates(table.take(queries))[1], table.parts())
        truncated_table = table.view_candidates(np.concatenate(partitions))
        return truncated_table.take_labelled(np.flatnonzero(truncated_table.labels.any(axis=1)))
