"""`FrameSource`: a source whose scores come from a function that returns a polars frame."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from hmrec.candidates.scores import GroupScorer, Scorer, SparseScores
from hmrec.data.histories import Histories
from hmrec.data.join_index import JoinIndex
from hmrec.data.schema import ARTICLE
from hmrec.data.snapshot import Snapshot
from hmrec.errors import UserError
from hmrec.settings import Quota, Settings, get_component_name

_MAX_DENSE_GROUPS = 16  # the scores of up to this many customer groups are stored in a dense array


@dataclass(frozen=True)
class FrameSource(Settings):
    """Propose the frame rows with the highest positive scores. `Experiment` wraps a function source in this class.

    Args:
        function: Maps a `Snapshot` to a polars frame with key columns and one score column.
        quota: The relative share of each candidate list.
        keys: The join columns. None infers them from the column names.
    """

    wraps_custom_input = True

    function: Callable[..., Any]
    quota: Quota = 10
    keys: tuple[str, ...] | None = None

    @property
    def name(self) -> str:
        """The component name, which is that of `function`."""
        return get_component_name(self.function)

    def fit(self, snapshot: Snapshot) -> Scorer:
        """Call `function` on `snapshot`, and return a scorer that looks up its scores."""
        join_index = JoinIndex.from_frame(self.function(snapshot), snapshot, self.name, self.keys)
        if len(join_index.values) > 1 or not join_index.has_article_keys:
            article_key = "an article key" if join_index.has_article_keys else "no article key"
            raise UserError(
                f"The source '{self.name}' must return {ARTICLE}, and one column of scores besides its keys; "
                f"got {article_key} and the value columns {list(join_index.values)}."
            )
        (score_column,) = join_index.values.values()
        scores = join_index.rows.astype(np.float32)
        scores.data = np.fmax(score_column[join_index.rows.data], 0)
        article_count = len(snapshot.articles)
        membership = sparse.csr_array(
            (np.ones(article_count, np.float32), (join_index.article_groups, np.arange(article_count)))
        )
        if scores.shape[0] <= _MAX_DENSE_GROUPS:
            customer_groups = join_index.customer_groups if join_index.has_customer_keys else None
            return GroupScorer((scores @ membership).toarray(), customer_groups)
        return _FrameScorer(join_index, scores, membership)


@dataclass(frozen=True)
class _FrameScorer:
    """The scorer of a frame with too many customer groups for a dense array."""

    join_index: JoinIndex
    scores: sparse.csr_array  # [customer groups, article groups]
    membership: sparse.csr_array  # [article groups, articles]

    def __call__(self, histories: Histories) -> SparseScores:
        return SparseScores(self.scores[self.join_index.customer_groups[histories.customers]] @ self.membership)

    def compute_digest(self) -> str:
        return self.join_index.compute_digest()
