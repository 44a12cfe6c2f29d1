"""Frames as features and sources: their contents, the inference of their keys, and side files."""

import datetime

import numpy as np
import polars as pl
import pytest
from helpers import TRANSACTIONS_FILE, create_dataset, open_test_dataset

from hmrec.candidates import FrameSource
from hmrec.data.snapshot import take_snapshot
from hmrec.errors import UserError
from hmrec.features import FrameFeature, SideFile
from hmrec.workflows.job import Job

TRANSACTIONS_CSV = """t_dat,customer_id,article_id,price,Coupon
2020-01-02,bob,hat,5,2
2020-01-01,ann,red,20,
2020-01-01,ann,blue,20,1.5
2020-01-02,ann,red,-20,7
2020-01-03,cy,new,1,future
"""
NAN = float("nan")


@pytest.fixture
def coupon_snapshot(tmp_path):
    """A snapshot before 2020-01-03, with extra columns in each table, an unsold article and an inactive customer."""
    (tmp_path / TRANSACTIONS_FILE).write_text(TRANSACTIONS_CSV)
    (tmp_path / "articles.csv").write_text("article_id,Kind,Weight\nred,top,3\nblue,top,4\nhat,hat,\nunsold,hat,1\n")
    (tmp_path / "customers.csv").write_text("customer_id,Town\nann,Oslo\nbob,Rome\nidle,Oslo\n")
    return take_snapshot(open_test_dataset(tmp_path).with_unsold(2), 2)


def create_batch(snapshot):
    """Return the histories of the customers ann, bob and idle, each with the candidates red, hat and unsold."""
    customers = snapshot.frames.numbers(pl.Series("customer_id", ["ann", "bob", "idle"]))
    articles = snapshot.frames.numbers(pl.Series("article_id", ["red", "hat", "unsold"]))
    return snapshot.histories(customers), np.tile(articles, (3, 1))


def test_frames_have_input_ids_and_extra_columns_but_no_future_rows(coupon_snapshot):
    transactions = coupon_snapshot.frames.log.select(pl.col("t_dat").cast(str), "customer_id", "article_id", "coupon")
    assert transactions.rows() == [
        ("2020-01-01", "ann", "blue", 1.5),
        ("2020-01-01", "ann", "red", None),
        ("2020-01-02", "bob", "hat", 2),
    ]
    assert coupon_snapshot.frames.recent(1)["coupon"].to_list() == [2]
    assert dict(coupon_snapshot.frames.articles["article_id", "weight"].rows()) == {
        "blue": 4,
        "red": 3,
        "hat": None,
        "unsold": 1,
    }
    assert dict(coupon_snapshot.frames.customers.rows()) == {"ann": "Oslo", "bob": "Rome", "idle": "Oslo"}


def test_frames_keep_original_channel_values(small_input, tmp_path):
    transactions = Job("001", small_input, tmp_path).create_scored_fold().snapshot.frames.log
    is_store = transactions["customer_id"].str.slice(1).cast(pl.Int32) % 3 == 0
    assert (transactions["sales_channel_id"] == is_store.replace_strict({True: "Store", False: "Web"})).all()


def create_row_counter(keys):
    """Return a frame function that counts the transactions by `keys`."""

    def count_rows(snapshot):
        frames = snapshot.frames
        return frames.log.join(frames.articles, "article_id").join(frames.customers, "customer_id").group_by(keys).len()

    return count_rows


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        (["customer_id"], [[2], [1], [NAN]]),
        (["article_id"], [[1, 1, NAN]] * 3),
        (["customer_id", "article_id"], [[1, NAN, NAN], [NAN, 1, NAN], [NAN] * 3]),
        (["customer_id", "kind"], [[2, NAN, NAN], [NAN, 1, 1], [NAN] * 3]),
        (["town", "kind"], [[2, NAN, NAN], [NAN, 1, 1], [2, NAN, NAN]]),
    ],
)
def test_frame_is_joined_by_key_columns(keys, expected, coupon_snapshot):
    histories, candidates = create_batch(coupon_snapshot)
    featurize = FrameFeature(create_row_counter(keys)).fit(coupon_snapshot)
    np.testing.assert_array_equal(featurize(histories, candidates)["len"], expected)
    if keys != ["customer_id"]:  # a source needs an article key
        scores = FrameSource(create_row_counter(keys)).fit(coupon_snapshot)(histories)
        np.testing.assert_array_equal(scores.columns(candidates)["score"], np.nan_to_num(expected))


