"""Retrieval: merges the sources' proposals into one fixed-length candidate list per customer."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from hmrec import kernels
from hmrec.arrays import Array
from hmrec.candidates.popularity import compute_decayed_counts
from hmrec.candidates.scores import ArticleSubset, PairwiseFeature, PairwiseScores, Scorer, Scores, same_for_all
from hmrec.data.histories import Histories
from hmrec.data.snapshot import Snapshot
from hmrec.errors import UserError

FUSION_NAME = "fused"  # the column group of the reciprocal rank fusion of all sources
FUSED_SCORE = "fused_score"  # the main column of that group
_FUSION_RANK_OFFSET = 3
_MAX_QUOTA_MULTIPLE = 4  # a source may fill up to this many times its share of a list
_MIN_BACKFILL_SCORE = 1e-30  # positive, so that every article can be proposed and any list can be filled


def compute_reciprocal_ranks(ranks: Array) -> Array:
    """Return the terms of a reciprocal rank fusion for `ranks`, in float32."""
    return 1 / (ranks.astype(np.float32) + _FUSION_RANK_OFFSET)


@dataclass(frozen=True, eq=False)
class ExcludedPairs:
    """Articles that are ineligible for particular customers."""

    matrix: sparse.csr_array  # [customers, articles]: an entry for each pair


@dataclass(frozen=True)
class ArticleFilter:
    """The conditions that an article must meet to be eligible for a customer's list."""

    within: ArticleSubset | None = None  # None allows all articles
    exclude_bought: bool = False  # whether the articles in the customer's history are ineligible
    excluded_pairs: ExcludedPairs | None = None

    @property
    def is_personal(self) -> bool:
        """Whether an article's eligibility depends on the customer."""
        return self.exclude_bought or self.excluded_pairs is not None

    def get_excluded_articles(self, histories: Histories) -> tuple[Array, Array]:
        """Return the articles that are excluded for each customer in `histories`, as offsets and a ragged array."""
        if not self.excluded_pairs:
            offsets = histories.offsets if self.exclude_bought else np.zeros_like(histories.offsets)
            return offsets, histories.article
        matrix = self.excluded_pairs.matrix[histories.customers]
        if self.exclude_bought:
            matrix = matrix + histories.matrix(np.ones(len(histories.article)), matrix.shape[1])
        return matrix.indptr.astype(np.int64), matrix.indices.astype(np.int32)

    def compute_mask(self, histories: Histories, articles: Array, article_count: int) -> Array:
        """Return whether each of `articles`, [customers, n], is eligible for its customer in `histories`.

        `articles` holds indices below `article_count`, or the padding -1, which is never eligible.
        """
        mask = articles >= 0
        clipped_articles = np.ascontiguousarray(articles.clip(min=0))
        if self.within:
            mask &= self.within.mask[clipped_articles]
        if self.is_personal:
            offsets, excluded_articles = self.get_excluded_articles(histories)
            match_indices, _ = kernels.find_last_matches(offsets, excluded_articles, clipped_articles, article_count)
            mask &= match_indices < 0
        return mask


NO_FILTER = ArticleFilter()


@dataclass(frozen=True)
class RetrievedLists:
    """The result of retrieval for one batch of customers."""

    candidates: Array  # [customers, C]: distinct in each row, and never padded
    proposals: dict[str, Array]  # source name -> [customers, at most C], padded with -1
    scores: dict[str, Scores]  # by source name

    @property
    def pairwise_features(self) -> dict[str, PairwiseFeature]:
        """The pairwise feature of each source that has one, by source name."""
        return {
            source_name: scores.link
            for source_name, scores in self.scores.items()
            if isinstance(scores, PairwiseScores) and scores.link
        }

    def compute_columns(self) -> dict[str, dict[str, Array]]:
        """Return the feature columns, each [customers, C], by source name and column name.

        Each source scores and ranks all candidates, including those that other sources proposed. The group
        `FUSION_NAME` holds the reciprocal rank fusion (Cormack, Clarke and Büttcher, 2009) of these ranks.
        """
        columns = {}
        fused_scores, max_reciprocal_ranks = np.zeros((2, *self.candidates.shape), dtype=np.float32)
        for source_name, scores in self.scores.items():
            source_columns = dict(scores.columns(self.candidates))
            # `fmax` replaces NaN by -inf.
            sort_keys = np.ascontiguousarray(np.fmax(source_columns["score"], -np.inf), dtype=np.float32)
            source_columns["rank"] = kernels.compute_ranks(sort_keys)
            columns[source_name] = {f"{source_name}_{name}": values for name, values in source_columns.items()}
            # A source contributes nothing to a candidate that it did not score.
            is_scored = (sort_keys != 0) & (sort_keys > -np.inf)
            reciprocal_ranks = is_scored * compute_reciprocal_ranks(source_columns["rank"])
            fused_scores += reciprocal_ranks
            np.maximum(max_reciprocal_ranks, reciprocal_ranks, out=max_reciprocal_ranks)
        columns[FUSION_NAME] = {
            FUSED_SCORE: fused_scores,
            "fused_rank": kernels.compute_ranks(fused_scores),
            "fused_best": max_reciprocal_ranks,
        }
        return columns


