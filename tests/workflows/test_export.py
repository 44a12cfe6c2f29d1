import numpy as np
import polars as pl
import pytest
from helpers import (
    get_directory_arguments,
    read_json,
    read_lists,
    run_cli,
)

from hmrec.candidates import Popular, Repurchase
from hmrec.io.checksums import compute_checksums
from hmrec.pipeline import Experiment
from hmrec.pipeline.training import TrainingFolds
from hmrec.rankers import LightGBM
from hmrec.workflows.export import export_tables
from hmrec.workflows.job import Job


def test_export_has_candidates_that_run_scored(input_directory, results):
    run_cli("export", "005", *get_directory_arguments(input_directory, results))
    train, validation = (pl.read_parquet(results / "export/005_blend" / split) for split in ("train", "validation"))
    metrics = read_json(results / "005_blend/metrics.json")
    assert len(validation) == 100 * metrics["buyers"]
    assert validation["label"].sum() / (validation["articles_bought"].sum() / 100) == pytest.approx(
        metrics["recall"]["list"]
    )
    assert train["first_day"].max() < validation["first_day"].min()
    assert {"repurchase_rank", "article_days_since"} < set(train.columns)
    test = pl.scan_parquet(results / "export/005_blend/test")
    assert test.collect_schema().names() == [name for name in train.columns if name not in ("label", "articles_bought")]
    candidates = dict(test.group_by("customer_id").agg("article_id").collect().rows())
    submitted = read_lists(results / "005_blend/submission.csv")
    assert candidates.keys() == submitted.keys()
    assert all(set(submitted[customer]) < set(candidates[customer]) for customer in candidates)


def compute_precise_feature(snapshot):
    return snapshot.frames.articles.select("article_id", precise=1 + pl.col("article_id").cast(int) % 2000 / 100_000)


def test_custom_feature_reaches_rankers_and_export_in_float32(input_directory, tmp_path):
    job = Job(Experiment([Repurchase(), Popular()], LightGBM(), [compute_precise_feature]), input_directory, tmp_path)
    exported_table = pl.read_parquet(export_tables(job, include_test=False) / "train")
    expected = (1 + exported_table["article_id"].cast(int) % 2000 / 100_000).cast(pl.Float32)
    assert exported_table["precise"].equals(expected) and expected.n_unique() > 10
    training_values = TrainingFolds(job.create_scored_fold()).all_lists.column("precise")
    assert np.array_equal(np.sort(training_values, axis=None), expected.sort())


def test_repeated_export_is_not_archived(input_directory, tmp_path):
    run_cli("export", "001", *get_directory_arguments(input_directory, tmp_path))
    checksums = compute_checksums(tmp_path / "export")
    for include_test in (True, False):
        export_tables(Job("001", input_directory, tmp_path), include_test)
        assert compute_checksums(tmp_path / "export") == checksums
    assert not (tmp_path / "archive").exists()
