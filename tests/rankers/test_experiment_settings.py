"""The non-default losses, objectives and reranking, each in a complete experiment."""

import pytest
from helpers import QUICK_SETTINGS, read_json, read_lists

import hmrec
from hmrec.candidates import Popular, Repurchase
from hmrec.pipeline import Experiment
from hmrec.rankers import LightGBM, SortBy, Transformer

CANDIDATE_COUNT = 30


@pytest.fixture
def run_experiment(small_input, tmp_path):
    """A function that validates a ranker on `small_input`, and returns the result."""

    def run_with_ranker(name, ranker, **settings):
        experiment = Experiment([Repurchase(), Popular()], ranker, list_size=CANDIDATE_COUNT, **settings)
        return hmrec.run(experiment, small_input, tmp_path / "output", name=name, validate_only=True)

    return run_with_ranker


def read_top_articles(result):
    return {customer: articles[0] for customer, articles in read_lists(result.folder / "validation.csv").items()}


# Untrained scores are nearly equal, so each loss starts in its own range. The softmax loss would start at about 3.
@pytest.mark.parametrize(
    ("loss", "min_initial_loss", "max_initial_loss"), [("approx_ndcg", 0.3, 1), ("rank_difference", 7, CANDIDATE_COUNT)]
)
@pytest.mark.slow
def test_transformer_minimizes_selected_loss(loss, min_initial_loss, max_initial_loss, run_experiment):
    ranker = Transformer(**QUICK_SETTINGS, cross_layers=0, loss=loss)
    result = run_experiment(loss, ranker)
    loss_curve = read_json(result.folder / "validation_model/training.json")["loss"]
    assert min_initial_loss < loss_curve[0] < max_initial_loss
    assert loss_curve[-1] < 0.9 * loss_curve[0]
    assert result.map12 > run_experiment("baseline", SortBy(["popular"])).map12


def test_lightgbm_binary_objective_outperforms_popularity(run_experiment):
    result = run_experiment("binary", LightGBM(trees=20, objective="binary"))
    assert "\nobjective=binary" in (result.folder / "validation_model/model.txt").read_text()
    assert result.map12 > run_experiment("baseline", SortBy(["popular"])).map12


def test_diversity_increases_product_type_diversity_and_keeps_top_article(run_experiment):
    ranker = SortBy(["repurchase", "popular"])
    baseline = run_experiment("baseline", ranker)
    reranked = run_experiment("reranked", ranker, diversity=2)
    assert reranked.figures["diversity"] > baseline.figures["diversity"]
    assert read_top_articles(reranked) == read_top_articles(baseline)
