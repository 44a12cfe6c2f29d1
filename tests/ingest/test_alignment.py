"""Tests of aligning a later input to a saved run: it gives identical recommendations, or raises a UserError."""

import shutil

import polars as pl
import pytest
from helpers import (
    TRANSACTIONS_FILE,
    edit_table,
    get_directory_arguments,
    read_lists,
    read_text_table,
    run_cli,
    write_small_shop,
)
from hypothesis import example, given, settings
from hypothesis import strategies as st

import hmrec
from hmrec.errors import UserError
from hmrec.insight import Recommender

ARTICLES_FILE = "articles.csv"
CUSTOMERS_FILE = "customers.csv"
WINDOW_DAYS = {"same": (0, 42), "appended": (0, 49), "rolling": (9, 49)}  # first day, exclusive end day


@pytest.fixture(scope="module")
def output_directory(tmp_path_factory):
    """An output directory with the result `model`, trained on days 0 to 41."""
    root_directory = tmp_path_factory.mktemp("alignment")
    overrides = {
        "max_periods": 2,
        "lightgbm.trees": 30,
        "lightgbm.feature_fraction": 1,
        "item2vec.dim": 8,
        "list_size": 30,
    }
    hmrec.run(
        "004", write_small_shop(root_directory / "input"), root_directory / "output", name="model", overrides=overrides
    )
    return root_directory / "output"


def run_predict(input_directory, output_directory, *options):
    """Run `hmrec predict`, and return the recommended article ids by customer id."""
    path = input_directory.with_name("recommendations.csv")
    run_cli(
        "predict", "--exp", "model", "--to", path, *options, *get_directory_arguments(input_directory, output_directory)
    )
    return read_lists(path)


@pytest.fixture(scope="module")
def window_baselines(output_directory, tmp_path_factory):
    """For each name in WINDOW_DAYS: an unedited input directory and its recommendations."""
    directories = {
        name: write_small_shop(tmp_path_factory.mktemp(name) / "input", *days) for name, days in WINDOW_DAYS.items()
    }
    return {name: (directory, run_predict(directory, output_directory)) for name, directory in directories.items()}


# An edit modifies the input directory that it is called with. A transform maps a table to a new table.
def create_table_edit(file_name, transform):
    return lambda directory: edit_table(directory / file_name, transform)


def replace_in_config(directory, old_text, new_text):
    path = directory / "shop.toml"
    path.write_text(path.read_text().replace(old_text, new_text))


def create_config_edit(old_text, new_text):
    return lambda directory: replace_in_config(directory, old_text, new_text)


def add_attribute(directory):
    edit_table(directory / CUSTOMERS_FILE, lambda table: table.with_columns(language=pl.col("customer_id").str.tail(1)))
    replace_in_config(directory, "[customers]\nattributes = [", '[customers]\nattributes = ["language", ')


def rename_date_column(directory):
    edit_table(directory / TRANSACTIONS_FILE, lambda table: table.rename({"t_dat": "Ordered"}))
    replace_in_config(directory, "[articles]", '[transactions]\ndate = "Ordered"\n[articles]')


def rename_attribute(directory):
    edit_table(directory / ARTICLES_FILE, lambda table: table.rename({"brand": "maker"}))
    replace_in_config(directory, '"brand"', '"maker"')


def create_prepend_transform(column_name, value):
    return lambda table: pl.concat([table[:1].with_columns(pl.lit(value).alias(column_name)), table])


def create_column_transform(column_name, build_expression):
    return lambda table: table.with_columns(build_expression(pl.col(column_name))) if column_name in table else table


