import numpy as np
import pytest
from scipy import stats

from hmrec.evaluation.estimates import estimate_difference, estimate_mean


def test_single_period_gives_paired_t_interval():
    first, second = np.random.default_rng(0).normal(0, 1, (2, 40))
    estimate = estimate_difference(first, second)
    reference = stats.ttest_rel(second, first)
    assert estimate.standard_error == pytest.approx(stats.sem(second - first))
    assert estimate.compute_interval() == pytest.approx(reference.confidence_interval(0.95))
    assert estimate.compute_interval(comparison_count=5) == pytest.approx(reference.confidence_interval(0.99))


def test_repeated_rows_of_customer_do_not_narrow_interval():
    values = np.random.default_rng(0).normal(0, 1, 400)
    four_periods = estimate_mean(np.tile(values, 4), np.repeat(np.arange(4), 400), np.tile(np.arange(400), 4))
    assert four_periods.compute_interval() == pytest.approx(estimate_mean(values).compute_interval())


def test_periods_have_equal_weight_regardless_of_buyer_count():
    assert estimate_mean(np.array([1.0, 0, 0, 0]), np.array([0, 1, 1, 1])).mean == pytest.approx(0.5)


def test_single_buyer_or_rounding_error_is_not_significant():
    assert estimate_mean(np.ones(1)).standard_error is None
    assert not estimate_mean(np.ones(1)).is_significant()
    assert not estimate_difference(np.full(50, 0.3), np.full(50, 0.1 + 0.2)).is_significant()
