import polars as pl
import pytest
from helpers import (
    TRANSACTIONS_FILE,
    get_directory_arguments,
    read_json,
    read_text_table,
    run_cli,
)

from hmrec.workflows.compare import compare_results


def test_blend_publishes_reciprocal_rank_fusion_as_valid_result(input_directory, results):
    cli_arguments = get_directory_arguments(input_directory, results)
    run_cli("blend", "001", "005", "--weight", 1, "--weight", 2, *cli_arguments)
    submissions = [pl.read_parquet(results / name / "submission.parquet") for name in ("001_baseline", "005_blend")]
    fused_scores = {}
    for weight, table in zip((1, 2), submissions, strict=True):
        for rank, article in enumerate(table["article_id"][7], start=1):
            fused_scores[article] = fused_scores.get(article, 0) + weight / (rank + 10)
    blended_articles = read_text_table(results / "blend_001_005/submission.csv")["prediction"][7].split()
    assert [fused_scores[article] for article in blended_articles] == pytest.approx(
        sorted(fused_scores.values(), reverse=True)[:12]
    )
    assert "valid" in run_cli("check", results / "blend_001_005/submission.csv", *cli_arguments)
    map12 = read_json(results / "blend_001_005/metrics.json")["map12"]
    assert compare_results(results / "005_blend", results / "blend_001_005").second.score == pytest.approx(map12)


def test_fitted_weights_favour_better_run_and_are_reported_as_tuned(input_directory, results, tmp_path):
    cli_arguments = get_directory_arguments(input_directory, tmp_path)
    run_cli(
        "run",
        "001",
        "--name",
        "popular",
        "--set=without=repurchase",
        "--set=sort_by.sources=popular",
        "--set=popular.days=1",
        *cli_arguments,
    )
    purchases = read_text_table(input_directory / TRANSACTIONS_FILE).filter(
        pl.col("t_dat") >= read_json(tmp_path / "popular/metrics.json")["first_day"]
    )
    purchases.select("customer_id", "article_id", score=1).unique().write_csv(tmp_path / "oracle.csv")
    run_cli("import", "oracle", "--validation", tmp_path / "oracle.csv", *cli_arguments)
    assert "tuned on this period" not in run_cli("blend", "popular", "oracle", "--name", "equal", *cli_arguments)
    assert "tuned on this period" in run_cli("blend", "popular", "oracle", "--fit", "--name", "fitted", *cli_arguments)
    equal_metrics, fitted_metrics = (read_json(tmp_path / f"blend_{name}/metrics.json") for name in ("equal", "fitted"))
    assert fitted_metrics["settings"]["weights"][1] > 0.5 and fitted_metrics["map12"] > equal_metrics["map12"]
    assert "tuned on this period" in run_cli("compare", "popular", "blend_fitted", *cli_arguments)
