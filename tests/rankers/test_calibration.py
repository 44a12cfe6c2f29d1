"""The demand offsets and the logit scale, on queries with known answers."""

from types import SimpleNamespace

import numpy as np
import pytest

from hmrec.rankers.calibration import compute_demand_offsets, fit_logit_scale


def test_offsets_correct_half_of_log_ratio_for_articles_in_most_queries():
    candidates = np.array([[0, 1, 2], [1, 0, 3], [0, 1, 4]])
    logits = np.log([[0.4, 0.1, 0.5], [0.1, 0.4, 0.5], [0.4, 0.1, 0.5]])
    forecasts = np.array([0.1, 0.4, 0.2, 0.2, 0.1])[candidates]
    articles, offsets = compute_demand_offsets(candidates, logits, forecasts, np.full(3, 1e12))
    assert articles.tolist() == [0, 1]
    np.testing.assert_allclose(offsets, [-np.log(2), np.log(2)])


def test_offsets_shrink_for_few_expected_buyers():
    candidates, logits, forecasts = np.array([[0, 1]]), np.zeros((1, 2)), np.array([[0.8, 0.2]])
    _, offsets = compute_demand_offsets(candidates, logits, forecasts, np.array([10]))
    np.testing.assert_allclose(offsets, 0.5 * np.log([0.8 / 0.5, 0.2 / 0.5]) * [8 / 58, 5 / 55])


def test_offsets_follow_query_weights():
    candidates = np.array([[0, 1], [0, 1]])
    logits = np.log([[0.9, 0.1], [0.1, 0.9]])
    forecasts = np.full((2, 2), (0.7, 0.3))
    _, offsets = compute_demand_offsets(candidates, logits, forecasts, np.array([3.0, 1.0]))
    np.testing.assert_allclose(offsets, 0, atol=1e-9)


def test_queries_without_common_article_get_no_offsets():
    candidates = np.arange(6).reshape(3, 2)
    articles, offsets = compute_demand_offsets(candidates, np.zeros((3, 2)), np.ones((3, 2)), np.ones(3))
    assert len(articles) == len(offsets) == 0


@pytest.mark.parametrize("multiplier", [0.01, 1, 300])
def test_logit_scale_inverts_multiplier_of_true_logits(multiplier):
    rng = np.random.default_rng(0)
    logits = rng.normal(size=(5000, 10))
    labels = np.eye(10, dtype=bool)[(logits + rng.gumbel(size=logits.shape)).argmax(axis=1)]
    table = SimpleNamespace(targets=labels.astype(float))
    assert fit_logit_scale(table, multiplier * logits) == pytest.approx(1 / multiplier, rel=0.05)
