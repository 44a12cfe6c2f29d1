import json
from pathlib import Path

import polars as pl
import pytest
from helpers import (
    TRANSACTIONS_FILE,
    get_directory_arguments,
    read_lists,
    read_text_table,
    run_cli,
)

from hmrec.errors import UserError


@pytest.fixture(scope="module")
def stock_file(input_directory, tmp_path_factory):
    """The path of a stock file with every 50th article, most of which have never sold, and the set of their ids."""
    ids = read_text_table(input_directory / "articles.csv")["article_id"][::50]
    path = tmp_path_factory.mktemp("stock") / "stock.txt"
    path.write_text("\ufeff" + "\r\n".join(ids.str.strip_chars_start("0")))
    return path, set(ids)


def test_filtered_lists_are_full_and_match_recommend_command(input_directory, results, stock_file, tmp_path):
    options = (
        "--count",
        110,
        "--exclude-bought",
        "--only",
        stock_file[0],
        *get_directory_arguments(input_directory, results),
    )
    run_cli("predict", "--to", tmp_path / "lists.parquet", *options)
    recommendations = pl.read_parquet(tmp_path / "lists.parquet")
    assert set(recommendations["article_id"].list.n_unique()) == set(recommendations["score"].list.len()) == {110}
    pairs = recommendations.explode("article_id", "score")
    transactions = read_text_table(input_directory / TRANSACTIONS_FILE)
    assert set(pairs["article_id"]) <= stock_file[1]
    assert not len(pairs.join(transactions, ["customer_id", "article_id"]))
    buyer = transactions.filter(pl.col("article_id").is_in(stock_file[1]))["customer_id"][-1]
    json_items = json.loads(run_cli("recommend", buyer, "--json", *options))
    assert [item["article_id"] for item in json_items] == recommendations.filter(customer_id=buyer)["article_id"][
        0
    ].to_list()


def test_list_is_short_only_when_too_few_qualify(input_directory, results, tmp_path):
    transactions = read_text_table(input_directory / TRANSACTIONS_FILE)
    _, buyer, purchased_article, *_ = transactions.row(-1)
    other_article = transactions.filter(pl.col("customer_id") != buyer)["article_id"][0]
    (tmp_path / "stock.csv").write_text(f"left;Article ID\n3;{purchased_article}\n1;{other_article}\n2;unknown\n")
    options = "--exp", "001", "--only", tmp_path / "stock.csv", "--exclude-bought"
    run_cli("predict", "--to", tmp_path / "lists.csv", *options, *get_directory_arguments(input_directory, results))
    recommendations = read_lists(tmp_path / "lists.csv")
    assert recommendations[buyer] == [other_article]
    assert max(map(sorted, recommendations.values()), key=len) == sorted([purchased_article, other_article])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--to", "lists.xlsx"], r"must end in \.csv or \.parquet"),
        (["--to", "lists.csv", "--count", 5000], "less than or equal to 1000"),
        (["--to", "lists.csv", "--only", "none.txt"], "no file none.txt"),
        (["--to", "lists.csv", "--only", "other.txt"], "lists no article of the input"),
        (["--to", "lists.csv", "--only", "wide.txt"], "one id per line"),
    ],
)
def test_invalid_options_are_rejected(options, message, input_directory, results, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("other.txt").write_text("nothing\n")
    Path("wide.txt").write_text("sku,left\n1,2\n")
    with pytest.raises(UserError, match=message):
        run_cli("predict", "--exp", "001", *options, *get_directory_arguments(input_directory, results))
