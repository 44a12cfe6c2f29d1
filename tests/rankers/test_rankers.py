"""The contract of all rankers, and the edge cases of each, on synthetic feature tables."""

import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

import keras
import numpy as np
import pytest
from helpers import create_histories
from lightgbm import LGBMRanker
from sklearn.ensemble import HistGradientBoostingClassifier

from hmrec import run
from hmrec.candidates import Popular, Repurchase
from hmrec.data.snapshot import Catalogue, Customers
from hmrec.errors import UserError
from hmrec.features.pairwise import PairwiseFeatures
from hmrec.features.table import LabelledTable, Table
from hmrec.nn.blocks import BatchShape
from hmrec.pipeline import Experiment
from hmrec.rankers import Blend, Estimator, LightGBM, Transformer, Unified
from hmrec.rankers.neural.batches import BatchBuilder
from hmrec.rankers.neural.compiled import copy_weights, get_compilation_count, get_compiled_network
from hmrec.rankers.neural.inputs import NetworkInputs
from hmrec.rankers.neural.scoring import get_scoring_batch_size
from hmrec.rankers.ranker import rank_candidates
from hmrec.settings import get_component_name

ARTICLE_COUNT = 20_000
CATALOGUE = Catalogue(ARTICLE_COUNT, {"type": np.arange(ARTICLE_COUNT, dtype=np.int32) % 5 + 1})
NO_CUSTOMERS = Customers(np.empty(0), np.empty(0), {})
SMALL_TRANSFORMER = Transformer(width=16, min_steps=100)
RANKERS = [
    SMALL_TRANSFORMER,
    LightGBM(trees=30),
    Blend([SMALL_TRANSFORMER, LightGBM(trees=30)], shortlist=12),
    Unified(width=16, min_steps=100),
    Estimator(HistGradientBoostingClassifier(max_iter=20)),
    Estimator(LGBMRanker(n_estimators=20, verbose=-1)),
]


def create_table(query_count, seed, candidate_count=20, history_lengths=None):
    """Return random queries whose only positive is the candidate with the highest feature `signal`."""
    rng = np.random.default_rng(seed)
    signal, noise = rng.normal(size=(2, query_count, candidate_count))
    if history_lengths is None:
        history_lengths = rng.integers(30, size=query_count)
    histories = create_histories(history_lengths, ARTICLE_COUNT, rng)
    candidates = (
        rng.integers(ARTICLE_COUNT - candidate_count, size=(query_count, 1)) + np.arange(candidate_count)
    ).astype(np.int32)
    table = Table.from_columns(
        histories,
        candidates,
        {"signal": signal, "noise": np.where(noise > 1, np.nan, noise), "customer_age": noise[:, :1]},
    )
    return LabelledTable(
        **vars(table), labels=signal == signal.max(axis=1, keepdims=True), relevant_counts=np.ones(query_count)
    )


@dataclass
class FakeTraining:
    """The subset of the `Training` protocol that the built-in rankers use."""

    root_directory: Path
    all_lists: LabelledTable
    customers: Customers = NO_CUSTOMERS
    articles: Catalogue = CATALOGUE
    seed: int = 0

    def fit_ranker(self, ranker, variant=0):
        model_directory = Path(tempfile.mkdtemp(dir=self.root_directory))
        ranker.fit(self, model_directory)
        return model_directory

    def fit_and_load(self, ranker):
        return ranker.load(self.fit_ranker(ranker), self.articles)


@pytest.fixture(scope="module")
def training(tmp_path_factory):
    return FakeTraining(tmp_path_factory.mktemp("models"), create_table(1500, 0))


def compute_accuracy(model, table):
    """Return the fraction of queries whose top-scored candidate is a positive."""
    return table.labels[np.arange(len(table)), model(table).argmax(axis=1)].mean()


@pytest.mark.parametrize("ranker", RANKERS, ids=get_component_name)
def test_ranker_learns_deterministically_and_scores_queries_independently(ranker, training):
    model = training.fit_and_load(ranker)
    table = create_table(200, 2)
    assert compute_accuracy(model, table) > 0.7
    assert (training.fit_and_load(ranker)(table) == model(table)).all()
    assert (model(table.take(slice(150, 153))) == model(table)[150:153]).all()


@pytest.mark.parametrize(
    "ranker",
    [
        replace(SMALL_TRANSFORMER, optimizer="muon", thinning=2),
        *(LightGBM(30, thinning=2, objective=objective) for objective in ("softmax", "lambdarank", "binary")),
    ],
    ids=get_component_name,
)
@pytest.mark.slow
def test_subsampled_training_applies_query_weights(ranker, tmp_path):
    """Two thirds of the queries have inverted labels, but only 1/12 of the weight of the others."""
    table = create_table(3000, 0)
    is_inverted = np.arange(3000) % 3 > 0
    signal = table.column("signal")
    labels = np.where(is_inverted[:, None], signal == signal.min(axis=1, keepdims=True), table.labels)
    training = FakeTraining(tmp_path, replace(table, labels=labels, relevant_counts=np.where(is_inverted, 12, 1)))
    assert compute_accuracy(training.fit_and_load(ranker), create_table(200, 2)) > 0.7


