import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hmrec.evaluation.metrics import GroundTruth
from hmrec.evaluation.validation_metrics import compute_score_metrics

ARTICLE_LISTS = st.lists(st.integers(0, 20), min_size=1, max_size=20)


def compute_customer_average_precision(relevant, predicted):
    """Return the AP@12 of one customer who bought the articles `relevant`."""
    ground_truth = GroundTruth.from_transactions(np.zeros(len(relevant), dtype=np.int32), np.array(relevant))
    return ground_truth.compute_average_precision(np.array([[*predicted, *[-1] * 12]]))[0]


def compute_reference_average_precision(relevant, predicted):
    """Return AP@12 by its definition."""
    hit_ranks = [
        rank for rank, article in enumerate(predicted[:12]) if article in relevant and article not in predicted[:rank]
    ]
    precisions = [hit_count / (rank + 1) for hit_count, rank in enumerate(hit_ranks, start=1)]
    return sum(precisions) / min(len(set(relevant)), 12)


@pytest.mark.parametrize(
    ("relevant", "predicted", "expected"),
    [
        ([7, 7, 7], [7], 1),
        ([7, 8], [7, 7, 7, 7, 7], 1 / 2),
        ([7, 8], [7, 7, 8], (1 + 2 / 3) / 2),
        (range(20), range(12), 1),
        ([12], range(13), 0),
        ([1, 3, 9], [0, 1, 2, 3], (1 / 2 + 2 / 4) / 3),
        ([5], [], 0),
    ],
)
def test_average_precision_matches_reference_values(relevant, predicted, expected):
    assert compute_customer_average_precision(relevant, predicted) == pytest.approx(expected)


def test_map12_counting_repeats_includes_repeats_in_denominator():
    ground_truth = GroundTruth.from_transactions(np.zeros(3, dtype=np.int32), np.array([7, 7, 7]))
    assert compute_score_metrics(ground_truth, np.array([[7]]))["map12_counting_repeats"] == pytest.approx(1 / 3)


@given(st.lists(st.tuples(ARTICLE_LISTS, ARTICLE_LISTS), min_size=1, max_size=6))
def test_average_precision_matches_reference_implementation(queries):
    expected = [compute_reference_average_precision(relevant, predicted) for relevant, predicted in queries]
    pairs = np.array([(customer, article) for customer, (relevant, _) in enumerate(queries) for article in relevant])
    recommendations = np.array([(predicted + [-1] * 20)[:20] for _, predicted in queries])
    assert GroundTruth.from_transactions(*pairs.T).compute_average_precision(recommendations) == pytest.approx(expected)
