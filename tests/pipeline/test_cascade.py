"""The pre-ranker in a complete experiment: what the ranker receives, and the lists that result."""

from dataclasses import dataclass, replace

import numpy as np
import pytest
from helpers import get_directory_arguments, read_json, read_lists, run_cli, write_small_shop

import hmrec
from hmrec.candidates import Forecast, Popular, Repurchase
from hmrec.errors import UserError
from hmrec.insight import Recommender
from hmrec.pipeline import Experiment
from hmrec.pipeline.prediction import STORED_LIST_LENGTH, Predictor
from hmrec.pipeline.training import TrainingFolds
from hmrec.rankers import LightGBM, SortBy
from hmrec.workflows.job import Job

LIST_SIZE = 60
RERANK_SIZE = 15
EXPERIMENT = Experiment(
    [Repurchase(), Popular(), Forecast()], LightGBM(trees=20), list_size=LIST_SIZE, rerank_size=RERANK_SIZE
)


@pytest.fixture(scope="module")
def directories(tmp_path_factory):
    """The input and output directories of a run of `EXPERIMENT` named "cascade"."""
    root = tmp_path_factory.mktemp("cascade")
    hmrec.run(EXPERIMENT, write_small_shop(root / "input", end_day=56), root / "output", name="cascade")
    return root / "input", root / "output"


@dataclass(frozen=True)
class ListMean:
    """A custom feature that depends on all candidates of a query."""

    def fit(self, snapshot):
        return lambda histories, candidates: {"relative_index": candidates - candidates.mean(axis=1, keepdims=True)}


def test_ranker_trains_on_selected_candidates_that_retain_most_positives(directories):
    full_table, table = (
        TrainingFolds(Job(experiment, *directories).create_scored_fold()).all_lists
        for experiment in (replace(EXPERIMENT, rerank_size=None), EXPERIMENT)
    )
    assert (full_table.candidates.shape[1], table.candidates.shape[1]) == (LIST_SIZE, RERANK_SIZE)
    assert table.labels.any(axis=1).all()
    assert table.labels.sum() > 2 * RERANK_SIZE / LIST_SIZE * full_table.labels.sum()
    # The first query keeps a positive, so it is the first of both tables.
    assert table.histories.customers[0] == full_table.histories.customers[0]
    indices = [full_table.candidates[0].tolist().index(article) for article in table.candidates[0]]
    np.testing.assert_array_equal(table.features[:1], full_table.features[:1][:, :, indices])
    np.testing.assert_array_equal(table.labels[0], full_table.labels[0, indices])


def test_features_of_selected_candidates_equal_those_of_whole_list(directories):
    experiment = replace(EXPERIMENT, features=[ListMean(), *EXPERIMENT.features])
    fold = Job(experiment, *directories).create_scored_fold()
    histories = fold.snapshot.histories(fold.ground_truth.customers)
    _, featurize = fold.build_source_table(histories, fold.retrieval(histories))
    indices = np.random.default_rng(0).random((len(histories), LIST_SIZE)).argsort()[:, :RERANK_SIZE]
    actual, expected = featurize(indices), featurize(None).take_candidates(indices)
    assert actual.names == expected.names and "relative_index" in actual.names
    np.testing.assert_array_equal(actual.features, expected.features)


def test_stored_lists_continue_past_rerank_size(directories):
    fold = Job(EXPERIMENT, *directories).create_scored_fold()
    shard = Predictor(fold).predict_shard(fold.ground_truth.customers)
    assert all(len(set(articles[articles >= 0])) == STORED_LIST_LENGTH for articles in shard.articles)
    assert (np.diff(shard.scores) <= 0).all()


def test_saved_cascade_reproduces_submission_and_fills_filtered_lists(directories):
    input_directory, output_directory = directories
    recommender = Recommender("cascade", input_directory, output_directory)
    submission = read_lists(output_directory / "cascade/submission.csv")
    for customer_id in ("c1", "c2", "c155"):
        assert [item.article_id for item in recommender.recommend(customer_id)] == submission[customer_id]
    in_stock = [f"a{index}" for index in range(70, 90)]
    recommendations = recommender.recommend("c1", only=in_stock, count=20)
    assert sorted(item.article_id for item in recommendations) == in_stock


def test_ranker_scores_eligible_candidates_before_ineligible_ones(directories):
    predictor = Predictor(Job(EXPERIMENT, *directories).create_scored_fold())
    table = predictor.fold.build_table(predictor.fold.ground_truth.customers)
    is_eligible = np.broadcast_to(np.arange(LIST_SIZE) >= LIST_SIZE - RERANK_SIZE, table.candidates.shape)
    _, indices = predictor.model.pre_ranker.select_candidates(table, is_eligible)
    assert np.take_along_axis(is_eligible, indices, axis=1).all()


@pytest.mark.parametrize(
    "changes",
    [{"rerank_size": None}, {"rerank_size": LIST_SIZE}, {"ranker": SortBy(["popular"])}, {"max_periods": 1}],
    ids=["disabled", "whole_list", "untrained_ranker", "too_few_queries"],
)
def test_ranker_scores_all_candidates_without_pre_ranker(changes, directories):
    assert Predictor(Job(replace(EXPERIMENT, **changes), *directories).create_scored_fold()).model.pre_ranker is None


def test_later_input_gets_its_own_demand_offsets(directories, tmp_path):
    input_directory, output_directory = directories
    saved = read_json(output_directory / "cascade/submission_model/calibration.json")
    own_offsets, later_offsets = (
        Recommender("cascade", directory, output_directory)._model.cascade.offsets[saved["articles"]]
        for directory in (input_directory, write_small_shop(tmp_path / "later", end_day=63))
    )
    np.testing.assert_array_equal(own_offsets, np.float32(saved["offsets"]))
    assert np.abs(later_offsets - own_offsets).max() > 0.001


def test_seeds_average_distinct_models_and_predict_like_any_run(directories):
    single_result = hmrec.run(EXPERIMENT, *directories, name="single", validate_only=True)
    result = hmrec.run(replace(EXPERIMENT, seeds=3), *directories, name="averaged")
    boosters = [path.read_text() for path in sorted(result.folder.glob("validation_model/?_lightgbm/model.txt"))]
    assert len(set(boosters)) == 3
    assert boosters[0] == (single_result.folder / "validation_model/model.txt").read_text()

    fold = Job(replace(EXPERIMENT, seeds=3), *directories).create_scored_fold()
    model = Predictor(fold).model.ranker
    table = fold.build_table(fold.ground_truth.customers[:20])
    expected = sum(weight * member(table) for weight, member in zip(model.weights, model.members, strict=True))
    np.testing.assert_allclose(model(table), expected, atol=1e-5)
    np.testing.assert_allclose(model.weights, 1 / 3, rtol=0.2)

    customer_id, expected_articles = next(iter(read_lists(result.folder / "submission.csv").items()))
    picks = Recommender("averaged", *directories).recommend(customer_id)
    assert [pick.article_id for pick in picks] == expected_articles


def test_seeds_need_trained_ranker(directories):
    with pytest.raises(UserError, match="seeds=2 needs a trained ranker"):
        run_cli("run", "001", "--seeds=2", *get_directory_arguments(*directories))
