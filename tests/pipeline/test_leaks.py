"""Changing, adding or deleting purchases or events at or after a cutoff must not change any output for that cutoff."""

import pickle
import shutil
from dataclasses import replace

import keras
import numpy as np
import polars as pl
import pytest
from helpers import (
    TABLE_FILES,
    TRANSACTIONS_FILE,
    copy_without_last_days,
    edit_table,
    open_test_dataset,
    read_text_table,
)

from hmrec import load_experiment
from hmrec.candidates import Item2Vec, Looks, Popular, RareArticles, RecentEvents, Repurchase
from hmrec.data.id_matching import find_indices
from hmrec.data.snapshot import take_snapshot
from hmrec.pipeline import Experiment
from hmrec.pipeline.fold import Fold
from hmrec.pipeline.prediction import Predictor
from hmrec.rankers import Estimator, LightGBM, SortBy
from hmrec.synthetic import generate_shop
from hmrec.workflows.job import Job

CUTOFF = 28
CUSTOMER_STRIDE = 9
QUICK_UNIFIED = {
    "unified.width": 16,
    "unified.max_history": 8,
    "unified.list_layers": 0,
    "unified.residual_blocks": 0,
    "max_periods": 2,
}


def perturb_future(input_directory):
    """Delete half of the transactions from `CUTOFF` on, change the other half, and add some with new ids."""
    transactions = read_text_table(input_directory / TRANSACTIONS_FILE)
    is_before_cutoff = pl.col("t_dat") < transactions["t_dat"].unique().sort()[CUTOFF]
    future_rows = transactions.filter(~is_before_cutoff).sample(fraction=0.5, seed=0)
    changed_rows = future_rows.with_columns(
        pl.col("article_id").shuffle(0), price=pl.lit("9.5"), sales_channel_id=pl.lit("0")
    )
    # These ids sort before all others, so they would shift a vocabulary that was built from all transactions.
    added_rows = future_rows.with_columns(customer_id=pl.lit("0"), article_id=pl.lit("0000000001"))
    all_rows = pl.concat([added_rows, changed_rows, transactions.filter(is_before_cutoff)])
    all_rows.write_csv(input_directory / TRANSACTIONS_FILE)


def read_model_weights(model_directory):
    """Return the text of the LightGBM models in `model_directory` by path, and the bytes of the networks' weights."""
    tree_models = {path.relative_to(model_directory): path.read_text() for path in model_directory.rglob("*.txt")}
    networks = [keras.saving.load_model(path, compile=False) for path in sorted(model_directory.rglob("*.keras"))]
    return tree_models, [weight.tobytes() for network in networks for weight in network.get_weights()]


def sample_customers(original_dataset, perturbed_dataset):
    """Return the indices in each dataset of the same customers, some with and some without a history."""
    customer_ids = original_dataset.customer_ids.sort()[::CUSTOMER_STRIDE]
    return [find_indices(customer_ids, dataset.customer_ids) for dataset in (original_dataset, perturbed_dataset)]


def summarize_frames(snapshot):
    """Return a feature frame that any leaked transaction, article or customer would change."""
    frames = snapshot.frames
    totals = frames.log.group_by("customer_id").agg(spend=pl.sum("price"), last_day=pl.max("t_dat").cast(int))
    return totals.with_columns(entity_count=len(frames.customers) + len(frames.articles))


def score_by_row_index(snapshot):
    """Return a source frame that depends on the order of the articles, including the unsold ones."""
    return snapshot.frames.articles.select("article_id", score=pl.int_range(pl.len()))


def create_frame_experiment():
    experiment = load_experiment("004", {"without": "item2vec", "lightgbm.trees": 30})
    return replace(
        experiment,
        candidates=[*experiment.candidates, score_by_row_index],
        features=[*experiment.features, summarize_frames],
    )