COMPATIBLE_EDITS = {
    "reorder transactions": create_table_edit(
        TRANSACTIONS_FILE, lambda table: table.reverse().select(reversed(table.columns))
    ),
    "reorder articles": create_table_edit(ARTICLES_FILE, lambda table: table.reverse()),
    "reorder customer columns": create_table_edit(CUSTOMERS_FILE, lambda table: table.select(reversed(table.columns))),
    "reorder article attributes": create_config_edit('"brand", "size"', '"size", "brand"'),
    "reorder customer attributes": create_config_edit('"country", "tier"', '"tier", "country"'),
    "rename a column": rename_date_column,
    "change the case of channels": create_table_edit(
        TRANSACTIONS_FILE, create_column_transform("sales_channel_id", lambda column: column.str.to_uppercase())
    ),
    "drop unsold articles": create_table_edit(
        ARTICLES_FILE, lambda table: table.filter(~pl.col("article_id").str.contains(r"^a9\d"))
    ),
    "add an unsold article": create_table_edit(ARTICLES_FILE, create_prepend_transform("article_id", "a")),
    "add a customer": create_table_edit(CUSTOMERS_FILE, create_prepend_transform("customer_id", "b")),
    "add an attribute": add_attribute,
    "add a default attribute": create_table_edit(
        ARTICLES_FILE, lambda table: table.with_columns(section_no=pl.col("article_id").str.tail(1))
    ),
}
INCOMPATIBLE_EDITS = {
    "rename an attribute": rename_attribute,
    "rename labels": create_table_edit(
        CUSTOMERS_FILE, create_column_transform("tier", lambda column: column.str.reverse())
    ),
    "rename channels": create_table_edit(
        TRANSACTIONS_FILE, create_column_transform("sales_channel_id", lambda column: column.str.reverse())
    ),
    "drop prices": create_table_edit(TRANSACTIONS_FILE, lambda table: table.drop("price")),
    "drop channels": create_table_edit(TRANSACTIONS_FILE, lambda table: table.drop("sales_channel_id")),
    "drop ages": create_table_edit(CUSTOMERS_FILE, lambda table: table.drop("age")),
    "drop an attribute": create_table_edit(ARTICLES_FILE, lambda table: table.drop("product_code")),
}


@settings(max_examples=25)
@given(
    st.sampled_from(list(WINDOW_DAYS)),
    st.lists(st.sampled_from(list(COMPATIBLE_EDITS)), unique=True, min_size=1, max_size=4),
    st.none() | st.sampled_from(list(INCOMPATIBLE_EDITS)),
)
@example("same", list(COMPATIBLE_EDITS), None)
@example("rolling", list(COMPATIBLE_EDITS), None)
def test_edited_input_gives_identical_recommendations_or_user_error(
    window_baselines, output_directory, tmp_path_factory, window_name, compatible_edit_names, incompatible_edit_name
):
    original_directory, expected = window_baselines[window_name]
    directory = shutil.copytree(original_directory, tmp_path_factory.mktemp("edited") / "input")
    for name in compatible_edit_names:
        COMPATIBLE_EDITS[name](directory)
    if incompatible_edit_name:
        INCOMPATIBLE_EDITS[incompatible_edit_name](directory)
    try:
        actual = run_predict(directory, output_directory)
    except UserError as error:
        assert incompatible_edit_name and str(directory) in str(error)
    else:
        assert {customer: actual[customer] for customer in expected} == expected


@pytest.mark.parametrize("edit_name", INCOMPATIBLE_EDITS)
def test_missing_column_or_changed_labels_are_rejected(edit_name, output_directory, tmp_path):
    directory = write_small_shop(tmp_path / "input", 9, 49)
    INCOMPATIBLE_EDITS[edit_name](directory)
    with pytest.raises(UserError, match=r"which the run was trained with|Use the same labels"):
        Recommender("model", directory, output_directory)


def test_channel_indices_are_independent_of_first_occurrence(output_directory, tmp_path):
    pairs_by_first_channel = {}
    for channel in ("Store", "Web"):
        directory = write_small_shop(tmp_path / channel, 9, 49)
        with (directory / TRANSACTIONS_FILE).open("a") as file:
            file.write(f"2024-03-12,first,a1,4.5,{channel}\n")
        snapshot = Recommender("model", directory, output_directory)._fold.snapshot
        # Skip the added row, which has the earliest date.
        channel_indices = snapshot.log.channel[1:].tolist()
        channel_labels = snapshot.frames.log["sales_channel_id"][1:].to_list()
        pairs_by_first_channel[channel] = list(zip(channel_indices, channel_labels, strict=True))
    assert pairs_by_first_channel["Store"] == pairs_by_first_channel["Web"]
    assert set(pairs_by_first_channel["Store"]) == {(1, "Store"), (2, "Web")}


