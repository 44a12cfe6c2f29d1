from math import log2

import numpy as np
import pytest

from hmrec.errors import UserError
from hmrec.evaluation.metrics import GroundTruth
from hmrec.evaluation.ranking_metrics import MAX_K, Metric
from hmrec.evaluation.validation_metrics import compute_score_metrics
from hmrec.pipeline.prediction import STORED_LIST_LENGTH

NAMES = ("map", "recall", "precision", "ndcg", "mrr", "hit_rate")


@pytest.mark.parametrize(
    ("relevant", "predicted", "k", "expected"),
    [
        (
            [1, 3, 9],
            [0, 1, 2, 3],
            4,
            (1 / 3, 2 / 3, 1 / 2, (1 / log2(3) + 1 / log2(5)) / (1.5 + 1 / log2(3)), 1 / 2, 1),
        ),
        ([1, 3, 9], [0, 1, 2, 3], 2, (1 / 4, 1 / 3, 1 / 2, 1 / (log2(3) + 1), 1 / 2, 1)),
        ([1, 3, 9], [0, 1, 2, 3], 1, (0, 0, 0, 0, 0, 0)),
        ([7, 7, 8], [7, 7, 8], 3, (5 / 6, 1, 2 / 3, 1.5 / (1 + 1 / log2(3)), 1, 1)),  # repeats count once
        (range(20), range(5), 5, (1, 1 / 4, 1, 1, 1, 1)),  # more purchases than ranks
        ([5], [5], 10, (1, 1, 1 / 10, 1, 1, 1)),  # a list shorter than k
        ([49], range(60), 50, (1 / 50, 1, 1 / 50, 1 / log2(51), 1 / 50, 1)),
        ([5], [-1], 12, (0, 0, 0, 0, 0, 0)),
    ],
)
def test_metrics_match_known_fractions(relevant, predicted, k, expected):
    ground_truth = GroundTruth.from_transactions(np.zeros(len(relevant), dtype=np.int32), np.array(relevant))
    ranking = compute_score_metrics(ground_truth, np.array([predicted]))["ranking"]
    assert [ranking[f"{name}@{k}"] for name in NAMES] == pytest.approx(expected)


def test_every_buyer_has_equal_weight():
    ground_truth = GroundTruth.from_transactions(np.array([0, 1, 1, 1, 1, 2]), np.array([0, 0, 1, 2, 3, 9]))
    metrics = compute_score_metrics(ground_truth, np.array([[0, 5]] * 3))
    assert metrics["ranking"]["recall@2"] == pytest.approx((1 + 1 / 4 + 0) / 3)
    assert metrics["ranking"]["map@12"] == pytest.approx(metrics["map12"])
    assert len(metrics["ranking"]) == len(NAMES) * MAX_K == len(NAMES) * STORED_LIST_LENGTH


def test_metric_name_ignores_case_and_defaults_to_12():
    assert Metric.parse("Hit-Rate@50") == Metric("hit_rate", 50)
    assert Metric.parse("NDCG") == Metric("ndcg", 12)


@pytest.mark.parametrize("text", ["auc@5", "recall@0", "recall@51", "recall@", "recall@1.5", ""])
def test_invalid_metric_is_rejected(text):
    with pytest.raises(UserError, match=f"--metric is '{text}'; expected"):
        Metric.parse(text)
