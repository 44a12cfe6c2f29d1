"""Tests of the conversion of raw and generated inputs to a `Dataset`."""

import numpy as np
import polars as pl
import pytest
from helpers import (
    QUICK_NETWORK,
    TRANSACTIONS_FILE,
    create_dataset,
    get_directory_arguments,
    get_set_arguments,
    read_text_table,
    run_cli,
    run_cli_process,
)
from hypothesis import given
from hypothesis import strategies as st

from hmrec.data.snapshot import take_snapshot
from hmrec.io.value_parsing import normalize_labels
from hmrec.synthetic import generate_shop

ID_STRATEGY = st.sampled_from(["7", "007", "12", "a", "B-2", "é", "0108775015", "+4470"])
TRANSACTION_STRATEGY = st.tuples(st.integers(0, 40), ID_STRATEGY, ID_STRATEGY)  # day, customer id, article id
PRODUCT_CODE_DIGITS = 7


@given(st.lists(TRANSACTION_STRATEGY, min_size=1, max_size=40), st.integers(0, 41))
def test_histories_equal_transactions_before_cutoff(tmp_path_factory, transactions, cutoff):
    dataset = create_dataset(tmp_path_factory.mktemp("histories") / "input", transactions)
    first_day = min(day for day, _, _ in transactions)
    histories = take_snapshot(dataset, cutoff).histories(np.arange(len(dataset.customer_ids)))
    days = (first_day + cutoff - histories.ago).tolist()
    customer_ids = dataset.customer_ids.gather(histories.owner)
    article_ids = dataset.article_ids.gather(histories.article)
    expected = [(day, customer, article) for day, customer, article in transactions if day < first_day + cutoff]
    assert sorted(zip(days, customer_ids, article_ids, strict=True)) == sorted(expected)


def test_hm_article_id_is_zero_padded(tmp_path):
    articles = {"article_id": ["108775015"], "product_code": ["108775"]}
    dataset = create_dataset(tmp_path / "input", [(0, "x", "0108775015"), (1, "y", "108775015")], articles=articles)
    assert dataset.article_ids.to_list() == ["0108775015"]


@pytest.mark.parametrize("id_template", ["{}", "SKU-{}", "{:05d}"])
def test_submission_preserves_id_format_of_transactions(id_template, tmp_path):
    transactions = [(day, id_template.format(day % 9), id_template.format(day * 7 % 30)) for day in range(60)]
    create_dataset(tmp_path / "input", transactions)
    run_cli("run", "001", *get_directory_arguments(tmp_path / "input", tmp_path))
    submission = read_text_table(tmp_path / "001_baseline/submission.csv")
    assert set(submission["customer_id"]) == {customer_id for _, customer_id, _ in transactions}
    assert set(" ".join(submission["prediction"]).split()) <= {article_id for _, _, article_id in transactions}


@pytest.mark.slow
def test_main_experiment_runs_on_transactions_only_and_logs_disabled_features(input_directory, tmp_path):
    transactions = read_text_table(input_directory / TRANSACTIONS_FILE)
    required_columns = transactions.select(date="t_dat", customer="customer_id", article="article_id")
    required_columns.write_csv(tmp_path / TRANSACTIONS_FILE)
    overrides = get_set_arguments(*QUICK_NETWORK, "lightgbm.trees=5")
    run_cli("run", "005", "--validate-only", "--name=minimal", *overrides, *get_directory_arguments(tmp_path, tmp_path))
    log_text = (tmp_path / "minimal/run.log").read_text()
    assert "features are disabled: price, sales_channel_id, articles.csv, customers.csv." in log_text


def test_run_keeps_unlisted_ids_and_predicts_for_customer_without_history(tmp_path):
    transactions = [(day, "unlisted" if day < 3 else "ann", f"a{day}") for day in range(20)]
    articles = {"article_id": [f"a{index}" for index in range(2, 20)]}
    create_dataset(tmp_path / "input", transactions, customers={"customer_id": ["ann", "inactive"]}, articles=articles)
    process = run_cli_process("run", "001", *get_directory_arguments(tmp_path / "input", tmp_path))
    assert "Kept 3 purchases whose customer is not listed in any table" in process.stderr
    assert "Kept 2 purchases whose article is not listed in any table" in process.stderr
    predictions = dict(read_text_table(tmp_path / "001_baseline/submission.csv").iter_rows())
    assert len(set(predictions["inactive"].split())) == 12
    assert predictions["unlisted"].split()[0] == "a2"
    assert not {"a0", "a1"} & set(predictions["unlisted"].split())


def test_generate_shop_is_deterministic_per_seed(tmp_path):
    def generate_transactions(directory_name, seed):
        generate_shop(tmp_path / directory_name, 0.001, seed, days=10)
        return (tmp_path / directory_name / TRANSACTIONS_FILE).read_bytes()

    reference_bytes = generate_transactions("reference", seed=3)
    assert generate_transactions("same_seed", seed=3) == reference_bytes
    assert generate_transactions("different_seed", seed=4) != reference_bytes


def test_generated_transactions_include_repurchases_and_product_variants(input_directory):
    transactions = read_text_table(input_directory / TRANSACTIONS_FILE).unique(["t_dat", "customer_id", "article_id"])
    article_pair_count = transactions.select("customer_id", "article_id").n_unique()
    product_code = pl.col("article_id").str.head(PRODUCT_CODE_DIGITS)
    product_pair_count = transactions.select("customer_id", product_code).n_unique()
    assert product_pair_count < 0.98 * article_pair_count
    assert article_pair_count < 0.995 * len(transactions)


def test_normalize_labels_unifies_case_unicode_and_number_formats():
    labels = pl.Series(["Caf\u00e9", "CAFE\u0301", "\uff11", "1.0"])
    assert normalize_labels(labels).to_list() == ["caf\u00e9", "caf\u00e9", "1", "1"]