class Retrieval:
    """Merge proposals by weighted round-robin, so that slots which one source cannot fill go to the others.

    Args:
        snapshot: Provides the best sellers, which fill the remaining slots.
        scorers: The fitted sources, by name.
        quotas: The round-robin weights, by source name. A source with quota 0 only scores.
        list_size: The number of candidates per customer. It is capped at the article count.
    """

    def __init__(self, snapshot: Snapshot, scorers: dict[str, Scorer], quotas: dict[str, int], list_size: int) -> None:
        self._article_count = len(snapshot.articles)
        self._scorers = scorers
        self.list_size = min(list_size, self._article_count)
        self.quotas = {name: quota for name, quota in quotas.items() if quota}
        sales = snapshot.compute_once(compute_decayed_counts).sum(axis=0).astype(np.float64)
        self._backfill_scorer = same_for_all(sales + _MIN_BACKFILL_SCORE)

    def __call__(
        self,
        histories: Histories,
        article_filter: ArticleFilter = NO_FILTER,
        min_list_size: int = 0,
        full_proposals: bool = False,
    ) -> RetrievedLists:
        """Retrieve the candidates of the customers in `histories`.

        Args:
            article_filter: An ineligible article enters a list only after all eligible ones.
            min_list_size: Raises the list size for this call.
            full_proposals: Whether each source's proposals have the list's length, and not only the length that
                can enter the list.
        """
        list_size = min(max(self.list_size, min_list_size), self._article_count)
        scores = {name: scorer(histories) for name, scorer in self._scorers.items()}
        total_quota = sum(self.quotas.values())
        depths = {
            name: min(math.ceil(_MAX_QUOTA_MULTIPLE * list_size * quota / total_quota), list_size)
            for name, quota in self.quotas.items()
        }
        proposals = {
            name: self._get_proposals(
                name, scores[name], histories, article_filter, list_size if full_proposals else depth
            )
            for name, depth in depths.items()
        }
        backfill_scores = self._backfill_scorer(histories)
        backfill_filters = [NO_FILTER] if article_filter == NO_FILTER else [article_filter, NO_FILTER]
        backfill = [
            self._get_proposals("backfill", backfill_scores, histories, backfill_filter, list_size)
            for backfill_filter in backfill_filters
        ]
        queue = np.hstack([*(proposals[name][:, :depth] for name, depth in depths.items()), *backfill], dtype=np.int32)
        # A source's proposal of rank r is scheduled at the time (r + 0.5) / quota.
        schedule = np.concatenate([(np.arange(depth) + 0.5) / self.quotas[name] for name, depth in depths.items()])
        merge_order = np.argsort(schedule, kind="stable")
        queue[:, : len(merge_order)] = queue[:, merge_order]
        return RetrievedLists(kernels.take_first_distinct(queue, list_size, self._article_count), proposals, scores)

    def _get_proposals(
        self, source_name: str, scores: Scores, histories: Histories, article_filter: ArticleFilter, count: int
    ) -> Array:
        """Return the top `count` eligible articles of `scores`, [customers, count], padded with -1."""
        max_excluded_count = np.diff(article_filter.get_excluded_articles(histories)[0]).max()
        requested_count = min(count + max_excluded_count, self._article_count)
        # A custom `top` needs the parameter `within` only if there is a subset.
        within = article_filter.within
        proposals = scores.top(requested_count, within) if within else scores.top(requested_count)
        expected_shape = len(histories), int(requested_count)
        if proposals.shape != expected_shape or proposals.max() >= self._article_count:
            raise UserError(
                f"The source '{source_name}' returned proposals of shape {proposals.shape} with the maximum article "
                f"index {proposals.max(initial=-1)}; expected shape {expected_shape} and indices below "
                f"{self._article_count}."
            )
        if not article_filter.is_personal:
            return proposals
        is_eligible = article_filter.compute_mask(histories, proposals, self._article_count)
        return kernels.take_first_distinct(np.where(is_eligible, proposals, -1), count, self._article_count)
