"""Negative sampling and its logit correction."""

import numpy as np
import pytest
from helpers import create_histories

from hmrec.candidates.retrieval import FUSED_SCORE
from hmrec.features.table import Table
from hmrec.rankers.negatives import EXCLUDE_POSITIVES, INCLUDE_POSITIVES, sample_candidates

QUERY_COUNT = 20_000  # all queries are identical, so each is an independent trial
FUSED_SCORES = np.array([0.0, 0.95, 0.45, 0.2, 0.0, 2.0])
IS_POSITIVE = np.array([True, False, False, False, False, True])  # with the lowest and the highest fused score


def sample_queries(count, positive_log_weight, column_name=FUSED_SCORE):
    """Return the result of `sample_candidates` on a table that has `FUSED_SCORES` as its column `column_name`."""
    rng = np.random.default_rng(0)
    table = Table.from_columns(
        create_histories([1] * QUERY_COUNT, len(FUSED_SCORES), rng),
        np.tile(np.arange(len(FUSED_SCORES), dtype=np.int32), (QUERY_COUNT, 1)),
        {column_name: np.tile(FUSED_SCORES, (QUERY_COUNT, 1))},
    )
    return sample_candidates(table, np.tile(IS_POSITIVE, (QUERY_COUNT, 1)), count, rng, positive_log_weight)


def average_by_candidate(indices, weights=None):
    return np.bincount(indices.ravel(), weights, minlength=len(FUSED_SCORES)) / QUERY_COUNT


def test_included_positives_are_always_sampled_with_zero_offset():
    indices, offsets = sample_queries(4, INCLUDE_POSITIVES)
    assert indices.shape == offsets.shape == (QUERY_COUNT, 4)
    assert (np.diff(indices) > 0).all()
    assert average_by_candidate(indices)[IS_POSITIVE].tolist() == [1, 1]
    assert not offsets[IS_POSITIVE[indices]].any()


@pytest.mark.parametrize(
    ("column_name", "negative_weights"),
    [(FUSED_SCORE, np.array([1.0, 0.5, 0.25, 0.05]) ** 1.5), ("other_score", np.ones(4))],
    ids=["with_fused_score", "uniform_without_fused_score"],
)
def test_negatives_are_sampled_in_proportion_to_their_weights(column_name, negative_weights):
    frequencies = average_by_candidate(sample_queries(1, EXCLUDE_POSITIVES, column_name)[0])
    assert not frequencies[IS_POSITIVE].any()
    assert frequencies[~IS_POSITIVE] == pytest.approx(negative_weights / negative_weights.sum(), abs=0.01)


@pytest.mark.parametrize(("count", "positive_log_weight"), [(3, EXCLUDE_POSITIVES), (5, INCLUDE_POSITIVES)])
def test_offsets_make_softmax_denominator_unbiased(count, positive_log_weight):
    indices, offsets = sample_queries(count, positive_log_weight)
    assert average_by_candidate(indices, np.exp(offsets).ravel())[~IS_POSITIVE] == pytest.approx(1, abs=0.1)


def test_count_above_candidate_count_selects_all_without_offsets():
    indices, offsets = sample_queries(10, INCLUDE_POSITIVES)
    assert (indices == np.arange(len(FUSED_SCORES))).all()
    assert not offsets.any()
