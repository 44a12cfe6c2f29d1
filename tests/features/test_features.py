"""The values of the built-in features on small inputs, and their storage."""

from dataclasses import replace

import numpy as np
import pytest
from helpers import TRANSACTIONS_FILE, create_dataset, open_test_dataset, read_text_table

from hmrec.candidates import Popular, Repurchase
from hmrec.data.snapshot import take_snapshot
from hmrec.features import STANDARD_FEATURES, Baskets, Sales
from hmrec.features.storage import SavedTable, open_tables, read_column_names
from hmrec.pipeline import Experiment
from hmrec.pipeline.training_table import get_training_table
from hmrec.rankers import LightGBM
from hmrec.workflows.job import Job

TRANSACTIONS_CSV = """t_dat,customer_id,article_id,price,sales_channel_id
2020-01-01,ann,red,20,1
2020-01-01,ann,red,20,1
2020-01-05,ann,blue,20,1
2020-01-09,ann,red,20,1
2020-01-10,bob,red,10,2
2020-01-10,bob,hat,5,2
"""
NAN = float("nan")
# The decayed sales of red, blue and hat: to all customers, and to those whose previous basket was 4 to 14 days earlier.
SALES = np.array([np.exp(-9 / 2) + np.exp(-1 / 2) + 1, np.exp(-5 / 2), 1])
SEGMENT_SALES = np.array([np.exp(-1 / 2), np.exp(-5 / 2), 0])
RECENCY_LIFTS = (SEGMENT_SALES + 1) / (SEGMENT_SALES.sum() * SALES / SALES.sum() + 1)


@pytest.fixture(scope="module")
def columns(tmp_path_factory):
    """The standard features of the customer ann for the candidates red, blue and hat on 2020-01-11."""
    input_directory = tmp_path_factory.mktemp("input")
    (input_directory / TRANSACTIONS_FILE).write_text(TRANSACTIONS_CSV)
    (input_directory / "articles.csv").write_text("article_id,product_code\nred,1\nblue,1\nhat,2\n")
    (input_directory / "customers.csv").write_text("customer_id,age\nann,30\nbob,50\n")
    snapshot = take_snapshot(open_test_dataset(input_directory), 10)
    histories = snapshot.histories(np.array([0]))
    candidates = np.array([[0, 1, 2]], dtype=np.int32)
    return {
        name: values[0]
        for feature in STANDARD_FEATURES
        for name, values in feature.fit(snapshot)(histories, candidates).items()
    }


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("article_count", [2, 1, 0]),
        ("article_units", [3, 1, 0]),
        ("article_days_since", [2, 6, NAN]),
        ("article_interval", [8, NAN, NAN]),
        ("article_short", [np.exp(-10 / 14) + np.exp(-2 / 14), np.exp(-6 / 14), 0]),
        ("product_count", [3, 3, 0]),
        ("product_days_since", [2, 2, NAN]),
        ("sales_3d", [2 / 3, 0, 1 / 3]),
        ("days_unsold", [1, 6, 1]),
        ("price_cut_1d", [np.log(2) / 2, NAN, 0]),
        ("age_sales_3d", [1 / 21, 0, 0]),
        ("age_gap", [30 - (110 + 5 * 38) / 8, 30 - (30 + 5 * 38) / 6, 30 - (50 + 5 * 38) / 6]),
        ("customer_baskets", [3]),
        ("customer_interval", [4]),
        ("launched_since_visit", np.log([3 / 11, 3 / 7, 3 / 2])),
        ("launched_since_product", [np.log(3 / 11), np.log(3 / 7), NAN]),
        ("customer_early_share", [3 / 4]),
        ("product_loyalty", [2 / 7, 2 / 7, 0]),
        ("buyer_loyalty", [(1 + 6 / 7) / 5, (1 + 6 / 7) / 4, 0]),
        # The last day has only new buyers, and she is a returning one.
        ("recency_lift_short", np.log(RECENCY_LIFTS)),
        # She is the only buyer on her days, so her expected purchases equal her actual ones.
        ("article_affinity", [0, 0, 0]),
    ],
)
def test_feature_equals_reference_value(name, expected, columns):
    np.testing.assert_allclose(columns[name], expected, atol=1e-5)


