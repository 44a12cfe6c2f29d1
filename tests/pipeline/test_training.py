"""The selection of training periods, and the cache keys of fitted sources and models."""

import pytest
from helpers import create_dataset

from hmrec.candidates import Popular, Repurchase
from hmrec.features import History
from hmrec.pipeline import Experiment, fitted_sources
from hmrec.pipeline.fold import Fold
from hmrec.pipeline.training import TrainingFolds
from hmrec.rankers import LightGBM, Transformer
from hmrec.rankers.neural import ranker as neural_ranker
from hmrec.runtime import device
from hmrec.workflows.job import Job

SOURCES = [Repurchase(), Popular()]


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [(("max_periods=2",), 2), (("train_periods=30", "enough_buyers=0"), 30), (("enough_buyers=1000000",), 26)],
)
def test_training_period_count_follows_settings(overrides, expected, small_input, tmp_path):
    job = Job("004", small_input, tmp_path, ("horizon=1", *overrides))
    assert len(TrainingFolds(job.create_scored_fold()).cutoffs) == expected


def test_cache_keys_include_device_and_precision(small_input, tmp_path, monkeypatch):
    monkeypatch.setattr(Transformer, "fit", lambda self, training, model_directory: None)
    model_directories = set()
    source_keys = []
    for mock_device in (device.Device(None, False), device.Device("T4", False), device.Device("T4", True)):
        for module in (device, neural_ranker, fitted_sources):
            monkeypatch.setattr(module, "get_device", lambda mock_device=mock_device: mock_device)
        transformer_job = Job(Experiment(SOURCES, Transformer()), small_input, tmp_path)
        model_directories.add(transformer_job.final_predictor.model_directory)
        source_keys.append(Job("002", small_input, tmp_path).final_predictor.fold.sources.compute_key())
    assert len(model_directories) == 3
    assert source_keys[0] != source_keys[1]


def test_model_key_includes_unsold_articles_that_pad_early_periods(tmp_path):
    # One article is launched per day, so the target fold has 20 sold articles or more, but the training folds do not.
    transactions = [
        (day, f"c{index}", f"a{article}")
        for day in range(21)
        for index in range(8)
        for article in (day, index * day % (day + 1))
    ]
    experiment = Experiment(SOURCES, LightGBM(trees=2), [History()], list_size=20)

    def create_training_folds(unsold_product_code):
        articles = {
            "article_id": ["a00", *(f"a{index}" for index in range(21))],
            "product_code": [unsold_product_code, *(f"p{index}" for index in range(21))],
        }
        dataset = create_dataset(tmp_path / "input", transactions, articles=articles)
        return TrainingFolds(Fold(dataset, experiment, dataset.day_count))

    original, changed = create_training_folds("p0"), create_training_folds("other")
    assert original.target.snapshot.key == changed.target.snapshot.key
    assert original.all_lists.features[:].tobytes() != changed.all_lists.features[:].tobytes()
    assert original.fit_ranker(experiment.ranker) != changed.fit_ranker(experiment.ranker)
