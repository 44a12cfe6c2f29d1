import gzip
import json

import polars as pl
import pytest
from helpers import create_dataset, get_directory_arguments, run_cli

from hmrec.artifacts.exposure_records import record_prediction
from hmrec.artifacts.prediction_files import Exposure
from hmrec.errors import UserError
from hmrec.runtime.progress import logger

# "idle" buys nothing in the second week.
TRANSACTIONS = [(0, "idle", "a"), (0, "y", "c d"), (7, "+46", "a"), (9, "+46", "-b"), (11, "y", "a")]
TRANSACTIONS += [(13, "z", "c d"), (13, "'+47", "c d")]
LONG_HEADER = "customer_id,rank,article_id,score,probability,Title\n"
LONG_ROWS = [
    "'+46,1,c d,2.5,0.5,'=1+1\n",
    "'+46,2,'-b,-1.5,0.25,B\n",
    "y,1,a,1,0.125,A\n",
    "y,2,c d,0,0.125,C\n",
    "idle,1,a,1,1e-2,A\n",
]
LISTS = {"customer_id": ["+46", "y", "idle"], "article_id": [["c d", "-b"], ["a", "c d"], ["a"]]}


@pytest.fixture(scope="module")
def cli_arguments(tmp_path_factory):
    root = tmp_path_factory.mktemp("score")
    create_dataset(root / "input", TRANSACTIONS, articles={"article_id": ["a", "-b", "c d"]})
    return get_directory_arguments(root / "input", root / "output")


def write_long_file(directory, rows=LONG_ROWS, name="long.csv"):
    (directory / name).write_text(LONG_HEADER + "".join(rows))
    return directory / name


@pytest.mark.parametrize("name", ["long.csv", "shuffled.csv", "long.parquet", "lists.parquet", "submission.csv"])
def test_every_format_gives_known_figures(name, cli_arguments, tmp_path):
    pl.read_csv(write_long_file(tmp_path)).write_parquet(tmp_path / "long.parquet")
    write_long_file(tmp_path, [row.replace(",2,", ",10,") for row in LONG_ROWS[1::2] + LONG_ROWS[::2]], "shuffled.csv")
    pl.DataFrame(LISTS).write_parquet(tmp_path / "lists.parquet")
    (tmp_path / "submission.csv").write_text("customer_id,prediction\n+46,c%20d -b\ny,a c%20d\nidle,a\n")
    summary = json.loads(run_cli("score", tmp_path / name, "--k", 2, "--json", *cli_arguments))
    count_keys = "buyers", "covered_buyers", "customers", "recommendations", "hits", "unknown_articles"
    assert [summary[key] for key in count_keys] == [4, 2, 3, 5, 2, 0]
    assert summary["scores"]["all_buyers"]["map@2"]["score"] == pytest.approx((1 / 4 + 1) / 4)
    assert summary["scores"]["covered_buyers"]["recall@2"] == pytest.approx({"score": 3 / 4, "standard_error": 1 / 4})
    assert summary["expected_hits"] == (pytest.approx(1.01) if name.startswith(("long", "shuffled")) else None)


def test_text_states_coverage_and_counts_only_first_k(cli_arguments, tmp_path):
    output = run_cli("score", write_long_file(tmp_path), "--k", 1, *cli_arguments)
    assert output.startswith("MAP@1 0.250000 (standard error 0.250000, 4 buyers, 2020-01-08 to 2020-01-14)")
    assert "covers 2 (50.00%) of the period's 4 buyers; the others score 0." in output
    assert "Of its 3 recommendations, 1 (33.33%) were bought; their probabilities predicted 0.6." in output
    assert "Only the first 1 of up to 2 articles" in output


def test_id_that_starts_with_quote_is_not_unescaped(cli_arguments, tmp_path):
    path = write_long_file(tmp_path, ["'+47,1,c d,1,,C\n", "'+47,2,other,1,,C\n"])
    summary = json.loads(run_cli("score", path, "--json", *cli_arguments))
    assert (summary["hits"], summary["unknown_articles"], summary["expected_hits"]) == (1, 1, None)


def test_baseline_is_paired_on_buyers_in_both_files(cli_arguments, tmp_path):
    (tmp_path / "baseline.csv").write_text("customer_id,prediction\n+46,a -b\ny,a\nz,c%20d\n")
    arguments = "score", write_long_file(tmp_path), "--baseline", tmp_path / "baseline.csv", *cli_arguments
    comparison = json.loads(run_cli(*arguments, "--json"))["baseline"]
    assert (comparison["buyers"], comparison["hits"], comparison["baseline_hits"]) == (2, 2, 3)
    assert comparison["scores"]["recall@12"]["difference"] == pytest.approx(-1 / 4)
    assert "-25.0%" in run_cli(*arguments)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (LONG_HEADER + "y,1,a,1,0.1,A\ny,1,c d,1,0.1,C\n", "row 3: customer 'y' has rank 1 twice"),
        (LONG_HEADER + "y,0.5,a,1,0.1,A\n", "row 2: rank '0.5' is not a whole number"),
        (LONG_HEADER + "y,1,a,1,12,A\n", "row 2: probability '12' is not between 0 and 1"),
        (LONG_HEADER + "y,1,,1,0.1,A\n", "row 2: article_id is empty"),
        (LONG_HEADER + "idle,1,a,1,0.1,A\n", "none of the 4 customers"),
        (LONG_HEADER, "none of the 4 customers"),
        ("customer_id,article_id,score\ny,a,1\n", "`hmrec import` takes a table of scores"),
    ],
)
def test_invalid_file_is_rejected(text, message, cli_arguments, tmp_path):
    (tmp_path / "lists.csv").write_text(text)
    with pytest.raises(UserError, match=message):
        run_cli("score", tmp_path / "lists.csv", *cli_arguments)


def test_long_file_is_rejected_for_days_that_it_was_made_from(cli_arguments, tmp_path):
    path = write_long_file(tmp_path)
    record_prediction(path, Exposure("2020-01-08"), tmp_path)
    (tmp_path / "copy.csv.gz").write_bytes(gzip.compress(path.read_bytes()))
    (tmp_path / "other.csv").write_text("customer_id,prediction\ny,a\n")
    commands = [
        ("score", path),
        ("score", tmp_path / "copy.csv.gz"),
        ("score", tmp_path / "other.csv", "--baseline", path),
        ("import", "leaked", "--validation", path),
    ]
    for command in commands:
        with pytest.raises(UserError, match="would leak"):
            run_cli(*command, *cli_arguments)
    assert "2020-01-09 to 2020-01-14" in run_cli("score", path, "--horizon", 6, *cli_arguments)


def test_until_selects_period_that_file_was_made_for(cli_arguments, tmp_path, monkeypatch):
    path = write_long_file(tmp_path)
    record_prediction(path, Exposure("2020-01-05"), tmp_path)
    messages = []
    monkeypatch.setattr(logger, "info", messages.append)
    run_cli("score", path, *cli_arguments)
    assert "--until 2020-01-12" in messages[-1]
    output = run_cli("score", path, "--until", "2020-01-12", *cli_arguments)
    assert "MAP@12 0.625000 (standard error 0.375000, 2 buyers, 2020-01-06 to 2020-01-12)" in output


def test_import_reads_escaped_ids(cli_arguments, tmp_path):
    path = write_long_file(tmp_path, [*LONG_ROWS, "z,1,a,1,0.1,A\n", "'+47,1,a,1,0.1,A\n"])
    assert "MAP@12 0.312500" in run_cli("import", "long", "--validation", path, *cli_arguments)