def test_open_tables_concatenates_features_and_applies_recency_weights(small_input, tmp_path):
    job = Job(Experiment([Repurchase(), Popular()], LightGBM(), list_size=20), small_input, tmp_path)
    older_table = replace(get_training_table(job.create_fold(14)), recency_weight=1)
    newer_table = replace(get_training_table(job.create_fold(21)), recency_weight=2)
    older = open_tables([older_table], older_table.names)
    newer = open_tables([newer_table], older_table.names)
    combined = open_tables([older_table, newer_table], older_table.names)
    assert combined.features[:].tobytes() == older.features[:].tobytes() + newer.features[:].tobytes()
    recency_weights = combined.weights / np.concatenate([older.weights, newer.weights])
    assert recency_weights / recency_weights[0] == pytest.approx([1] * len(older) + [2] * len(newer))
    assert recency_weights.mean() == pytest.approx(1)


def test_deleted_table_raises_instead_of_reading_as_empty(tmp_path):
    with pytest.raises(FileNotFoundError):
        read_column_names(tmp_path)
    with pytest.raises(FileNotFoundError):
        open_tables([SavedTable(tmp_path, ("price",), (), "digest")], ("price",))


def test_sales_last_year_uses_same_weekdays(tmp_path):
    transactions = [(0, "x", "early"), (1, "x", "first"), (7, "x", "last"), (7, "y", "last"), (8, "x", "late")]
    transactions += [(day, "x", "late") for day in range(30, 366, 30)]
    snapshot = take_snapshot(create_dataset(tmp_path / "input", transactions), 365)
    columns = Sales().fit(snapshot)(snapshot.histories(np.array([0])), np.arange(4)[None])
    assert columns["sales_last_year"][0] == pytest.approx([0, 1 / 3, 2 / 3, 0])


def test_hide_histories_removes_purchases_from_postal_sales(input_copy, tmp_path):
    customers = read_text_table(input_copy / "customers.csv")
    customers.with_columns(postal_code="customer_id").write_csv(input_copy / "customers.csv")  # one customer per area
    fold = Job("004", input_copy, tmp_path, ("hide_histories=0.5", "without=item2vec")).create_fold(28)
    table = fold.build_labelled_table(fold.ground_truth.customers)
    has_history = fold.snapshot.histories(table.histories.customers).lengths > 0
    has_visible_history = table.histories.lengths > 0
    assert 0.3 < has_visible_history[has_history].mean() < 0.7
    postal_sales = table.column("postal_sales_90d")
    assert postal_sales[has_visible_history].any()
    assert not postal_sales[~has_visible_history].any()


def test_basket_features_describe_last_basket_with_candidate(tmp_path):
    rows = [
        "customer_id,t_dat,article_id,price",
        "ann,2020-01-01,red,9",
        "ann,2020-01-02,red,20",
        "ann,2020-01-02,red,20",
        "ann,2020-01-02,blue,30",
        "ann,2020-01-02,hat,10",
        "ann,2020-01-03,blue,30",
        "bob,2020-01-04,coat,1",
    ]
    input_directory = tmp_path / "input"
    input_directory.mkdir()
    (input_directory / TRANSACTIONS_FILE).write_text("".join(f"{row}\n" for row in rows))
    (input_directory / "articles.csv").write_text("article_id,product_code\nred,1\nblue,1\nhat,2\ncoat,3\n")
    dataset = open_test_dataset(input_directory)
    snapshot = take_snapshot(dataset, 4)
    candidates = np.array([[dataset.article_ids.index_of(name) for name in ("red", "blue", "hat", "coat")]])
    columns = Baskets().fit(snapshot)(snapshot.histories(np.array([0])), candidates)
    expected = {
        "basket_size": [3, 1, 3, NAN],
        "basket_units": [2, 1, 1, NAN],
        "basket_unit_share": [1 / 2, 1, 1 / 4, NAN],
        "basket_spend_share": [1 / 2, 1, 1 / 8, NAN],
        "basket_relative_price": [1, 1, 1 / 2, NAN],
        "basket_same_product": [2, 1, 1, NAN],
        "product_basket_size": [1, 1, 3, NAN],
    }
    for name, values in expected.items():
        np.testing.assert_allclose(columns[name][0], values, err_msg=name)