def test_side_file_is_joined_by_id(coupon_snapshot, tmp_path):
    (tmp_path / "margins.csv").write_text("Article ID;Rate;Note\nhat;0,5;ok\nunsold;2;\nelsewhere;9;size 9\n")
    side_file = SideFile(tmp_path / "margins.csv")
    batch = create_batch(coupon_snapshot)
    np.testing.assert_equal(side_file.fit(coupon_snapshot)(*batch), {"margins_rate": [[NAN, 0.5, 2]] * 3})
    side_file.path.write_text("article,qty,new\nred,7,TRUE\nhat,,false\n")
    expected = {"margins_qty": [[7, NAN, NAN]] * 3, "margins_new": [[1, 0, NAN]] * 3}
    np.testing.assert_equal(side_file.fit(coupon_snapshot)(*batch), expected)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "lacks the column article_id or customer_id"),
        ("name,rate\nhat,1\n", "lacks the column article_id or customer_id"),
        ("article_id,rate\n", "has no numbers"),
        ("article_id,note\nhat,ok\n", "has no numbers"),
        ("article_id,rate\nhat,1\nred,high\n", "row 3: rate 'high' is not a number"),
        ("article_id,rate\nhat,1\n1.08775E+08,2\n", "row 3: .* was rounded by a spreadsheet"),
    ],
)
def test_invalid_side_file_is_rejected(text, message, coupon_snapshot, tmp_path):
    (tmp_path / "margins.csv").write_text(text)
    with pytest.raises(UserError, match=message):
        SideFile(tmp_path / "margins.csv").fit(coupon_snapshot)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda snapshot: snapshot.frames.log.select("customer_id", "price"), "several rows for one customer_id"),
        (lambda snapshot: snapshot.frames.articles, "'kind' .* is String"),
        (lambda snapshot: pl.DataFrame({"value": [1]}), "must return customer_id, article_id or both"),
        (lambda snapshot: pl.DataFrame({"article_id": [7], "value": [1]}), "No row of"),
        (lambda snapshot: {"value": 1}, "must return a polars frame"),
    ],
)
def test_invalid_frame_is_rejected(function, message, coupon_snapshot):
    with pytest.raises(UserError, match=message):
        FrameFeature(function).fit(coupon_snapshot)


def create_snapshot(directory, transactions):
    """Return the snapshot after `transactions`, (day, customer, article) rows, with columns of several types."""
    articles = {
        "article_id": ["a", "b", "c", "d"],
        "section_no": [1, 2, 3, 3],
        "colour": ["red", "blue", "red", "red"],
        "price": [5, 6, 7, 8],
        "weight": [1, 2, 3, 4],
        "rating": [1.5, 2.5, 3.5, 4.5],
        "country": ["NO", "IT", "NO", "NO"],
    }
    customers = {"customer_id": ["ann", "bob"], "age": [20, 31], "country": ["IT", "NO"]}
    dataset = create_dataset(directory / "input", transactions, articles=articles, customers=customers)
    return take_snapshot(dataset, dataset.day_count)


@pytest.fixture(scope="module")
def snapshot(tmp_path_factory):
    """A snapshot in which ann has bought a and b, and bob has bought a, c and d."""
    transactions = [(0, "ann", "a"), (0, "bob", "c"), (0, "bob", "d"), (1, "ann", "b"), (1, "bob", "a")]
    return create_snapshot(tmp_path_factory.mktemp("keys"), transactions)


def create_aggregation(keys, *aggregates, days=90):
    """Return a frame function that computes `aggregates` and a row count by `keys`, over the last `days` days."""

    def aggregate_rows(snapshot):
        frames = snapshot.frames
        rows = frames.recent(days).drop("price").join(frames.articles, "article_id")
        rows = rows.join(frames.customers.drop("country"), "customer_id", "left")
        return rows.group_by(keys).agg(*aggregates, row_count=pl.len())

    return aggregate_rows


