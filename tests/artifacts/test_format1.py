"""format1.zip has a small synthetic input, and results that version 0.2.0 made from it."""

import shutil
from pathlib import Path

import polars as pl
import pytest
from helpers import (
    get_directory_arguments,
    read_json,
    read_lists,
    run_cli,
)

from hmrec.insight import Recommender


@pytest.fixture(scope="module")
def directories(tmp_path_factory):
    root = tmp_path_factory.mktemp("format1")
    shutil.unpack_archive(Path(__file__).with_name("format1.zip"), root)
    return root / "input", root / "output"


def test_every_command_reads_format1_without_modifying_it(directories):
    cli_arguments = get_directory_arguments(*directories)
    result_directory = directories[1] / "005_blend"
    original_files = {path: path.read_bytes() for path in result_directory.rglob("*.*")}
    metrics = read_json(result_directory / "metrics.json")
    assert metrics["format"] == 1
    assert f"{metrics['map12']:.6f}" in run_cli("score", result_directory / "validation.csv", *cli_arguments)
    run_cli("run", "001", *cli_arguments)
    assert f"{metrics['map12']:.5f}" in run_cli("compare", "001", "005", *cli_arguments)
    assert f"{metrics['map12']:.5f}" in run_cli("compare", *cli_arguments)
    run_cli("blend", "001", "005", *cli_arguments)
    assert "valid" in run_cli("check", directories[1] / "blend_001_005/submission.csv", *cli_arguments)
    recommender = Recommender("005", *directories)
    for customer, articles in list(read_lists(result_directory / "submission.csv").items())[::60]:
        assert [recommendation.article_id for recommendation in recommender.recommend(customer)] == articles
    assert len(recommender.recommend(customer, exclude_bought=True, count=20)) == 20
    assert len(recommender.similar(articles[0])) == 12
    assert f"{metrics['map12']:.4f}" in Path(run_cli("report", "005", *cli_arguments).strip()).read_text()
    assert all(path.read_bytes() == content for path, content in original_files.items())


def test_format1_rankers_reproduce_their_stored_scores(directories, tmp_path):
    """This run has no learned source, so its features can be recomputed.

    The current forecast changes the scores by 1% of their standard deviation; wrong category indices do so by 30%.
    """
    run_cli("predict", "--exp", "counted", "--to", tmp_path / "current.parquet", *get_directory_arguments(*directories))
    stored_scores, current_scores = (
        pl.read_parquet(path).explode("article_id", "score")
        for path in (directories[1] / "counted/submission.parquet", tmp_path / "current.parquet")
    )
    paired_scores = current_scores.join(stored_scores, ["customer_id", "article_id"])
    assert len(paired_scores) > 0.99 * len(current_scores)
    assert (paired_scores["score"] - paired_scores["score_right"]).abs().median() < 0.03 * stored_scores["score"].std()
