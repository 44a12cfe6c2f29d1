from helpers import create_dataset

import hmrec
from hmrec.candidates import Popular, Repurchase
from hmrec.pipeline import Experiment
from hmrec.rankers import SortBy


def test_purchase_and_recall_metrics_match_reference_values(tmp_path):
    history_purchases = [(0, "ann", "red"), (0, "bob", "blue"), (0, "cy", "rare")]
    history_purchases += [(13, f"c{customer}", f"a{article}") for article in range(12) for customer in range(2)]
    validation_purchases = [(20, "ann", article) for article in ("red", "blue", "a0", "rare", "novel")]
    validation_purchases += [(20, f"d{customer}", "a0") for customer in range(5)]
    articles = {"article_id": ["red", "blue", "rare"], "product_code": [1, 1, 2]}
    create_dataset(tmp_path / "input", history_purchases + validation_purchases, articles=articles)
    experiment = Experiment([Repurchase(quota=6), Popular(quota=6, days=7)], SortBy(("repurchase", "popular")), [], 12)

    metrics = hmrec.run(experiment, tmp_path / "input", tmp_path, validate_only=True).figures

    purchase_metrics = metrics["purchases"]
    assert purchase_metrics["kind"] == {
        "a repeat": {"share": 0.1, "retrieved": 1, "top12": 1},
        "another colour": {"share": 0.1, "retrieved": 0, "top12": 0},
        "new to the buyer": {"share": 0.7, "retrieved": 6 / 7, "top12": 6 / 7},
        "never sold": {"share": 0.1, "retrieved": 0, "top12": 0},
    }
    assert {label: category["share"] for label, category in purchase_metrics["article_age"].items()} == {
        "1-7 days": 0.6,
        "8-28 days": 0.3,
        "never sold": 0.1,
    }
    assert purchase_metrics["popularity"]["top 10"]["share"] == 0.6
    assert metrics["recall"]["only_by_source"] == {"repurchase": 1, "popular": 6}