def assert_same_predictions(original, perturbed):
    """Assert that two predictors with different labels give the same table, scores and article ids."""
    assert original.fold.ground_truth.pairs.tolist() != perturbed.fold.ground_truth.pairs.tolist()
    original_customers, perturbed_customers = sample_customers(original.fold.dataset, perturbed.fold.dataset)

    expected_table = original.fold.build_table(original_customers)
    actual_table = perturbed.fold.build_table(perturbed_customers)
    assert actual_table.names == expected_table.names
    assert (actual_table.candidates == expected_table.candidates).all()
    assert actual_table.features.tobytes() == expected_table.features.tobytes()

    expected_scores = original.predict_shard(original_customers).scores
    assert (perturbed.predict_shard(perturbed_customers).scores == expected_scores).all()
    expected_ids = original.fold.dataset.article_ids.gather(original.predict_articles(original_customers).ravel())
    actual_ids = perturbed.fold.dataset.article_ids.gather(perturbed.predict_articles(perturbed_customers).ravel())
    assert actual_ids.equals(expected_ids)


# Together with the next three tests, these experiments cover every source, feature and ranker.
@pytest.mark.parametrize(
    "experiment",
    ["001", "005", load_experiment("007", QUICK_UNIFIED), create_frame_experiment()],
    ids=["001", "005", "007", "frames"],
)
def test_models_and_predictions_ignore_future_transactions(experiment, input_directory, results, input_copy, tmp_path):
    perturb_future(input_copy)
    original = Predictor(Job(experiment, input_directory, results).create_fold(CUTOFF))
    perturbed = Predictor(Job(experiment, input_copy, tmp_path).create_fold(CUTOFF))
    assert_same_predictions(original, perturbed)
    assert read_model_weights(perturbed.model_directory) == read_model_weights(original.model_directory)


def test_estimator_ignores_future_transactions(small_input, tmp_path):
    class RecordingEstimator:
        """A linear model that keeps its training data."""

        def fit(self, rows, labels):
            self.training_data = rows.tobytes(), labels.tobytes()
            self.coefficients = np.nan_to_num(rows[labels == 1]).mean(axis=0) - np.nan_to_num(rows).mean(axis=0)

        def predict(self, rows):
            return (np.nan_to_num(rows) * self.coefficients).sum(axis=1)

    def create_predictors(cutoff):
        return [Predictor(job.create_fold(cutoff)) for job in jobs]

    def read_training_data(predictor):
        return pickle.loads((predictor.model_directory / "estimator.pickle").read_bytes()).training_data

    perturbed_input = shutil.copytree(small_input, tmp_path / "perturbed")
    perturb_future(perturbed_input)
    experiment = Experiment([Repurchase(), Popular()], Estimator(RecordingEstimator()), list_size=40, max_periods=2)
    jobs = Job(experiment, small_input, tmp_path / "first"), Job(experiment, perturbed_input, tmp_path / "second")

    original, perturbed = create_predictors(CUTOFF)
    assert read_training_data(perturbed) == read_training_data(original)
    assert_same_predictions(original, perturbed)

    # Positive control: one day later, the training labels include a perturbed day, and the comparison must detect it.
    original, perturbed = create_predictors(CUTOFF + 1)
    assert read_training_data(perturbed) != read_training_data(original)


