import numpy as np
import pytest
from helpers import create_dataset

from hmrec.data.snapshot import take_snapshot
from hmrec.evaluation.beyond_accuracy import compute_beyond_accuracy_metrics
from hmrec.evaluation.metrics import GroundTruth
from hmrec.rankers.diversity import rerank_for_diversity


def test_beyond_accuracy_metrics_match_reference_values(tmp_path):
    articles = {
        "article_id": [f"a{index:02d}" for index in range(24)],
        "product_type_no": [index // 6 for index in range(24)],
    }
    dataset = create_dataset(tmp_path / "input", [(0, "x", "a00"), (1, "x", "a01")], articles=articles)
    snapshot = take_snapshot(dataset.with_unsold(1), 1)
    ground_truth = GroundTruth.from_transactions(np.array([0, 0]), np.array([0, 1]))
    recommendations = np.arange(12, dtype=np.int32)[None]
    assert compute_beyond_accuracy_metrics(snapshot, ground_truth, recommendations) == pytest.approx(
        {
            "coverage": 12 / 24,
            "novelty": (np.log2(25 / 2) + 11 * np.log2(25)) / 12,
            "serendipity": 1 / 12,  # only a01 counts, because a00 is a repurchase
            "diversity": 6 / 11,
        }
    )
    short_list = np.array([[0, 1, 6, 24, *[-1] * 8]], dtype=np.int32)  # article 24 is not in the snapshot
    assert compute_beyond_accuracy_metrics(snapshot, ground_truth, short_list) == pytest.approx(
        {"coverage": 3 / 24, "novelty": np.log2(25) - 1 / 3, "serendipity": 1 / 12, "diversity": 2 / 3}
    )


def test_diversity_reranking_promotes_other_product_type_and_keeps_all_articles():
    scores = -np.arange(14.0)[None]
    product_types = np.array([[1] * 13 + [2]])
    assert rerank_for_diversity(scores, product_types, 0.01)[0].tolist() == list(range(14))
    assert rerank_for_diversity(scores, product_types, 10)[0].tolist() == [0, 13, *range(1, 13)]
