"""The fitted stages after retrieval: the pre-ranker, the ranker, and the offsets that calibrate its scores."""

from dataclasses import dataclass

import numpy as np

from hmrec.arrays import Array
from hmrec.errors import UserError
from hmrec.features.table import Featurize, Model, Table
from hmrec.rankers.pre_ranker import PreRanker
from hmrec.rankers.ranker import get_attention
from hmrec.rankers.shortlist import merge_shortlist_scores


@dataclass(frozen=True)
class Cascade:
    """A `Model` that gives the ranker only the pre-ranker's selection. The other candidates keep their order below it.

    Attributes:
        ranker_name: The ranker's name, for error messages.
        ranker: The ranker's model.
        pre_ranker: None if the ranker scores all candidates.
        offsets: The value [articles] to add to each article's score, if any.
    """

    ranker_name: str
    ranker: Model
    pre_ranker: PreRanker | None = None
    offsets: Array | None = None

    def __call__(self, table: Table) -> Array:
        """Return the scores [queries, C] of `table`, which has all columns."""
        return self.compute_scores(table, lambda indices: table if indices is None else table.take_candidates(indices))

    def compute_scores(self, source_table: Table, featurize: Featurize, is_eligible: Array | bool = True) -> Array:
        """Return the scores [queries, C] of `source_table`, which needs only the sources' columns.

        `featurize` adds the others. The pre-ranker prefers the candidates in the mask `is_eligible` [queries, C].
        """
        if self.pre_ranker:
            first_scores, indices = self.pre_ranker.select_candidates(source_table, is_eligible)
            scores = merge_shortlist_scores(first_scores, indices, self.apply_ranker(featurize(indices)))
        else:
            scores = self.apply_ranker(featurize(None))
        if self.offsets is not None:
            scores = scores + self.offsets[source_table.candidates]
        return scores.astype(np.float32, copy=False)

    def apply_ranker(self, table: Table) -> Array:
        """Return the ranker's scores [queries, C] of `table`. Raise a UserError for another shape, or for NaN."""
        scores = np.asarray(self.ranker(table), dtype=np.float32)
        if scores.shape != table.candidates.shape or np.isnan(scores).any():
            raise UserError(
                f"The ranker '{self.ranker_name}' returned scores of shape {scores.shape} with "
                f"{np.isnan(scores).sum()} NaN values; expected shape {table.candidates.shape} and no NaN."
            )
        return scores

    def attention(self, table: Table) -> Array | None:
        """Return the ranker's attention weights for `table`, as `AttentionModel` specifies, or None."""
        return get_attention(self.ranker, table)
