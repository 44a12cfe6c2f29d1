"""The `SortBy` ranker."""

import numpy as np
import pytest
from helpers import create_histories

from hmrec.features.table import Table
from hmrec.rankers import SortBy
from hmrec.rankers.ranker import rank_candidates


def compute_scores(ranks):
    """Return SortBy's scores, as the pipeline casts them, for `ranks` [sources, queries, C]."""
    source_count, query_count, candidate_count = ranks.shape
    sources = [f"source{index}" for index in range(source_count)]
    table = Table.from_columns(
        create_histories([1] * query_count, 10, np.random.default_rng(0)),
        np.tile(np.arange(candidate_count, dtype=np.int32), (query_count, 1)),
        {f"{source}_rank": values for source, values in zip(sources, ranks, strict=True)},
    )
    return SortBy(sources).load(None, None)(table).astype(np.float32)


@pytest.mark.parametrize(
    ("source_count", "candidate_count", "max_rank"), [(2, 20_000, 19_999), (4, 100, 99), (12, 300, 299), (2, 24, 99)]
)
def test_scores_preserve_lexicographic_rank_order_and_ties(source_count, candidate_count, max_rank):
    ranks = np.random.default_rng(0).choice([0, 1, max_rank - 1, max_rank], (source_count, 3, candidate_count))
    ranks[:-1, 0] = 0  # the sort keys of the first query fit float32
    scores = compute_scores(ranks)
    for index, order in enumerate(rank_candidates(scores, np.arange(candidate_count))):
        keys = list(zip(*ranks[:, index].tolist(), strict=True))
        assert order.tolist() == sorted(range(candidate_count), key=keys.__getitem__)
        assert len(set(scores[index])) == len(set(keys))
        assert (compute_scores(ranks[:, [index]]) == scores[index]).all()


def test_small_ranks_are_encoded_as_score_digits():
    assert compute_scores(np.array([[[0, 1, 1]], [[2, 0, 1]]])).tolist() == [[-2, -3, -4]]
