"""Custom attributes from shop.toml reach the features, the models and the report."""

from pathlib import Path

import numpy as np
import pytest
from helpers import QUICK_SETTINGS, create_dataset, get_directory_arguments, read_json, run_cli

import hmrec
from hmrec.candidates import Item2Vec, Popular
from hmrec.pipeline import Experiment
from hmrec.rankers import Blend, LightGBM, Transformer

BRAND_COUNT = 8
ARTICLE_LIFETIME_DAYS = 10
ATTRIBUTES_CONFIG = '[articles]\nattributes = ["Brand"]\n[customers]\nattributes = ["Town"]'


def write_brand_loyalty_input(directory):
    """Write an input in which each customer buys only one brand, which their town determines.

    New articles and customers appear every day, so the ids alone are weak predictors.
    """
    rng = np.random.default_rng(0)
    purchases = []
    for day in range(42):
        for customer in rng.integers(600 + 40 * day, size=120):
            article = BRAND_COUNT * (day + rng.integers(ARTICLE_LIFETIME_DAYS)) + customer % BRAND_COUNT
            purchases.append((day, f"c{customer}", f"a{article}"))
    article_indices = range(416)
    customer_indices = range(2280)
    articles = {
        "article_id": [f"a{index}" for index in article_indices],
        "Brand": [f"Label {index % BRAND_COUNT}" for index in article_indices],
    }
    customers = {
        "customer_id": [f"c{index}" for index in customer_indices],
        "Town": [f"T{index % BRAND_COUNT}" for index in customer_indices],
    }
    create_dataset(directory, purchases, articles=articles, customers=customers)


@pytest.mark.slow
def test_predictive_custom_attributes_increase_score(tmp_path):
    input_directory = tmp_path / "shop"
    write_brand_loyalty_input(input_directory)
    experiment = Experiment(
        [Popular(days=2), Item2Vec()],
        Blend([Transformer(**QUICK_SETTINGS), LightGBM(trees=40)]),
        horizon=2,
    )

    def run_with_config(name, config):
        (input_directory / "shop.toml").write_text(config)
        overrides = {"max_periods": 5}
        result = hmrec.run(experiment, input_directory, tmp_path, name=name, validate_only=True, overrides=overrides)
        return result.figures

    baseline_metrics = run_with_config("baseline", "")
    attribute_metrics = run_with_config("attributes", ATTRIBUTES_CONFIG)
    assert attribute_metrics["map12"] > 1.15 * baseline_metrics["map12"]

    model_directory = tmp_path / "attributes/validation_model"
    transformer_inputs = read_json(model_directory / "1_transformer/inputs.json")
    lightgbm_metadata = read_json(model_directory / "2_lightgbm/training.json")
    assert {"brand_share", "brand_days_since", "town_sales_7d", "customer_town"} < set(lightgbm_metadata["features"])
    assert "brand" in transformer_inputs["embedded"]
    assert "brand" in lightgbm_metadata["categories"]

    report_path = Path(run_cli("report", "attributes", *get_directory_arguments(input_directory, tmp_path)).strip())
    report_html = report_path.read_text()
    assert "Label 3" in report_html
    assert "<th>t3</th>" in report_html
