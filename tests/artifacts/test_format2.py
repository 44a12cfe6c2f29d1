"""format2.zip has a small synthetic input, and results that version 0.3.0 made from it.

`trained` is a small 005. `mine` has a custom source, a frame feature, a side file and an `Estimator`.
"""

import shutil
from pathlib import Path

import polars as pl
import pytest
from helpers import TRANSACTIONS_FILE, edit_table, get_directory_arguments, read_json, read_lists, run_cli

from hmrec.artifacts.saved_run import SavedRun
from hmrec.errors import UserError
from hmrec.insight import Recommender


@pytest.fixture
def directories(tmp_path):
    shutil.unpack_archive(Path(__file__).with_name("format2.zip"), tmp_path)
    return tmp_path / "input", tmp_path / "output"


def read_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


@pytest.mark.parametrize("name", ["trained", "mine"])
def test_run_reproduces_its_stored_lists(name, directories, tmp_path):
    result_directory = directories[1] / name
    cli_arguments = get_directory_arguments(*directories)
    files = read_files(result_directory)
    run_cli("predict", "--exp", name, "--to", tmp_path / "lists.csv", *cli_arguments)
    assert read_lists(tmp_path / "lists.csv") == read_lists(result_directory / "submission.csv")
    run_cli("report", name, "--to", tmp_path / "report.html", *cli_arguments)
    assert f"{read_json(result_directory / 'metrics.json')['map12']:.4f}" in (tmp_path / "report.html").read_text()
    assert read_files(result_directory) == files


def test_input_with_returns_is_still_the_runs_own(directories):
    def add_return(rows):
        return pl.concat([rows, rows.head(1).with_columns(price=pl.lit("-1"))])

    edit_table(directories[0] / TRANSACTIONS_FILE, add_return)
    run = SavedRun("trained", *directories)
    assert run.dataset.fingerprint == run.metrics["input"]["fingerprint"]


def test_blend_is_scored_compared_and_blended_again(directories):
    cli_arguments = get_directory_arguments(*directories)
    blend_directory = directories[1] / "blend_both"
    map12 = read_json(blend_directory / "metrics.json")["map12"]
    assert f"{map12:.6f}" in run_cli("score", blend_directory / "validation.csv", *cli_arguments)
    assert f"{map12:.5f}" in run_cli("compare", "trained", "blend_both", *cli_arguments)
    run_cli("blend", "trained", "mine", "--name", "again", *cli_arguments)
    assert (directories[1] / "blend_again/submission.csv").read_bytes() == (
        blend_directory / "submission.csv"
    ).read_bytes()
    picks = Recommender("blend_again", *directories).predict().group_by("customer_id").agg("article_id")
    assert dict(picks.rows()) == read_lists(blend_directory / "submission.csv")


def test_later_input_is_matched_by_name_and_must_keep_its_first_day(directories, tmp_path):
    input_directory, output_directory = directories
    config = input_directory / "shop.toml"
    config.write_text(config.read_text().replace('"Tier", "Country"', '"Country", "Tier"'))
    with (input_directory / "articles.csv").open("a") as file:
        file.write("a,p0,0,B0\n")
    run_cli("predict", "--exp", "trained", "--to", tmp_path / "lists.csv", *get_directory_arguments(*directories))
    actual = read_lists(tmp_path / "lists.csv")
    expected = read_lists(output_directory / "trained/submission.csv")
    assert all(
        actual[f"c{index}"] == expected[f"c{index}"] for index in range(120)
    )  # the others have tiers that no buyer has
    edit_table(input_directory / TRANSACTIONS_FILE, lambda table: table.filter(pl.col("t_dat") > pl.min("t_dat")))
    with pytest.raises(UserError, match="does not record its sales channels"):
        Recommender("trained", *directories)


@pytest.mark.parametrize(
    "name", ["submission_model/2_lightgbm/model.txt", "submission_model/1_transformer/model.keras"]
)
def test_error_names_truncated_model(name, directories):
    path = directories[1] / "trained" / name
    path.write_bytes(path.read_bytes()[:3000])
    with pytest.raises(UserError, match=f"{name} is damaged"):
        Recommender("trained", *directories).recommend("c1")
