import numpy as np
import pytest
from helpers import create_dataset, read_json

import hmrec
from hmrec.probability.calibration import summarize_calibration
from hmrec.probability.model import ProbabilityModel

CUSTOMER_COUNT = 1200


def create_purchases(week_count, seed=0):
    """Each week, an even customer buys with probability 0.6, and an odd one with 0.1.

    A buyer takes their favourite of 40 articles with probability 0.5, and otherwise any.
    """
    rng = np.random.default_rng(seed)
    return [
        (week * 7 + int(rng.integers(7)), f"c{n}", f"a{n // 2 % 40 if rng.random() < 0.5 else rng.integers(40)}")
        for week in range(week_count)
        for n in range(CUSTOMER_COUNT)
        if rng.random() < (0.1 if n % 2 else 0.6)
    ]


def predict_all(dataset, cutoff, customer_ids):
    """Return the probabilities [customers, 40], with the articles in the order of their numbers."""
    customers = np.array([dataset.get_customer_index(customer_id) for customer_id in customer_ids])
    articles = [dataset.article_ids.index_of(f"a{n}") for n in range(40)]
    return ProbabilityModel(dataset, cutoff, 7).predict(customers, np.tile(articles, (len(customers), 1)))


def test_probabilities_approach_the_generating_ones(tmp_path):
    dataset = create_dataset(tmp_path / "input", create_purchases(20))
    numbers = np.array(sorted(int(customer_id[1:]) for customer_id in dataset.customer_ids))
    probabilities = predict_all(dataset, dataset.day_count, [f"c{n}" for n in numbers])
    is_odd = numbers % 2 == 1
    assert probabilities[~is_odd].sum(axis=1).mean() == pytest.approx(0.6, abs=0.06)
    assert probabilities[is_odd].sum(axis=1).mean() == pytest.approx(0.1, abs=0.04)
    favourite_probabilities = probabilities[np.arange(len(numbers)), numbers // 2 % 40]
    assert favourite_probabilities[~is_odd].mean() == pytest.approx(0.6 * (0.5 + 0.5 / 40), abs=0.07)


def test_probabilities_ignore_the_days_from_the_cutoff(tmp_path, monkeypatch):
    monkeypatch.setattr("hmrec.probability.features._MIN_SOURCE_TRANSACTIONS", 0)
    earlier = create_purchases(3)
    customer_ids = sorted({customer_id for _, customer_id, _ in earlier})
    later = [(21 + day, f"new{customer}", article) for day, customer, article in create_purchases(1, seed=1)]
    expected, actual = (
        predict_all(create_dataset(tmp_path / name, rows), 21, customer_ids)
        for name, rows in (("earlier", earlier), ("later", [*earlier, *later, (22, "c0", "unsold")]))
    )
    np.testing.assert_array_equal(actual, expected)


def test_only_a_sample_submission_announces_new_buyers(tmp_path):
    rows = create_purchases(4)
    known_ids = {customer_id for _, customer_id, _ in rows}
    new_buyer_count = len(known_ids - {customer_id for day, customer_id, _ in rows if day < 21})
    table = {"customer_id": [*sorted(known_ids), *(f"new{n}" for n in range(2 * new_buyer_count))]}
    announced, registered = (
        predict_all(create_dataset(tmp_path / name, rows, **{name: table}), 28, ["new0"]).sum()
        for name in ("sample_submission", "customers")
    )
    assert announced == pytest.approx(0.5, abs=0.1) and registered < 0.7 * announced


def test_input_without_a_training_period_has_probabilities(tmp_path):
    dataset = create_dataset(tmp_path / "input", create_purchases(1))
    probabilities = predict_all(dataset, dataset.day_count, dataset.customer_ids[:3])
    assert ((probabilities > 0) & (probabilities < 1)).all()


def test_run_reports_the_calibration_of_its_top_12(tmp_path):
    rows = create_purchases(10)
    create_dataset(tmp_path / "input", rows)
    result = hmrec.run("001", tmp_path / "input", tmp_path / "output", validate_only=True)
    calibration = read_json(result.folder / "metrics.json")["probability"]
    assert calibration["expected_hits"] == pytest.approx(calibration["actual_hits"], rel=0.15)
    customer_count = len({customer_id for day, customer_id, _ in rows if day < 63})
    assert sum(entry["count"] for entry in calibration["bins"]) == 12 * customer_count


def test_bins_are_weighted_and_ascending():
    summary = summarize_calibration(np.array([0.5, 0.125, 0.125]), np.array([True, True, False]), np.array([1.0, 1, 3]))
    assert summary == {
        "expected_hits": 1.0,
        "actual_hits": 2,
        "bins": [{"count": 4, "predicted": 0.125, "actual": 0.25}, {"count": 1, "predicted": 0.5, "actual": 1.0}],
    }
