"""Custom code runs in every run, and the stages after it are cached by its output."""

from dataclasses import dataclass, replace

import numpy as np
import pytest
from helpers import read_json, read_lists, run_cli, write_small_shop

import hmrec
from hmrec.candidates import Popular, Repurchase, same_for_all
from hmrec.errors import UserError
from hmrec.features import Habits, History
from hmrec.insight import Recommender
from hmrec.pipeline import Experiment
from hmrec.pipeline.overrides import apply_overrides
from hmrec.rankers import LightGBM

SOURCES = [Repurchase(), Popular()]


def count_cache_entries(output_directory):
    """Return the number of cached tables and the number of cached models."""
    return [len(list(output_directory.glob(f"cache/{stage}/*/"))) for stage in ("tables", "models")]


@pytest.mark.parametrize("interface", ["frame", "arrays"])
def test_custom_feature_always_runs_and_refits_ranker_only_on_changed_output(interface, small_input, tmp_path):
    window_days = 7
    fitted_cutoffs = []

    def count_sales(snapshot):
        fitted_cutoffs.append(snapshot.cutoff)
        return snapshot.frames.recent(window_days).group_by("article_id").len()

    class CountSales:
        def fit(self, snapshot):
            fitted_cutoffs.append(snapshot.cutoff)
            sales = snapshot.sales(window_days)
            return lambda histories, candidates: {"len": sales[candidates]}

    feature = count_sales if interface == "frame" else CountSales()
    ranker = LightGBM(trees=5, feature_fraction=1)
    experiment = Experiment(SOURCES, ranker, [feature, History()], list_size=20, max_periods=2)

    def run_validation(output_directory, overrides=None):
        """Return the bytes of the predictions and of the model."""
        fitted_cutoffs.clear()
        result = hmrec.run(experiment, small_input, output_directory, validate_only=True, overrides=overrides or {})
        assert sorted(fitted_cutoffs) == [21, 28, 35]
        return [(result.folder / name).read_bytes() for name in ("validation.parquet", "validation_model/model.txt")]

    original_files = run_validation(tmp_path)
    assert count_cache_entries(tmp_path) == [2, 1]
    assert run_validation(tmp_path) == original_files
    assert count_cache_entries(tmp_path) == [2, 1]
    run_validation(tmp_path, {"lightgbm.leaves": 5})
    assert count_cache_entries(tmp_path) == [2, 2]

    window_days = 1
    changed_files = run_validation(tmp_path)
    assert count_cache_entries(tmp_path) == [2, 3]  # the built-in columns are reused
    assert changed_files != original_files
    assert changed_files == run_validation(tmp_path / "cold")


def test_appended_days_reuse_cached_tables_and_models(tmp_path):
    def count_units(snapshot):
        return snapshot.frames.log.group_by("customer_id", "article_id").len()

    def rank_recent(snapshot):
        return snapshot.frames.recent(2).group_by("article_id").len()

    experiment = Experiment([*SOURCES, rank_recent], LightGBM(trees=5), [count_units], list_size=20, max_periods=2)
    hmrec.run(experiment, write_small_shop(tmp_path / "earlier", 0, 35), tmp_path)
    initial_counts = count_cache_entries(tmp_path)
    hmrec.run(experiment, write_small_shop(tmp_path / "later", 0, 42), tmp_path)
    assert np.subtract(count_cache_entries(tmp_path), initial_counts).tolist() == [1, 1]


def test_columns_are_matched_by_name_in_training_and_prediction(small_input, tmp_path):
    def build_constants(snapshot):
        """Return two constant columns, whose order alternates between periods."""
        names = ["first", "second"] if snapshot.cutoff % 14 else ["second", "first"]
        return snapshot.frames.articles.with_columns(first=1.0, second=2.0).select("article_id", *names)

    observed_values = []

    class PositionalRanker:
        def fit(self, training, model_directory):
            names = training.all_lists.names
            for table in (training.all_lists, training.lists, training.held_out):
                assert table.names == names
                assert (table.column("first") == 1).all()
            (model_directory / "index.txt").write_text(str(names.index("first")))

        def load(self, model_directory, articles):
            column_index = int((model_directory / "index.txt").read_text())

            def score_table(table):
                observed_values.extend(np.unique(table.features[:][:, column_index]))
                return table.column("popular_score")

            return score_table

    hmrec.run(Experiment(SOURCES, PositionalRanker(), [build_constants, Habits()], list_size=20), small_input, tmp_path)
    assert observed_values == [1, 1, 1]  # the buyers, the other customers, and the submission


def test_saved_entries_are_loaded_by_settings_regardless_of_call_order(small_input, tmp_path):
    entry_count = 300

    @dataclass
    class Noise:
        quota: int = 10

        def fit(self, snapshot):
            def save_noise(directory):
                np.save(directory / "noise.npy", np.random.default_rng().random(len(snapshot.articles)))

            call_order = np.random.default_rng().permutation(entry_count).tolist()
            arrays = {
                index: np.load(snapshot.cached("a/stage", index, save_noise) / "noise.npy") for index in call_order
            }
            return same_for_all(sum((index + 1) * arrays[index] for index in range(entry_count)))

    experiment = replace(hmrec.load_experiment("001", {"sort_by.sources": "noise"}), candidates=[Noise()])
    result = hmrec.run(experiment, small_input, tmp_path, name="noise")
    run_cli("clean", "--output", tmp_path)
    recommendations = Recommender("noise", small_input, tmp_path, experiment).recommend("c1")
    assert [item.article_id for item in recommendations] == read_lists(result.folder / "submission.csv")["c1"]
    with pytest.raises(UserError, match=r"Noise\(quota=10\), but the experiment has 5"):
        Recommender("noise", small_input, tmp_path, replace(experiment, candidates=[Noise(5)]))


def test_changed_custom_output_removes_stale_result_files(small_input, tmp_path):
    window_days = 7

    class Recent:
        quota = 10

        def fit(self, snapshot):
            scorer = same_for_all(snapshot.sales(window_days))
            return lambda histories: scorer(histories)  # the wrapper hides the scorer's digest

    experiment = replace(hmrec.load_experiment("001", {"sort_by.sources": "recent"}), candidates=[Recent()])
    result_directory = hmrec.run(experiment, small_input, tmp_path, name="custom").folder
    hmrec.backtest(experiment, small_input, tmp_path, name="custom", weeks=1)
    hmrec.run(experiment, small_input, tmp_path, name="custom", validate_only=True)
    assert (result_directory / "submission.csv").exists()
    assert (result_directory / "backtest.json").exists()

    window_days = 1
    hmrec.run(experiment, small_input, tmp_path, name="custom", validate_only=True)
    assert not (result_directory / "submission.csv").exists()
    assert not (result_directory / "backtest.json").exists()
    assert "submission" not in read_json(result_directory / "metrics.json")


def test_overrides_preserve_sequence_field_of_custom_component():
    @dataclass(frozen=True)
    class Fallback:
        sources: tuple
        quota: int = 10

        def fit(self, snapshot):
            raise NotImplementedError

    experiment = Experiment([Fallback((None, Popular(days=7)))], LightGBM())
    assert apply_overrides(experiment, ["popular.days=3"]).candidates[0].sources == (None, Popular(days=3))
