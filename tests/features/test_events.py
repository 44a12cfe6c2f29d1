"""Events in a snapshot, and the source and the features that read them."""

import numpy as np
import polars as pl
import pytest
from helpers import TRANSACTIONS_FILE, edit_table, open_test_dataset, read_lists, read_text_table

from hmrec import run
from hmrec.candidates import Popular, RecentEvents
from hmrec.data.snapshot import take_snapshot
from hmrec.errors import UserError
from hmrec.features import EventCounts, SharedValues
from hmrec.insight import Recommender
from hmrec.pipeline import Experiment
from hmrec.pipeline.fold import Fold
from hmrec.rankers import LightGBM
from hmrec.synthetic import generate_shop

TRANSACTIONS_CSV = """date,customer,article,qty,kind
2019-12-30,eve,hat,,View
2020-01-01,ann,red,1,buy
2020-01-03,ann,red,-1,buy
2020-01-07,ann,blue,,view
2020-01-07,ann,blue,,view
2020-01-10,ann,blue,n.a.,view
2020-01-10,ann,new,,cart
2020-01-10,bob,hat,1,buy
2020-01-11,bob,blue,1,buy
2020-01-11,ann,late,,share
2020-03-30,bob,blue,-1,buy
"""
CONFIG = """[transactions]
event = "kind"
purchase = ["buy"]
[articles]
attributes = ["tags"]
multi_valued = { tags = "," }
"""
NAN = float("nan")
EXPERIMENT = Experiment([RecentEvents(), Popular()], LightGBM(trees=5), [EventCounts()], list_size=20, max_periods=2)


@pytest.fixture(scope="module")
def snapshot(tmp_path_factory):
    """The snapshot before 2020-01-11."""
    directory = tmp_path_factory.mktemp("input")
    (directory / TRANSACTIONS_FILE).write_text(TRANSACTIONS_CSV)
    (directory / "shop.toml").write_text(CONFIG)
    (directory / "articles.csv").write_text('article_id,product_code,tags\nred,1,"a,b"\nblue,1,"b,c"\nhat,2,\n')
    return take_snapshot(open_test_dataset(directory).with_unsold(10), 10)


def get_histories(snapshot, customer_id):
    return snapshot.histories(snapshot.frames.numbers(pl.Series("customer_id", [customer_id])))


def test_frame_has_events_before_cutoff(snapshot):
    assert snapshot.frames.events.select(pl.col("t_dat").dt.day(), "customer_id", "article_id", "event").rows() == [
        (30, "eve", "hat", "view"),
        (3, "ann", "red", "return"),
        (7, "ann", "blue", "view"),
        (7, "ann", "blue", "view"),
        (10, "ann", "blue", "view"),
        (10, "ann", "new", "cart"),
    ]
    assert snapshot.frames.log["article_id"].to_list() == ["red", "hat"]
    assert snapshot.frames.articles["article_id"].to_list() == ["red", "hat", "blue", "new"]


def test_hidden_customer_has_no_events(snapshot):
    histories = get_histories(snapshot, "ann")
    hidden_snapshot = snapshot.hide_customers(np.arange(len(snapshot.customers.age)) == histories.customers[0])
    assert hidden_snapshot.frames.events["customer_id"].to_list() == ["eve"]
    assert len(hidden_snapshot.recent_events(99)) == 1
    assert hidden_snapshot.event_histories(histories.customers)["view"].lengths.tolist() == [0]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("event_view_pair_days_since", [NAN, NAN, 1, NAN]),
        ("event_view_pair_days", [0, 0, 2, 0]),
        ("event_view_pair_short", [0, 0, np.sqrt(2) * np.exp(-4 / 3) + np.exp(-1 / 3), 0]),
        ("event_view_pair_product_days_since", [1, NAN, 1, NAN]),
        ("event_view_article_days_since", [NAN, 12, 1, NAN]),
        ("event_cart_customer_days_since", [1]),
        ("event_return_pair_days_after_purchase", [2, NAN, NAN, NAN]),
        ("tags_values_max_share", np.array([1, NAN, 1, NAN]) / (1 + np.exp(10 / 360))),
        ("tags_values_mean_share", np.array([1, NAN, 0.5, NAN]) / (1 + np.exp(10 / 360))),
    ],
)
def test_feature_equals_reference_value(name, expected, snapshot):
    arguments = get_histories(snapshot, "ann"), np.arange(4, dtype=np.int32)[None]
    columns = EventCounts().fit(snapshot)(*arguments) | SharedValues().fit(snapshot)(*arguments)
    np.testing.assert_allclose(columns[name][0], expected, atol=1e-5)


@pytest.mark.parametrize(("customer_id", "expected"), [("ann", [2, 3, -1]), ("eve", [1, -1, -1]), ("bob", [-1] * 3)])
def test_source_proposes_viewed_and_carted_but_not_returned_articles(customer_id, expected, snapshot):
    assert RecentEvents().fit(snapshot)(get_histories(snapshot, customer_id)).top(3)[0].tolist() == expected


def test_input_without_events_gets_no_event_column_or_quota(dataset):
    fold = Fold(dataset, EXPERIMENT, dataset.day_count)
    assert fold.retrieval.quotas == {"popular": 10}
    assert not [name for name in fold.build_table(np.arange(3)).names if "event" in name]
    assert fold.snapshot.frames.events.shape == (0, 4)


def test_generated_events_leave_purchases_unchanged(tmp_path):
    for name, has_events in (("plain", False), ("events", True), ("events", True)):
        generate_shop(tmp_path / name, scale=0.001, seed=2, days=20, events=has_events)
    rows = read_text_table(tmp_path / "events" / TRANSACTIONS_FILE)
    purchases = rows.filter(event="purchase").drop("event")
    assert purchases.equals(read_text_table(tmp_path / "plain" / TRANSACTIONS_FILE))
    assert 20 < len(rows) / len(purchases) < 30


def test_result_matches_event_types_of_later_input_by_name(tmp_path):
    def recommend():
        return [item.article_id for item in Recommender("mine", directory, tmp_path).recommend("browser")]

    directory = tmp_path / "input"
    generate_shop(directory, scale=0.002, seed=2, days=28, events=True)
    path = directory / TRANSACTIONS_FILE
    rows = read_text_table(path)
    # This type is absent from all training periods, and this customer has no purchase.
    late_event = rows.tail(1).with_columns(customer_id=pl.lit("browser"), event=pl.lit("share"))
    pl.concat([rows, late_event]).write_csv(path)
    (directory / "sample_submission.csv").unlink()
    stored_lists = read_lists(run(EXPERIMENT, directory, tmp_path, name="mine").folder / "submission.csv")
    assert recommend() == stored_lists["browser"]
    assert late_event["article_id"].item() in stored_lists["browser"]

    # The earliest event now has the last type, so all types have other indices. It is too old to change a feature.
    early_event = rows.head(1).with_columns(t_dat=pl.lit("2020-01-01"), event=pl.lit("share"))
    pl.concat([early_event, rows, late_event]).write_csv(path)
    assert recommend() == stored_lists["browser"]
    edit_table(path, lambda table: table.with_columns(pl.col("event").replace("view", "click")))
    with pytest.raises(UserError, match=r"has the event types .*'click'.* but the run was trained with"):
        recommend()
