"""The protocols of candidate sources, and two general implementations: sparse scores and scores by customer group."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Protocol, runtime_checkable

import numpy as np
from scipy import sparse

from hmrec import kernels
from hmrec.arrays import Array, find_top_k_positive, pad_rows
from hmrec.cache.keys import compute_digest
from hmrec.data.histories import Histories
from hmrec.data.snapshot import Snapshot


@dataclass(frozen=True, eq=False)
class ArticleSubset:
    """The articles that may be proposed."""

    mask: Array  # [articles]
    cache: dict[object, Any] = field(default_factory=dict)  # values that scorers derive from `mask`, for all batches


class Scores(Protocol):
    """A source's scores of all articles, for one batch of customers."""

    def top(self, count: int, within: ArticleSubset | None = None) -> Array:
        """Return the `count` best articles in `within`, [customers, count], best first and padded with -1."""

    def columns(self, candidates: Array) -> dict[str, Array]:
        """Return the column "score" and any further features of `candidates`. All have the shape [customers, C]."""


# A fitted source.
Scorer = Callable[[Histories], Scores]

# Maps histories and candidates [customers, C] to a value in [-1, 1] for each purchase and candidate, [purchases, C].
PairwiseFeature = Callable[[Histories, Array], Array]


@runtime_checkable
class PairwiseScores(Protocol):
    """`Scores` that can provide a `PairwiseFeature` to the Transformer's attention."""

    @property
    def link(self) -> PairwiseFeature | None:
        """The pairwise feature, or None if the source has none."""


@runtime_checkable
class Source(Protocol):
    """A component that proposes and scores candidates."""

    @property
    def quota(self) -> int:
        """The share of each candidate list, relative to the other sources' quotas. With 0, the source only scores."""

    def fit(self, snapshot: Snapshot) -> Scorer:
        """Fit on `snapshot`, and return a function from a batch of histories to their `Scores`."""


@dataclass(frozen=True)
class SparseScores:
    """`Scores` from a sparse matrix. An article without an entry scores 0 and is not proposed."""

    matrix: sparse.csr_array  # [customers, articles], without duplicate entries

    def top(self, count: int, within: ArticleSubset | None = None) -> Array:
        """Return the `count` best articles in `within`, [customers, count], best first and padded with -1."""
        offsets, articles = self._get_csr_indices()
        scores = self.matrix.data
        if within:
            eligible_indices = np.flatnonzero(within.mask[articles])
            offsets = np.searchsorted(eligible_indices, offsets)
            articles, scores = articles[eligible_indices], scores[eligible_indices]
        heaps = kernels.create_heaps(self.matrix.shape[0], count)
        kernels.push_top_k_ragged(heaps, offsets, articles, scores.astype(np.float32, copy=False))
        return kernels.get_sorted_articles(heaps)

    def columns(self, candidates: Array) -> dict[str, Array]:
        """Return the column "score" of `candidates`, [customers, C]."""
        entry_indices, _ = kernels.find_last_matches(*self._get_csr_indices(), candidates, self.matrix.shape[1])
        # A candidate without an entry has the index -1, which selects the appended 0.
        return {"score": np.append(self.matrix.data, np.float32(0))[entry_indices]}

    def _get_csr_indices(self) -> tuple[Array, Array]:
        return self.matrix.indptr.astype(np.int64), self.matrix.indices.astype(np.int32, copy=False)


@dataclass(frozen=True, eq=False)
class GroupScorer:
    """A scorer that gives all customers of a group the same scores. Only positive scores are proposed."""

    scores: Array  # [groups, articles]
    customer_groups: Array | None = None  # [customers]; None for a single group
    article_columns: dict[str, Array] = field(default_factory=dict)  # further features, each [articles]
    _cache: dict[object, Any] = field(default_factory=dict)

    def __call__(self, histories: Histories) -> Scores:
        """Return the scores of the customers in `histories`."""
        if self.customer_groups is None:
            return _GroupScores(self, np.zeros(len(histories), dtype=np.int32))
        return _GroupScores(self, self.customer_groups[histories.customers])

    def compute_digest(self) -> str:
        """Return a digest of the scores, the customer groups and the further features."""
        return compute_digest((self.scores, self.customer_groups, self.article_columns))

    def get_top_articles(self, group: int, count: int, within: ArticleSubset | None) -> Array:
        """Return the `count` best articles in `within` for `group`, [count], padded with -1. They are cached."""
        cache = within.cache if within else self._cache
        top_articles = cache.get((self, group), ())
        if len(top_articles) < count:
            scores = np.where(within.mask, self.scores[group], 0) if within else self.scores[group]
            top_articles = pad_rows(find_top_k_positive(scores, count).astype(np.int32), count, -1)
            cache[self, group] = top_articles
        return top_articles[:count]


@dataclass(frozen=True)
class _GroupScores:
    """The `Scores` of `GroupScorer`."""

    scorer: GroupScorer
    groups: Array  # [customers]

    def top(self, count: int, within: ArticleSubset | None = None) -> Array:
        groups, inverse_indices = np.unique(self.groups, return_inverse=True)
        top_by_group = np.stack([self.scorer.get_top_articles(group, count, within) for group in groups.tolist()])
        return top_by_group[inverse_indices]

    def columns(self, candidates: Array) -> dict[str, Array]:
        columns = {name: values.take(candidates) for name, values in self.scorer.article_columns.items()}
        return {"score": self.scorer.scores[self.groups[:, None], candidates]} | columns


def same_for_all(scores: Array) -> Scorer:
    """Return a scorer that gives every customer the same `scores`, [articles]."""
    return GroupScorer(scores[None])
