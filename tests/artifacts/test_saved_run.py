"""A saved run works without its cache and its experiment's directory, and on a later input."""

import shutil

import numpy as np
import polars as pl
import pytest
from helpers import (
    TRANSACTIONS_FILE,
    copy_without_last_days,
    get_directory_arguments,
    read_lists,
    read_text_table,
    run_cli,
    run_cli_process,
    write_experiment,
)

from hmrec.errors import UserError
from hmrec.insight import Recommender


def get_article_ids(items):
    return [item.article_id for item in items]


@pytest.fixture(scope="module")
def previous_directories(input_directory, tmp_path_factory):
    """The input without its last 7 days, and an output directory with a run of 005 on it."""
    root = tmp_path_factory.mktemp("previous")
    run_cli(
        "run",
        "005",
        *get_directory_arguments(copy_without_last_days(input_directory, root / "input", days=7), root / "output"),
    )
    return root / "input", root / "output"


def test_added_week_reuses_last_run_and_equals_cold_run(previous_directories, input_directory, results, tmp_path):
    output_directory = shutil.copytree(previous_directories[1], tmp_path / "output")
    stages = ("models", "tables", "item2vec")
    counts_before = [len(list(output_directory.glob(f"cache/{stage}/*/"))) for stage in stages]
    run_cli("run", "005", *get_directory_arguments(input_directory, output_directory))
    counts_after = [len(list(output_directory.glob(f"cache/{stage}/*/"))) for stage in stages]
    # The pre-ranker, the blend and its two members; one more period.
    assert np.subtract(counts_after, counts_before).tolist() == [4, 1, 1]
    for name in ("validation.parquet", "submission.csv", "submission.parquet"):
        assert (output_directory / "005_blend" / name).read_bytes() == (results / "005_blend" / name).read_bytes()


def test_predict_reproduces_submission_without_fitting_anything(input_directory, results, tmp_path):
    shutil.copytree(results / "005_blend", tmp_path / "005_blend")
    cli_arguments = get_directory_arguments(input_directory, tmp_path)
    run_cli("predict", "--to", tmp_path / "lists.csv", *cli_arguments)
    assert (tmp_path / "lists.csv").read_bytes() == (results / "005_blend/submission.csv").read_bytes()
    assert [path.parent.name for path in tmp_path.glob("cache/*/*/")] == ["shop"]


def test_run_serves_new_days_customers_and_articles(previous_directories, input_copy, tmp_path):
    output_directory = previous_directories[1]
    with (input_copy / TRANSACTIONS_FILE).open("a") as file:  # the ids sort before all others
        file.writelines(f"2030-10-23,0{index},0000000001,0.02,1\n" for index in range(300))
    articles = read_text_table(input_copy / "articles.csv")
    pl.concat([articles, articles[:1].with_columns(article_id=pl.lit("0000000001"))]).write_csv(
        input_copy / "articles.csv"
    )
    model_entries = list(output_directory.glob("cache/models/*/"))
    run_cli("predict", "--to", tmp_path / "lists.csv", *get_directory_arguments(input_copy, output_directory))
    recommendations = read_lists(tmp_path / "lists.csv")
    assert recommendations.keys() == {
        *read_text_table(input_copy / "customers.csv")["customer_id"],
        *(f"0{index}" for index in range(300)),
    }
    assert np.mean(["0000000001" in article_ids for article_ids in recommendations.values()]) > 0.5
    assert list(output_directory.glob("cache/models/*/")) == model_entries
    assert get_article_ids(Recommender("005", input_copy, output_directory).recommend("07")) == recommendations["07"]
    with pytest.raises(UserError, match="is a submission"):
        run_cli("score", tmp_path / "lists.csv", *get_directory_arguments(input_copy, output_directory))


def test_corrected_old_row_does_not_change_saved_indices(input_directory, results, input_copy):
    transactions = read_text_table(input_copy / TRANSACTIONS_FILE)
    unsold_article_id = read_text_table(input_copy / "articles.csv").join(transactions, "article_id", "anti")[
        "article_id"
    ][-1]
    pl.concat(
        [transactions[:1].with_columns(customer_id=pl.lit("0"), article_id=pl.lit(unsold_article_id)), transactions]
    ).write_csv(input_copy / TRANSACTIONS_FILE)
    recommenders = [Recommender("005", directory, results) for directory in (input_directory, input_copy)]
    expected, actual = (
        get_article_ids(recommender.similar(transactions["article_id"][-1], 3)) for recommender in recommenders
    )
    assert actual == expected
    for customer in transactions["customer_id"][-200::20]:
        expected, actual = (set(get_article_ids(recommender.recommend(customer))) for recommender in recommenders)
        assert len(actual & expected) >= 11


def test_earlier_or_unrelated_input_is_rejected(previous_directories, results, input_copy):
    with pytest.raises(UserError, match="ends on 2030-10-16; expected 2030-10-23 or later"):
        Recommender("005", previous_directories[0], results)
    for name in (TRANSACTIONS_FILE, "articles.csv"):
        read_text_table(input_copy / name).with_columns(article_id="x" + pl.col("article_id")).write_csv(
            input_copy / name
        )
    with pytest.raises(UserError, match="of its transactions are of the run's articles"):
        Recommender("005", input_copy, results)
    (input_copy / "articles.csv").unlink()
    with pytest.raises(UserError, match="lacks the attribute 'product'"):
        Recommender("005", input_copy, results)


CUSTOM_EXPERIMENT = """
import sys
sys.path.append("shared")
from hmrec.candidates import Item2Vec, same_for_all
from hmrec.pipeline import Experiment
from hmrec.rankers import SortBy

class Popular:  # has the name of a built-in source
    name, quota = "custom", 10

    def fit(self, snapshot):
        from window import DAYS
        return same_for_all(snapshot.sales(DAYS))

experiment = Experiment([Popular(), Item2Vec(quota=0)], SortBy(("custom",)), [])
"""


def test_result_needs_neither_cache_nor_experiment_directory(input_directory, tmp_path):
    write_experiment(tmp_path / "custom", CUSTOM_EXPERIMENT)
    (tmp_path / "shared").mkdir()
    (tmp_path / "shared/window.py").write_text("DAYS = 2")

    def run_command(*command):
        process = run_cli_process(*command, "--input", input_directory, cwd=tmp_path)
        assert process.returncode == 0, process.stderr
        return process.stdout

    run_command("run", "custom")
    for name in ("custom", "shared", "output/cache"):
        shutil.rmtree(tmp_path / name)
    run_command("predict", "--exp", "custom", "--to", "lists.csv")
    assert (tmp_path / "lists.csv").read_bytes() == (tmp_path / "output/custom/submission.csv").read_bytes()
    assert not (tmp_path / "output/cache/item2vec").exists()
