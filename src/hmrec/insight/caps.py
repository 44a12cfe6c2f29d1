"""`--max-per`: limits the number of a list's articles that share a value, and refills the list."""

from collections.abc import Iterable

import numpy as np
import polars as pl
from scipy import sparse

from hmrec.arrays import Array
from hmrec.candidates.popularity import compute_decayed_counts
from hmrec.candidates.retrieval import ArticleFilter
from hmrec.candidates.scores import ArticleSubset
from hmrec.data.article_metadata import ArticleMetadata
from hmrec.data.histories import Histories
from hmrec.data.snapshot import Snapshot
from hmrec.errors import UserError
from hmrec.kernels import jit

_BACKFILL_SCORE_STEP = 1e-3


def parse_caps(assignments: Iterable[str]) -> dict[str, int]:
    """Return the limit by column of the COLUMN=N `assignments` of `--max-per`."""
    limits: dict[str, int] = {}
    for assignment in assignments:
        name, _, text = map(str.strip, assignment.rpartition("="))
        if not name or not text.isdecimal() or int(text) < 1:
            raise UserError(f"--max-per takes COLUMN=N with a whole number N of at least 1, not '{assignment}'.")
        limits[name] = min(int(text), limits.get(name, int(text)))
    return limits


class Caps:
    """The most articles that a list may have of each value of some columns. A blank value has no limit.

    Args:
        limits: Pairs of a column of `metadata` and its limit. Each value in a multi-valued cell counts.
        snapshot: Its best sellers fill a list once the ranked candidates are exhausted.
        subset: The articles that may do so.
    """

    def __init__(
        self,
        limits: Iterable[tuple[str, int]],
        metadata: ArticleMetadata,
        snapshot: Snapshot,
        subset: ArticleSubset | None,
    ) -> None:
        matrices, label_limits = [], []
        for name, limit in limits:
            labels, matrix = metadata.encode_column(metadata.find_column(name))
            label_indices = np.flatnonzero(labels != "")
            if not len(label_indices):
                raise UserError(f"The article column '{name}' is blank in every row, so --max-per cannot use it.")
            matrices.append(matrix[:, label_indices])
            label_limits.append(np.full(len(label_indices), min(limit, len(metadata.ids))))
        matrix = sparse.hstack(matrices, format="csr").sorted_indices()
        self._label_arrays = matrix.indptr.astype(np.int64), matrix.indices.astype(np.int32)
        self._limits = np.concatenate(label_limits)

        order = np.argsort(-snapshot.compute_once(compute_decayed_counts).sum(axis=0), kind="stable").astype(np.int32)
        self._best_sellers = order[subset.mask[order]] if subset else order
        # Articles with the same labels are interchangeable under the limits, so a list needs only their first few.
        signatures = (matrix @ np.random.default_rng(0).random(matrix.shape[1]))[self._best_sellers]
        frame = pl.DataFrame({"signature": signatures})
        self._signature_ranks = frame.select(pl.int_range(pl.len()).over("signature")).to_series().to_numpy()

    def select_articles(
        self, histories: Histories, articles: Array, scores: Array, count: int, article_filter: ArticleFilter
    ) -> tuple[Array, Array]:
        """Return the first `count` of the ranked `articles` that fit the limits, and their `scores`.

        Both are [customers of `histories`, n], padded with -1. A list that is still short continues with the best
        sellers that fit and pass `article_filter`, with scores just below the lowest of `scores`.
        """
        excluded_offsets, excluded_articles = article_filter.get_excluded_articles(histories)
        backfill = self._best_sellers[self._signature_ranks < count + np.diff(excluded_offsets).max()]
        selected_articles, indices = _select_within_limits(
            np.ascontiguousarray(articles, dtype=np.int32),
            backfill,
            (excluded_offsets, excluded_articles),
            self._label_arrays,
            self._limits,
            count,
        )
        lowest_scores = scores.min(axis=1, keepdims=True, where=articles >= 0, initial=np.inf)
        backfill_scores = lowest_scores - _BACKFILL_SCORE_STEP * np.cumsum(indices < 0, axis=1, dtype=np.float32)
        return selected_articles, np.where(indices < 0, backfill_scores, np.take_along_axis(scores, indices, axis=1))


@jit
def _select_within_limits(
    ranked: Array,
    backfill: Array,
    excluded: tuple[Array, Array],
    article_labels: tuple[Array, Array],
    limits: Array,
    count: int,
) -> tuple[Array, Array]:
    """Select greedily from each row of `ranked`, and then from `backfill`.

    Args:
        excluded: The ragged array (offsets, articles) of what each row must not get.
        article_labels: The ragged array (offsets, labels) of each article's indices into `limits`.

    Returns:
        The articles and their indices in `ranked`, both [rows, count], with -1 where there is none.
    """
    excluded_offsets, excluded_articles = excluded
    label_offsets, labels = article_labels
    articles = np.full((len(ranked), count), -1, dtype=np.int32)
    indices = np.full((len(ranked), count), -1, dtype=np.int32)
    remaining = limits.copy()
    blocked_rows = np.full(len(label_offsets) - 1, -1, dtype=np.int32)  # the last row that cannot take each article
    ranked_count = ranked.shape[1]
    for row in range(len(ranked)):
        for article in excluded_articles[excluded_offsets[row] : excluded_offsets[row + 1]]:
            blocked_rows[article] = row
        length = 0
        for index in range(ranked_count + len(backfill)):
            article = ranked[row, index] if index < ranked_count else backfill[index - ranked_count]
            if article < 0 or blocked_rows[article] == row:
                continue
            fits = True
            for entry in range(label_offsets[article], label_offsets[article + 1]):
                fits &= remaining[labels[entry]] > 0
            if not fits:
                continue
            for entry in range(label_offsets[article], label_offsets[article + 1]):
                remaining[labels[entry]] -= 1
            blocked_rows[article] = row
            articles[row, length] = article
            indices[row, length] = index if index < ranked_count else -1
            length += 1
            if length == count:
                break
        for article in articles[row, :length]:
            for entry in range(label_offsets[article], label_offsets[article + 1]):
                remaining[labels[entry]] += 1
    return articles, indices