def compute_columns(feature, snapshot):
    """Return the columns of `feature` for the customer ann and the candidates a and b."""
    customers = snapshot.frames.numbers(pl.Series("customer_id", ["ann"]))
    candidates = snapshot.frames.numbers(pl.Series("article_id", ["a", "b"]))[None]
    columns = feature.fit(snapshot)(snapshot.histories(customers), candidates)
    return {name: values[0].tolist() for name, values in columns.items()}


@pytest.mark.parametrize("component_class", [FrameFeature, FrameSource])
@pytest.mark.parametrize(
    ("keys", "aggregate"),
    [
        (["customer_id"], pl.max("price")),
        (["customer_id"], pl.max("weight")),
        (["customer_id"], pl.sum("weight")),
        (["customer_id"], pl.max("rating")),
        (["customer_id"], pl.max("section_no")),
        (["customer_id"], pl.n_unique("section_no")),
        (["customer_id"], pl.max("weight") > 2),
        (["customer_id", "section_no"], pl.max("weight")),
        (["section_no"], pl.max("price")),
        (["colour"], pl.max("weight")),
        (["article_id"], pl.mean("age")),
        (["article_id"], pl.max("age")),
    ],
)
def test_value_column_with_table_column_name_is_rejected(keys, aggregate, component_class, snapshot):
    name = aggregate.meta.output_name()
    with pytest.raises(UserError, match=f"'{name}' of 'aggregate_rows' is ambiguous.*rename it.*keys=.*'{name}'"):
        component_class(create_aggregation(keys, aggregate)).fit(snapshot)


