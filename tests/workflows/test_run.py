import hashlib
import shutil
import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from helpers import (
    QUICK_NETWORK,
    TRANSACTIONS_FILE,
    create_dataset,
    get_directory_arguments,
    get_set_arguments,
    read_json,
    read_text_table,
    run_cli,
    run_cli_process,
)

from hmrec.errors import UserError
from hmrec.workflows.job import Job


def test_submission_has_sample_submission_rows_and_twelve_distinct_ten_digit_ids(results, input_directory):
    submission = read_text_table(results / "005_blend/submission.csv")
    assert submission["customer_id"].equals(read_text_table(input_directory / "sample_submission.csv")["customer_id"])
    assert submission["prediction"].str.contains(r"^\d{10}( \d{10}){11}$").all()
    assert (submission["prediction"].str.split(" ").list.n_unique() == 12).all()
    stored_lists = pl.read_parquet(results / "005_blend/submission.parquet")
    assert stored_lists["article_id"].list.head(12).list.join(" ").equals(submission["prediction"])
    assert set(stored_lists["score"].list.len()) == {50}


def test_map12_is_mean_over_every_buyer(results, input_directory):
    metrics = read_json(results / "005_blend/metrics.json")
    transactions = read_text_table(input_directory / TRANSACTIONS_FILE)
    purchases = transactions.filter(pl.col("t_dat") >= metrics["first_day"]).group_by("customer_id").agg("article_id")
    predictions = dict(read_text_table(results / "005_blend/validation.csv").iter_rows())
    assert list(predictions) == sorted(purchases["customer_id"])
    precision_sum = 0
    for customer, articles in purchases.iter_rows():
        hit_ranks = [rank for rank, article in enumerate(predictions[customer].split(), start=1) if article in articles]
        precisions = [hit_count / rank for hit_count, rank in enumerate(hit_ranks, start=1)]
        precision_sum += sum(precisions) / min(len(set(articles)), 12)
    assert metrics["map12"] == pytest.approx(precision_sum / len(purchases))
    assert metrics["segments"]["history"]["none"]["buyers"] > 0


def test_result_directory_has_metadata_and_no_pickle(results):
    result_directory = results / "005_blend"
    metrics = read_json(result_directory / "metrics.json")
    assert metrics["format"] == 3
    assert metrics["input"]["generated"]
    assert (
        metrics["submission"]["sha256"]
        == hashlib.sha256((result_directory / "submission.csv").read_bytes()).hexdigest()
    )
    assert {path.suffix for path in result_directory.glob("*/**/*.*")} == {
        ".keras",
        ".npy",
        ".npz",
        ".txt",
        ".json",
        ".parquet",
    }


def test_prediction_does_not_depend_on_other_customers_in_batch(results, input_directory):
    job = Job("005", input_directory, results)
    all_recommendations = job.final_predictor.predict_articles(job.dataset.submission_customers)
    indices = np.array([900, 3, 41])
    assert (
        job.final_predictor.predict_articles(job.dataset.submission_customers[indices]) == all_recommendations[indices]
    ).all()


def test_score_matches_run_rejects_submission_and_counts_missing_buyers(results, input_directory, tmp_path):
    result_directory = results / "005_blend"
    cli_arguments = get_directory_arguments(input_directory, results)
    map12 = read_json(result_directory / "metrics.json")["map12"]
    assert f"MAP@12 {map12:.6f}" in run_cli("score", result_directory / "validation.csv", *cli_arguments)
    (tmp_path / "renamed.csv").write_bytes((result_directory / "submission.csv").read_bytes())
    with pytest.raises(UserError, match="is a submission"):
        run_cli("score", tmp_path / "renamed.csv", *cli_arguments)
    with pytest.raises(UserError, match="would leak"):
        run_cli(
            "score",
            shutil.copy(result_directory / "validation.csv", tmp_path / "copy.csv"),
            "--horizon",
            14,
            *cli_arguments,
        )
    read_text_table(result_directory / "validation.csv").head(100).write_csv(tmp_path / "partial.csv")
    buyer_scores = pl.read_parquet(result_directory / "validation_buyers.parquet").sort("customer_id")["ap12"]
    assert f"MAP@12 {buyer_scores.head(100).sum() / len(buyer_scores):.6f}" in run_cli(
        "score", tmp_path / "partial.csv", *cli_arguments
    )