@pytest.mark.parametrize("has_tables", [True, False])
def test_events_from_cutoff_on_change_nothing_before_it(has_tables, tmp_path):
    original_input, perturbed_input = tmp_path / "original", tmp_path / "perturbed"
    generate_shop(original_input, scale=0.002, seed=1, days=35, events=True)
    if not has_tables:  # then the ids that have only events are unlisted
        for name in TABLE_FILES[1:]:
            (original_input / name).unlink()
    shutil.copytree(original_input, perturbed_input)
    perturb_future(perturbed_input)
    # A new type, whose name sorts before all others.
    is_added_view = (pl.col("customer_id") == "0") & (pl.col("event") == "view")
    new_types = pl.when(is_added_view).then(pl.lit("alert")).otherwise("event")
    edit_table(perturbed_input / TRANSACTIONS_FILE, lambda rows: rows.with_columns(event=new_types))
    experiment = Experiment([RecentEvents(), Popular()], LightGBM(trees=10), list_size=30, max_periods=2)
    original, perturbed = (
        Predictor(Job(experiment, directory, tmp_path / f"{directory.name}-output").create_fold(CUTOFF))
        for directory in (original_input, perturbed_input)
    )
    expected, actual = original.fold.snapshot, perturbed.fold.snapshot
    assert actual.key == expected.key
    assert actual.frames.events.equals(expected.frames.events)
    np.testing.assert_equal(vars(actual.recent_events(CUTOFF)), vars(expected.recent_events(CUTOFF)))
    customers = np.arange(0, original.fold.dataset.customers.get_visible_count(CUTOFF), CUSTOMER_STRIDE)
    expected_table, actual_table = original.fold.build_table(customers), perturbed.fold.build_table(customers)
    assert {"recent_events_score", "event_return_pair_long"} < set(expected_table.names)
    assert actual_table.features.tobytes() == expected_table.features.tobytes()
    assert (perturbed.predict_articles(customers) == original.predict_articles(customers)).all()
    assert read_model_weights(perturbed.model_directory) == read_model_weights(original.model_directory)

    # Positive control: the key covers the events before the cutoff.
    edit_table(
        perturbed_input / TRANSACTIONS_FILE, lambda rows: rows.with_columns(pl.col("event").replace("cart", "view"))
    )
    assert open_test_dataset(perturbed_input).get_cutoff_key(CUTOFF) != original.fold.input_dataset.get_cutoff_key(
        CUTOFF
    )


def test_content_sources_ignore_future_transactions(few_images_directory, tiny_resnet, tmp_path):
    def retrieve_candidates(dataset, customers):
        fold = Fold(dataset, experiment, CUTOFF)
        return fold.retrieval(fold.snapshot.histories(customers))

    perturbed_input = shutil.copytree(few_images_directory, tmp_path / "input")
    perturb_future(perturbed_input)
    item2vec = Item2Vec(photos=str(tiny_resnet))
    experiment = Experiment([item2vec, RareArticles(item2vec), Looks(photos=str(tiny_resnet))], SortBy(("looks",)))
    datasets = open_test_dataset(few_images_directory), open_test_dataset(perturbed_input)
    expected, actual = map(retrieve_candidates, datasets, sample_customers(*datasets))
    assert all((proposals >= 0).any() for proposals in expected.proposals.values())
    np.testing.assert_equal(
        (actual.proposals, actual.compute_columns()), (expected.proposals, expected.compute_columns())
    )


def test_cutoff_key_depends_only_on_visible_data(dataset, input_directory, input_copy, tmp_path):
    truncated_dataset = open_test_dataset(copy_without_last_days(input_directory, tmp_path / "truncated", days=7))
    assert truncated_dataset.get_cutoff_key(CUTOFF) == dataset.get_cutoff_key(CUTOFF)
    assert dataset.get_cutoff_key(CUTOFF) != dataset.get_cutoff_key(CUTOFF + 1)

    first_transaction = read_text_table(input_copy / TRANSACTIONS_FILE).row(0, named=True)
    for file_name, id_column, attribute in (
        ("articles.csv", "article_id", "section_no"),
        ("customers.csv", "customer_id", "age"),
    ):
        table = read_text_table(input_copy / file_name)
        row_index = table[id_column].index_of(first_transaction[id_column])
        table.with_columns(table[attribute].scatter(row_index, "111")).write_csv(input_copy / file_name)
        assert open_test_dataset(input_copy).get_cutoff_key(CUTOFF) != dataset.get_cutoff_key(CUTOFF)
        shutil.copy(input_directory / file_name, input_copy / file_name)


def test_negative_day_offsets_do_not_pass_cutoff(dataset):
    snapshot = take_snapshot(dataset, CUTOFF)
    assert snapshot.earlier(-5).log.day.max() == CUTOFF - 1
    assert snapshot.recent(9, ago=-5).day.max() == CUTOFF - 1