def test_key_with_unmatched_values_is_rejected_unless_categorical(snapshot):
    with pytest.raises(UserError, match=r"'age' .* none of them has the value 2\.0"):
        FrameFeature(create_aggregation(["article_id", pl.col("age") // 10])).fit(snapshot)
    margins = pl.DataFrame({"section_no": [1, 2, 99], "margin": [5, 6, 7]})
    assert compute_columns(FrameFeature(lambda _: margins), snapshot) == {"margin": [5, 6]}


@pytest.mark.parametrize(
    "keys",
    [
        ["customer_id", "section_no"],
        ["customer_id", "weight"],
        ["customer_id", "rating"],
        ["customer_id", "price"],
        ["customer_id", "section_no", "colour"],
        ["article_id", "age"],
        ["age", "section_no"],
    ],
)
def test_numeric_group_column_is_inferred_as_key(keys, snapshot):
    assert compute_columns(FrameFeature(create_aggregation(keys)), snapshot) == {"row_count": [1, 1]}


@pytest.mark.parametrize("key", ["section_no", "colour"])
@pytest.mark.parametrize(("days", "expected"), [(1, [NAN, 1]), (0, [NAN, NAN])])
def test_key_is_inferred_with_at_most_one_row_per_customer(key, days, expected, snapshot):
    feature = FrameFeature(create_aggregation(["customer_id", key], days=days))
    np.testing.assert_equal(compute_columns(feature, snapshot), {"row_count": expected})


def test_integer_key_is_inferred_with_few_single_transaction_customers(tmp_path):
    snapshot = create_snapshot(tmp_path, [(0, "ann", "a"), (0, "bob", "b")])
    feature = FrameFeature(create_aggregation(["customer_id", "weight"]))
    np.testing.assert_equal(compute_columns(feature, snapshot), {"row_count": [1, NAN]})


def test_only_categorical_key_is_inferred_with_many_single_transaction_customers(tmp_path):
    snapshot = create_snapshot(tmp_path, [(0, "ann", "a"), *((0, f"c{index}", "b") for index in range(60))])
    feature = FrameFeature(create_aggregation(["customer_id", "section_no"]))
    np.testing.assert_equal(compute_columns(feature, snapshot), {"row_count": [1, NAN]})
    with pytest.raises(UserError, match=r"'weight' .* is ambiguous"):
        FrameFeature(create_aggregation(["customer_id"], pl.max("weight"))).fit(snapshot)


@pytest.mark.parametrize(
    ("keys", "expected"),
    [(["customer_id"], {"price": [6], "row_count": [2]}), (["customer_id", "price"], {"row_count": [NAN, 2]})],
)
def test_explicit_keys_resolve_ambiguous_column(keys, expected, snapshot):
    feature = FrameFeature(create_aggregation(["customer_id"], pl.max("price")), keys=keys)
    np.testing.assert_equal(compute_columns(feature, snapshot), expected)


def test_explicit_keys_allow_table_column_as_source_score(snapshot):
    source = FrameSource(lambda snapshot: snapshot.frames.customers.select("age", article_id=pl.lit("b")), keys=())
    with pytest.raises(UserError, match="several rows for one article_id"):
        source.fit(snapshot)
    source = FrameSource(lambda _: pl.DataFrame({"article_id": ["a", "b"], "age": [20, 31]}), keys=["article_id"])
    top_articles = source.fit(snapshot)(snapshot.histories(np.array([0]))).top(2)[0]
    assert snapshot.frames.articles["article_id"].gather(top_articles).to_list() == ["b", "a"]


def test_key_in_both_tables_requires_table_prefix(snapshot):
    rates = pl.DataFrame({"country": ["NO", "IT"], "rate": [1, 2]})
    for keys in (None, ["country"]):
        with pytest.raises(UserError, match=r"'country' .* both .*rename it.*'articles\.country'"):
            FrameFeature(lambda _: rates, keys).fit(snapshot)
    assert compute_columns(FrameFeature(lambda _: rates, ["articles.country"]), snapshot) == {"rate": [1, 2]}
    assert compute_columns(FrameFeature(lambda _: rates, ["customers.country"]), snapshot) == {"rate": [2]}


@pytest.mark.parametrize("key", ["weight", "row_count", "article_id", "customers.section_no"])
def test_invalid_explicit_key_is_rejected(key, snapshot):
    with pytest.raises(UserError, match=f"`keys` of 'aggregate_rows' include '{key}'"):
        FrameFeature(create_aggregation(["customer_id", "section_no"]), [key]).fit(snapshot)


def test_side_file_value_column_is_not_inferred_as_key(snapshot, tmp_path):
    (tmp_path / "section.csv").write_text("customer_id,no,rate\nann,2,3\n")
    assert compute_columns(SideFile(tmp_path / "section.csv"), snapshot) == {"section_no": [2], "section_rate": [3]}


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *(("x", text) for text in ("2020-09-01", "2020/9/1 10:30", "2020-09-01T10:30:00Z", "01.09.2020", "9/13/20")),
        *(("x", text) for text in ("1 Sep 2020", "1-Sep-20", "September 1, 2020", "2020-09", "2020-W36", "Sep 2020")),
        ("x", 20200901),
        ("x", datetime.date(2020, 9, 1)),
        ("x", datetime.datetime(2020, 9, 1, 10, tzinfo=datetime.UTC)),
        ("updated_at", 1598954400),
        ("eventTime", 1598954400123),
        ("sales_week", 202036),
        *((name, 36) for name in ("Date", "t_dat", "launchDate", "week", "Week No", "month", "day", "as_of")),
    ],
)
def test_side_file_with_date_column_is_rejected(name, value, snapshot, tmp_path):
    table = pl.DataFrame({"article_id": ["a", "b"], "rate": [1, 2], name: [value, None]})
    table.write_csv(tmp_path / "side.csv")
    table.write_parquet(tmp_path / "side.parquet")
    for file_name in ("side.csv", "side.parquet"):
        with pytest.raises(UserError, match=rf"date column '{name}'.*Drop the column.*frames\.first_day"):
            SideFile(tmp_path / file_name).fit(snapshot)


def test_side_file_keeps_numeric_columns_that_are_not_dates(snapshot, tmp_path):
    names = "days_in_stock", "lead_time", "sales_last_week", "units_per_month", "days_since_launch_date", "model_year"
    columns = {name: [3, 2019] for name in names} | {"revenue": [20200901, 1598954400]}
    pl.DataFrame({"article_id": ["a", "b"], "size": ["10 x 20", "36/38"]} | columns).write_csv(tmp_path / "side.csv")
    expected = {f"side_{name}": np.float32(values).tolist() for name, values in columns.items()}
    assert compute_columns(SideFile(tmp_path / "side.csv"), snapshot) == expected


def test_date_column_is_rejected_with_warm_cache(snapshot, tmp_path):
    path = tmp_path / "side.csv"
    path.write_text("article_id,rate\na,1\n")
    SideFile(path).fit(snapshot)
    path.write_text("article_id,rate,date\na,1,2020-09-01\n")
    for _ in range(2):
        with pytest.raises(UserError, match="date column 'date'"):
            SideFile(path).fit(snapshot)