def test_backtest_ends_on_until_date_and_matches_run(results, input_directory, tmp_path):
    metrics = read_json(results / "001_baseline/metrics.json")
    run_cli("backtest", "001", "--weeks", 2, *get_directory_arguments(input_directory, tmp_path))
    report = read_json(tmp_path / "001_baseline/backtest.json")
    last_period, previous_period = report["weeks"]
    assert (last_period["map12"], last_period["last_day"]) == (metrics["map12"], metrics["last_day"])
    assert report["map12"] == pytest.approx((last_period["map12"] + previous_period["map12"]) / 2)
    run_cli(
        "backtest",
        "001",
        "--weeks",
        1,
        "--until",
        previous_period["last_day"],
        *get_directory_arguments(input_directory, tmp_path),
    )
    assert read_json(tmp_path / "001_baseline/backtest.json")["weeks"] == [previous_period]


def test_overrides_get_separate_result_directory_and_replaced_result_is_archived(input_copy, input_directory, tmp_path):
    run_cli("run", "001", "--set", "horizon=1", *get_directory_arguments(input_directory, tmp_path))
    original_metrics = read_json(tmp_path / "001_baseline+horizon=1/metrics.json")
    assert original_metrics["first_day"] == original_metrics["last_day"]
    read_text_table(input_copy / TRANSACTIONS_FILE)[1:].write_csv(input_copy / TRANSACTIONS_FILE)
    run_cli("run", "001", "--set", "horizon=1", "--validate-only", *get_directory_arguments(input_copy, tmp_path))
    assert not (tmp_path / "001_baseline+horizon=1/submission.csv").exists()
    assert [read_json(path) for path in tmp_path.glob("archive/*/metrics.json")] == [original_metrics]


def test_sample_scores_fewer_buyers_with_same_lists(results, input_directory):
    run_cli("run", "001", "--sample", 0.5, *get_directory_arguments(input_directory, results))
    sampled_lists, all_lists = (
        read_text_table(results / f"001_baseline{suffix}/validation.csv") for suffix in ("+sample=0.5", "")
    )
    assert 0.4 < len(sampled_lists) / len(all_lists) < 0.6
    assert set(sampled_lists.iter_rows()) < set(all_lists.iter_rows())


def test_stop_after_candidates_prints_recall_and_fits_no_ranker(input_directory, tmp_path):
    assert "merged list" in run_cli(
        "run", "001", "--stop-after", "candidates", *get_directory_arguments(input_directory, tmp_path)
    )
    assert not (tmp_path / "cache/models").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["033"], "no experiment '033'"),
        (["003", "--set", "horizn=1"], "Did you mean 'horizon'"),
        (["003", "--set", "transformer.width=wide"], "valid integer"),
        (["003", "--set", "horizon=0"], "greater than 0"),
        (["003", "--set", "horizon=15"], "too few days"),
        (["001", "--set", "horizon=1000000"], "less than or equal to 10000"),
        (["001", "--name", "../elsewhere"], "Invalid result name"),
        (["001", "--set", "horizon=99"], "too few days"),
    ],
)
def test_invalid_arguments_are_rejected(arguments, message, input_directory, results):
    with pytest.raises(UserError, match=message):
        run_cli("run", *arguments, *get_directory_arguments(input_directory, results))


def test_input_with_too_few_articles_is_rejected(tmp_path):
    create_dataset(tmp_path / "input", [(day, "ann", day % 5) for day in range(30)])
    with pytest.raises(UserError, match="Only 5 articles"):
        run_cli("run", "001", *get_directory_arguments(tmp_path / "input", tmp_path))


def test_error_for_missing_input_names_download_command(tmp_path):
    process = run_cli_process("run", "003", cwd=tmp_path)
    assert (process.returncode, process.stdout, process.stderr.count("\n")) == (1, "", 1)
    assert "make data" in process.stderr


def trace_imports(*arguments):
    """Run the CLI with `arguments`, and return the imported module names and the other lines of stderr."""
    command = [sys.executable, "-X", "importtime", "-m", "hmrec", *map(str, arguments)]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stderr.splitlines()
    log_lines = [line for line in lines if not line.startswith("import time:")]
    return {line.rpartition("|")[2].strip() for line in lines}, log_lines


def test_help_imports_no_numerical_library():
    assert not trace_imports("--help")[0] & {"numpy", "polars", "tensorflow"}


@pytest.mark.slow
def test_transformer_run_prints_only_its_log(input_directory, results, quick_compile):
    options = "--name=quiet", *get_set_arguments(*QUICK_NETWORK, "rerank_size=none")
    modules, log_lines = trace_imports(
        "run", "003", "--validate-only", *options, *get_directory_arguments(input_directory, results)
    )
    assert "hmrec.runtime.tensorflow" in modules
    assert len(log_lines) == len((results / "quiet/run.log").read_text().splitlines())