@pytest.mark.parametrize("objective", ["softmax", "lambdarank", "binary"])
@pytest.mark.parametrize("thinning", [0, 0.2])
def test_lightgbm_objective_applies_query_weights(objective, thinning, tmp_path):
    """Queries with inverted labels are the majority even after subsampling, but have little of the total weight."""
    table = create_table(2000, 0)
    is_inverted = np.arange(2000) % 10 > 0
    signal = table.column("signal")
    labels = np.where(is_inverted[:, None], signal == signal.min(axis=1, keepdims=True), table.labels)
    table = replace(table, labels=labels, recency_weight=np.where(is_inverted, 0.02, 1))
    ranker = LightGBM(30, objective=objective, thinning=thinning, feature_fraction=1, l2=1)
    assert compute_accuracy(FakeTraining(tmp_path, table).fit_and_load(ranker), create_table(200, 2)) > 0.6


@pytest.mark.parametrize(
    "parameters",
    [
        {"boosting": "dart", "drop_rate": 0.2},
        {"data_sample_strategy": "goss"},
        {"force_row_wise": "true"},
        {"linear_tree": True},
        {"subsample": 0.8, "bagging_fraction": "0.8"},
        {"n_estimators": "20", "random_state": 1, "n_jobs": 1, "verbose": -1, "max_depth": None},
        {"num_class": 1, "early_stopping_rounds": 0, "metric": "None"},
        {"monotone_constraints": [1, 0, 0]},
        {"objective": "binary", "scale_pos_weight": 2},
        {"objective": "lambdarank", "lambdarank_truncation_level": 12, "bagging_by_query": True, "subsample": 0.8},
    ],
)
def test_lightgbm_learns_with_supported_parameter(parameters, training):
    assert (
        compute_accuracy(training.fit_and_load(LightGBM(20, feature_fraction=1, **parameters)), create_table(200, 2))
        > 0.7
    )


@pytest.mark.parametrize("ranker", [SMALL_TRANSFORMER, Unified(width=16)], ids=get_component_name)
def test_mixed_precision_training_and_scoring_read_same_float32_features(ranker, training):
    """bfloat16 would round every value of the feature `signal` to 1000."""
    table = create_table(4, 0)
    table.features[:, 0] = 1000 + table.features[:, 0] / 2
    batch_builder = BatchBuilder(CATALOGUE, 8, NetworkInputs({}, [], (), None))
    sizes = {
        "features": 3,
        "codes": batch_builder.embedding_row_count,
        "relations": len(batch_builder.relation_keys),
        "attributes": 1,
        "width": 16,
    }
    network = ranker.create_network(sizes, table.names, training)
    network.scaler.adapt(table.features)
    compute_network = get_compiled_network(network, "mixed_bfloat16").compute_network
    compute_network.set_weights(network.get_weights())
    batch = batch_builder.build_batch(table, np.arange(4), BatchShape(4, 4, 8))
    batch = keras.tree.map_structure(keras.ops.convert_to_tensor, batch)
    training_scores = compute_network(batch, return_all_outputs=True).scores
    scores, _ = compute_network.stateless_call(*copy_weights(network), batch)
    np.testing.assert_array_equal(training_scores, scores)


def test_rank_candidates_breaks_ties_by_article_index():
    candidates = np.array([[9, 4, 7, 1]])
    assert candidates[0, rank_candidates(np.array([[0.0, -0.0, 0.0, -1.0]]), candidates)[0]].tolist() == [4, 7, 9, 1]


def test_new_history_lengths_do_not_recompile(training):
    model = training.fit_and_load(SMALL_TRANSFORMER)
    model(create_table(5, 0, history_lengths=[3, 10, 20, 40, 80]))
    compilation_count = get_compilation_count()
    for history_lengths in ([0], [1, 16, 17], [1895], list(range(200))):
        model(create_table(len(history_lengths), 0, history_lengths=history_lengths))
    assert get_compilation_count() == compilation_count > 0


@pytest.mark.slow
def test_attention_learns_repurchases_without_features(tmp_path):
    def create_repurchase_table(query_count, seed):
        table = create_table(query_count, seed, history_lengths=[5] * query_count)
        table.histories.article[2::5] = table.candidates[table.labels]
        return replace(table, features=np.zeros_like(table.features))

    training = FakeTraining(tmp_path, create_repurchase_table(1500, 0))
    assert compute_accuracy(training.fit_and_load(SMALL_TRANSFORMER), create_repurchase_table(200, 1)) > 0.9
    assert (
        compute_accuracy(
            training.fit_and_load(replace(SMALL_TRANSFORMER, self_layers=0, cross_layers=0)),
            create_repurchase_table(200, 1),
        )
        < 0.2
    )


