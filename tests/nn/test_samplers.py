"""Gumbel top-k sampling."""

from itertools import permutations

import numpy as np
import pytest

from hmrec.nn.samplers import sample_gumbel_top_k

PROBABILITIES = np.array([0.5, 0.25, 0.15, 0.07, 0.03])
TRIAL_COUNT = 20_000


@pytest.fixture(scope="module")
def samples():
    """The indices and log inclusion probabilities of `TRIAL_COUNT` samples of size 3."""
    rng = np.random.default_rng(0)
    indices, log_inclusion = zip(
        *(sample_gumbel_top_k(np.log(PROBABILITIES), 3, rng) for _ in range(TRIAL_COUNT)), strict=True
    )
    return np.array(indices), np.array(log_inclusion)


def test_frequencies_match_sampling_without_replacement(samples):
    indices, _ = samples
    expected = np.zeros(len(PROBABILITIES))
    for order in map(list, permutations(range(len(PROBABILITIES)), 3)):
        expected[order] += np.prod(PROBABILITIES[order] / (1 - np.cumsum([0, *PROBABILITIES[order[:-1]]])))
    assert np.bincount(indices.ravel()) / TRIAL_COUNT == pytest.approx(expected, abs=0.01)
    assert (np.diff(indices, axis=1) > 0).all()


def test_inverse_inclusion_probability_is_unbiased(samples):
    indices, log_inclusion = samples
    assert np.bincount(indices.ravel(), np.exp(-log_inclusion).ravel()) / TRIAL_COUNT == pytest.approx(1, abs=0.06)


def test_count_above_population_size_selects_all_indices():
    indices, log_inclusion = sample_gumbel_top_k(np.log(PROBABILITIES), 9, np.random.default_rng(0))
    assert indices.tolist() == [0, 1, 2, 3, 4]
    assert not log_inclusion.any()
