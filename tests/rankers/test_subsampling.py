"""Subsampling of training queries."""

import numpy as np
import pytest

from hmrec.rankers import LightGBM, Transformer
from hmrec.rankers.subsampling import subsample_queries

WEIGHTS = np.array([0.1, 5.0, 0.4, 0.5, 1.0, 0.2], np.float32)  # the mean is 1.2
TRIAL_COUNT = 20_000


def test_corrected_weights_are_unbiased():
    rng = np.random.default_rng(0)
    weight_sums = np.zeros(len(WEIGHTS))
    for _ in range(TRIAL_COUNT):
        indices, weights = subsample_queries(WEIGHTS, 1, rng)
        assert 1 in indices
        assert len(indices) in (2, 3)  # the expected size is 1 + 2.2 / 1.2
        weight_sums[indices] += weights[indices]
    np.testing.assert_allclose(weight_sums / TRIAL_COUNT, WEIGHTS, rtol=0.06)


def test_zero_ratio_selects_all_queries_with_unchanged_weights():
    indices, weights = subsample_queries(WEIGHTS, 0, np.random.default_rng(0))
    assert indices.tolist() == list(range(6))
    assert (weights == WEIGHTS).all()


def test_maximum_ratio_selects_at_least_one_query():
    assert all(len(subsample_queries(WEIGHTS, 10, np.random.default_rng(seed))[0]) for seed in range(200))


@pytest.mark.parametrize("ranker_class", [LightGBM, Transformer])
def test_thinning_is_enabled_by_default_only_for_large_training_set(ranker_class):
    assert ranker_class().resolve_defaults(10_000)["thinning"] == 0
    assert ranker_class().resolve_defaults(300_000)["thinning"] > 2
    assert ranker_class(thinning=0).resolve_defaults(300_000)["thinning"] == 0