@pytest.mark.slow
def test_attention_aligns_pairwise_features_with_purchases(tmp_path):
    """Each purchase has a pairwise feature of 1 with one candidate, which is the positive only for the last one."""

    def create_pairwise_table(query_count, seed):
        table = create_table(
            query_count, seed, history_lengths=np.random.default_rng(seed).integers(1, 40, size=query_count)
        )
        table.histories.ago[:] = 1 + 10 * table.histories.index_from_end

        def compute_pairwise_feature(histories, candidates):
            positive_indices = table.labels.argmax(axis=1)[histories.owner]
            shifted_indices = (positive_indices + histories.index_from_end) % 20
            return np.eye(20, dtype=np.float32)[np.where(histories.index_from_end < 20, shifted_indices, 0)]

        pairwise_features = PairwiseFeatures.from_functions(
            {"custom": compute_pairwise_feature}, table.histories, table.candidates
        )
        return replace(table, features=np.zeros_like(table.features), pairwise_features=pairwise_features)

    assert (
        compute_accuracy(
            FakeTraining(tmp_path, create_pairwise_table(3000, 0)).fit_and_load(SMALL_TRANSFORMER),
            create_pairwise_table(200, 1),
        )
        > 0.8
    )


def test_fit_raises_user_error_for_non_finite_loss(training):
    with pytest.raises(UserError, match="no longer finite"):
        training.fit_ranker(replace(SMALL_TRANSFORMER, learning_rate=1e9))


@pytest.mark.parametrize("objective", ["softmax", "lambdarank"])
def test_lightgbm_accepts_queries_above_row_limit_and_without_positives(objective, tmp_path):
    table = create_table(6, 0, candidate_count=10_500)
    table = replace(table, labels=(table.column("signal") > 1) & (np.arange(6) % 2 == 0)[:, None])
    scores = FakeTraining(tmp_path, table).fit_and_load(LightGBM(trees=20, objective=objective))(table)
    assert table.labels[0, np.argsort(-scores[0])[:1000]].mean() > 0.95


def test_saved_model_selects_columns_by_name(training):
    model = training.fit_and_load(RANKERS[1])
    table = create_table(20, 2)
    assert (model(table.select(table.names[::-1])) == model(table)).all()
    with pytest.raises(UserError, match="other features"):
        model(table.select(["noise"]))


@pytest.mark.parametrize(
    "parameters", [{"num_leaf": 2}, {"max_depth": "1"}, {"num_leaves": 2, "zero_as_missing": True}]
)
def test_lightgbm_forwards_extra_parameters(parameters, training):
    scores = training.fit_and_load(LightGBM(trees=1, feature_fraction=1, l2=1, **parameters))(create_table(200, 2))
    assert len(np.unique(scores)) == 2


def test_concurrently_trained_networks_do_not_share_weights(training):
    trainings = [replace(training, seed=seed) for seed in (0, 1)]
    table = create_table(20, 2)
    with ThreadPoolExecutor(2) as pool:
        concurrent_scores = list(
            pool.map(lambda seeded_training: seeded_training.fit_and_load(SMALL_TRANSFORMER)(table), trainings)
        )
    np.testing.assert_array_equal(
        concurrent_scores, [seeded_training.fit_and_load(SMALL_TRANSFORMER)(table) for seeded_training in trainings]
    )


def test_gpu_batch_size_equals_table_partition_size():
    assert [get_scoring_batch_size(candidate_count, on_gpu=True) for candidate_count in (100, 300)] == [1024, 341]


@dataclass(frozen=True)
class ColumnRanker:
    """A ranker whose score is the feature `name` times `scale`."""

    name: str
    scale: float = 1

    def fit(self, training, model_directory):
        pass

    def load(self, model_directory, articles):
        return lambda table: self.scale * np.nan_to_num(table.column(self.name))


def test_blend_standardizes_member_scores_before_weighting(training):
    table = create_table(200, 2)

    def fit_blend(scale, weights=None):
        return training.fit_and_load(
            Blend([ColumnRanker("noise", scale), ColumnRanker("signal")], shortlist=20, weights=weights)
        )

    assert (fit_blend(1)(table).argmax(axis=1) == fit_blend(1024)(table).argmax(axis=1)).all()
    assert compute_accuracy(fit_blend(1024), table) < 0.7 < compute_accuracy(fit_blend(1024, weights=(1, 9)), table)


def test_identical_blend_members_get_different_seeds(input_directory, tmp_path):
    experiment = Experiment([Repurchase(), Popular()], Blend([LightGBM(trees=5)] * 2))
    result_directory = run(experiment, input_directory, tmp_path, validate_only=True).folder
    first_trees, second_trees = (
        path.read_text().partition("parameters:")[0] for path in result_directory.rglob("model.txt")
    )
    assert first_trees != second_trees