def test_different_shop_with_overlapping_ids_is_rejected(output_directory, tmp_path):
    with pytest.raises(UserError, match="transactions that the run had on the same days"):
        Recommender("model", write_small_shop(tmp_path / "overlap", 30, 60, seed=1), output_directory)
    directory = write_small_shop(tmp_path / "later", 50, 80, seed=1)
    edit_table(directory / TRANSACTIONS_FILE, create_column_transform("customer_id", lambda column: column + "x"))
    with pytest.raises(UserError, match="only 0% of its transactions are by the run's customers"):
        Recommender("model", directory, output_directory)


def test_predict_accepts_later_window_and_customer_subset(output_directory, tmp_path):
    assert len(run_predict(write_small_shop(tmp_path / "later", 50, 80), output_directory)) == 156
    directory = write_small_shop(tmp_path / "subset", 0, 49)
    for file_name in (TRANSACTIONS_FILE, CUSTOMERS_FILE):
        edit_table(directory / file_name, lambda table: table.filter(pl.col("customer_id").str.ends_with("7")))
    assert set(run_predict(directory, output_directory)) == {f"c{index}" for index in range(7, 156, 10)}
    with pytest.raises(UserError, match="no customer 'c8'"):
        Recommender("model", directory, output_directory).recommend("c8")


@pytest.mark.parametrize("date", ["2024-04-24", "2024-05-20"], ids=["3 days late", "a month late"])
def test_predict_and_run_reject_late_date_outlier(date, output_directory, tmp_path):
    directory = write_small_shop(tmp_path / "input", 0, 49)
    with (directory / TRANSACTIONS_FILE).open("a") as file:
        file.write(f"{date},c1,a1,4.5,Web\n")
    with pytest.raises(UserError, match="row 2942: "):
        run_predict(directory, output_directory)
    with pytest.raises(UserError, match="row 2942: "):
        hmrec.run("001", directory, tmp_path)


def create_drop_article_transform(article_id):
    return lambda table: table.filter(pl.col("article_id") != article_id)


@pytest.mark.parametrize("has_transactions", [True, False])
def test_unlisted_article_is_never_recommended(has_transactions, window_baselines, output_directory, tmp_path):
    original_directory, original_recommendations = window_baselines["appended"]
    assert sum("a40" in articles for articles in original_recommendations.values()) > 50
    directory = shutil.copytree(original_directory, tmp_path / "input")
    file_names = [ARTICLES_FILE] if has_transactions else [ARTICLES_FILE, TRANSACTIONS_FILE]
    for file_name in file_names:
        edit_table(directory / file_name, create_drop_article_transform("a40"))
    for options in ([], ["--where", "brand!=Brand 1"]):
        recommendations = run_predict(directory, output_directory, *options).values()
        assert all(len(articles) == 12 and "a40" not in articles for articles in recommendations)
    neighbours = Recommender("model", directory, output_directory).similar("a41", count=100)
    assert "a40" not in [neighbour.article_id for neighbour in neighbours]


def test_unlisted_article_is_excluded_from_submission_but_not_validation(small_input, tmp_path):
    listed_result = hmrec.run("001", small_input, tmp_path, name="listed")
    edit_table(small_input / ARTICLES_FILE, create_drop_article_transform("a40"))
    unlisted_result = hmrec.run("001", small_input, tmp_path, name="unlisted")
    for result, is_submitted in ((listed_result, True), (unlisted_result, False)):
        assert "a40" in " ".join(read_text_table(result.folder / "validation.csv")["prediction"]).split()
        recommendations = read_lists(result.folder / "submission.csv").values()
        assert any("a40" in articles for articles in recommendations) == is_submitted


def test_articles_table_missing_most_recent_purchases_is_rejected(small_input, output_directory, tmp_path):
    edit_table(small_input / ARTICLES_FILE, lambda table: table[65:])
    with pytest.raises(UserError, match="of the last week's purchases"):
        hmrec.run("001", small_input, tmp_path)
    with pytest.raises(UserError, match="of the last week's purchases"):
        run_predict(small_input, output_directory)
    assert hmrec.run("001", small_input, tmp_path, validate_only=True).map12 > 0


def test_prepare_counts_distinct_customers(small_input, tmp_path):
    stdout = run_cli("prepare", *get_directory_arguments(small_input, tmp_path))
    assert "2,520 purchases, 156 customers, 90 articles" in stdout
