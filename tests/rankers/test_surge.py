"""The setting `follow_surges`, and its dependency on the source `Forecast`."""

from dataclasses import dataclass

import numpy as np
import pytest
from helpers import QUICK_SETTINGS, create_dataset, read_lists

import hmrec
from hmrec.candidates import Forecast, Popular, Repurchase
from hmrec.pipeline import Experiment
from hmrec.rankers import LightGBM, Transformer

SOURCES = [Repurchase(), Popular(), Forecast()]


@pytest.fixture(scope="module")
def surge_input_directory(tmp_path_factory):
    """Half of the regular purchases repeat one of four articles. From day 42, another article's sales grow 30-fold."""
    rng = np.random.default_rng(0)
    input_directory = tmp_path_factory.mktemp("surge") / "input"
    customer_count, article_count = 1500, 200
    preferred_articles = rng.integers(article_count, size=(customer_count, 4))
    popularity = 1 / np.arange(5, 5 + article_count)
    popularity /= popularity.sum()
    purchases = []
    for day in range(56):
        for customer in rng.integers(customer_count, size=60):
            purchases.append((day, f"c{customer}", f"a{rng.choice(preferred_articles[customer])}"))
        for customer in rng.integers(customer_count, size=60):
            purchases.append((day, f"c{customer}", f"a{rng.choice(article_count, p=popularity)}"))
        surge_count = round(3 * 30 ** np.clip((day - 41) / 7, 0, 1))
        purchases += [(day, f"c{customer}", "surge") for customer in rng.integers(customer_count, size=surge_count)]
    create_dataset(input_directory, purchases)
    return input_directory


@dataclass(frozen=True)
class RepurchaseRanker:
    """Ignores the articles' sales, so only the calibration can follow them."""

    follow_surges: bool

    def fit(self, training, model_directory):
        pass

    def load(self, model_directory, articles):
        return lambda table: np.log(table.column("repurchase_score") + 0.2)


def test_follow_surges_improves_map_of_ranker_that_misses_surge(surge_input_directory, tmp_path):
    def compute_map12(follow_surges):
        experiment = Experiment(SOURCES, RepurchaseRanker(follow_surges), features=[], list_size=30, max_periods=3)
        return hmrec.backtest(experiment, input_dir=surge_input_directory, output=tmp_path, weeks=1).map12

    assert compute_map12(follow_surges=True) > 1.05 * compute_map12(follow_surges=False)


@pytest.mark.parametrize("ranker", [LightGBM(trees=50), Transformer(**QUICK_SETTINGS)])
def test_surge_beyond_training_range_leads_most_lists(ranker, surge_input_directory, tmp_path):
    experiment = Experiment(SOURCES, ranker, list_size=30, max_periods=3)
    result = hmrec.run(experiment, surge_input_directory, tmp_path, validate_only=True)
    assert np.mean([articles[0] == "surge" for articles in read_lists(result.folder / "validation.csv").values()]) > 0.9


@pytest.mark.parametrize(
    ("follow_surges", "overrides", "expected_count"),
    [(True, {}, 0), (True, {"without": "forecast"}, 1), (False, {"without": "forecast"}, 0)],
)
def test_fit_logs_once_if_follow_surges_lacks_forecast(follow_surges, overrides, expected_count, small_input, tmp_path):
    experiment = Experiment(SOURCES, LightGBM(trees=1, follow_surges=follow_surges), list_size=20, max_periods=2)
    result = hmrec.run(experiment, small_input, tmp_path / "output", overrides=overrides, validate_only=True)
    message = "follow_surges has no effect: the experiment has no candidate source 'forecast'"
    assert (result.folder / "run.log").read_text().count(message) == expected_count
