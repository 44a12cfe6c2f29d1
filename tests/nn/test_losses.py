"""The listwise losses, against closed-form values."""

import numpy as np
import pytest

from hmrec.nn import losses

LN3 = np.log(3)  # sigmoid(LN3) = 3/4


def compute_loss(loss_name, scores, labels):
    return float(losses.LISTWISE_LOSSES[loss_name](np.float32([scores]), np.float32([labels]))[0])


def test_softmax_loss_is_mean_cross_entropy_of_positives():
    # The probabilities are 3/5, 1/5 and 1/5.
    assert compute_loss("softmax", [LN3, 0, 0], [1, 1, 0]) == pytest.approx(-(np.log(3 / 5) + np.log(1 / 5)) / 2)


def test_approx_ndcg_loss_uses_smoothed_ranks():
    # The smoothed ranks are 1 + 1/4 + 1/4 and 1 + 3/4 + 1/2.
    dcg = 1 / np.log2(2.5) + 1 / np.log2(3.25)
    ideal_dcg = 1 + 1 / np.log2(3)
    assert compute_loss("approx_ndcg", [LN3, 0, 0], [1, 1, 0]) == pytest.approx(1 - dcg / ideal_dcg, rel=1e-5)


def test_rank_difference_loss_subtracts_ideal_mean_rank():
    assert compute_loss("rank_difference", [LN3, 0, 0], [1, 1, 0]) == pytest.approx((1.5 + 2.25) / 2 - 1.5)


@pytest.mark.parametrize("loss_name", losses.LISTWISE_LOSSES)
def test_loss_is_zero_without_positives(loss_name):
    assert compute_loss(loss_name, [1, 2, 3], [0, 0, 0]) == 0
