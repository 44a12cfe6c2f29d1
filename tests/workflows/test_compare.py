import json
import shutil

import polars as pl
import pytest
from helpers import ROOT, TRANSACTIONS_FILE, get_directory_arguments, read_json, read_text_table, run_cli

from hmrec.errors import UserError
from hmrec.evaluation.estimates import Estimate
from hmrec.workflows.compare import ComparedRun, Comparison, compare_results
from hmrec.workflows.stored_scores import ScoreReader


def run_json(*arguments):
    return json.loads(run_cli(*arguments, "--json"))


def test_compare_pools_weeks_and_reports_better_run(input_directory, tmp_path):
    cli_arguments = get_directory_arguments(input_directory, tmp_path)
    run_cli("backtest", "001", "--weeks", 3, "--seeds", 2, *cli_arguments)
    run_cli(
        "backtest",
        "001",
        "--weeks",
        3,
        "--set",
        "without=popular",
        "--set",
        "sort_by.sources=repurchase",
        *cli_arguments,
    )
    baseline_directory, repurchase_directory = sorted(tmp_path.glob("001*"))
    comparison = compare_results(baseline_directory, repurchase_directory)
    scores = [
        read_json(directory / "backtest.json")["map12"] for directory in (baseline_directory, repurchase_directory)
    ]
    assert (comparison.period_count, len(comparison.first.score_by_seed)) == (3, 2)
    assert comparison.difference.mean == pytest.approx(scores[1] - scores[0])
    assert "001_baseline is better." in run_cli("compare", "001", repurchase_directory, *cli_arguments)
    assert "No clear difference" in run_cli("compare", "001", "001", *cli_arguments)
    assert (
        sum(
            compare_results(baseline_directory, repurchase_directory, ScoreReader(buyer_group=group)).buyer_count
            for group in ("new", "returning")
        )
        == comparison.buyer_count
    )
    expected = read_json(baseline_directory / "backtest.json")["ranking"]["ndcg@30"]
    assert run_json("compare", "001", "001", "--metric", "ndcg@30", *cli_arguments)["scores"][0] == pytest.approx(
        expected
    )
    assert run_json("compare", "--metric", "ndcg@30", *cli_arguments)[0]["backtest"]["score"] == pytest.approx(expected)


def test_difference_within_seed_range_is_not_significant():
    compared_runs = ComparedRun("a", [0.01, 0.03]), ComparedRun("b", [0.03])
    assert "less than the spread" in Comparison(*compared_runs, Estimate(0.01, 0.002, 100), 1, 100).verdict


def test_results_of_other_periods_or_inputs_are_rejected(input_directory, results, input_copy, tmp_path):
    run_cli("run", "001", "--set", "horizon=2", *get_directory_arguments(input_directory, tmp_path))
    with pytest.raises(UserError, match="no period and buyer in common"):
        compare_results(results / "001_baseline", tmp_path / "001_baseline+horizon=2")
    with pytest.raises(UserError, match="differ in their horizon"):
        run_cli("blend", results / "001_baseline", "001", *get_directory_arguments(input_directory, tmp_path))
    (input_copy / "customers.csv").unlink()
    run_cli("run", "001", *get_directory_arguments(input_copy, tmp_path))
    with pytest.raises(UserError, match="different inputs"):
        compare_results(results / "001_baseline", tmp_path / "001_baseline")
    assert "horizon" not in run_cli("compare", *get_directory_arguments(input_copy, tmp_path))


def test_compare_uses_validation_period_when_backtests_do_not_overlap(input_directory, tmp_path):
    cli_arguments = get_directory_arguments(input_directory, tmp_path)
    for name in ("first", "second"):
        run_cli("run", "001", "--validate-only", "--name", name, *cli_arguments)
    run_cli("backtest", "001", "--weeks", 1, "--until", "2030-10-09", "--name", "first", *cli_arguments)
    assert (
        compare_results(tmp_path / "first", tmp_path / "second").buyer_count
        == read_json(tmp_path / "first/metrics.json")["buyers"]
    )


def test_table_is_sorted_by_metric_and_matches_stored_metrics(small_input, tmp_path):
    cli_arguments = get_directory_arguments(small_input, tmp_path / "output")
    run_cli("run", "001", "--name", "a", "--set=list_size=12", "--validate-only", *cli_arguments)
    for name in ("b", "c"):
        run_cli("run", "001", "--name", name, "--validate-only", *cli_arguments)
    rows = run_json("compare", "--metric", "recall@50", *cli_arguments)
    assert [(row["name"], row["settings"]) for row in rows] == [("b", {}), ("c", {}), ("a", {"list_size": 12})]
    metrics = read_json(tmp_path / "output/b/metrics.json")
    assert rows[0]["validation"]["score"] == pytest.approx(metrics["ranking"]["recall@50"])
    assert rows[0]["candidate_recall"] == metrics["recall"]["list"]
    assert f"{metrics['map12']:.5f} ± {metrics['standard_error']:.5f}" in run_cli("compare", *cli_arguments)


def test_segments_show_where_results_differ(small_input, tmp_path):
    """Only the buyers of one country get a hit from `targeted`, and none does from `empty`."""
    cli_arguments = get_directory_arguments(small_input, tmp_path / "output")
    lists = read_text_table(small_input / TRANSACTIONS_FILE).group_by("customer_id").agg(pl.last("article_id"))
    is_targeted = pl.col("customer_id").str.slice(1).cast(int) % 3 == 1
    for name, condition in (("empty", pl.lit(False)), ("targeted", is_targeted)):
        lists.select("customer_id", prediction=pl.when(condition).then("article_id")).write_csv(tmp_path / "lists.csv")
        run_cli("import", name, "--validation", tmp_path / "lists.csv", *cli_arguments)
    segments = run_json("compare", "empty", "targeted", "--metric", "hit_rate@1", *cli_arguments)["segments"]
    countries = [
        (row["segment"], row["difference"], row["better"]) for row in segments if row["dimension"] == "country"
    ]
    assert countries == [("land 0", 0, None), ("land 1", 1, "targeted"), ("land 2", 0, None)]


@pytest.mark.parametrize(
    ("archive", "names"), [("format1", ("counted", "counted")), ("format2", ("mine", "blend_both"))]
)
def test_older_results_compare_on_any_metric(archive, names, tmp_path):
    shutil.unpack_archive(ROOT / f"tests/artifacts/{archive}.zip", tmp_path)
    cli_arguments = get_directory_arguments(tmp_path / "input", tmp_path / "output")
    summaries = [
        run_json("score", tmp_path / "output" / name / "validation.csv", "--k", 5, *cli_arguments) for name in names
    ]
    expected = [summary["scores"]["all_buyers"]["mrr@5"]["score"] for summary in summaries]
    assert run_json("compare", *names, "--metric", "mrr@5", *cli_arguments)["scores"] == pytest.approx(expected)
    rows = {row["name"]: row for row in run_json("compare", "--metric", "mrr@5", *cli_arguments)}
    assert [rows[name]["validation"]["score"] for name in names] == pytest.approx(expected)
    assert "MAP@12" in run_cli("compare", *names, "--output", tmp_path / "output")  # it needs no input
