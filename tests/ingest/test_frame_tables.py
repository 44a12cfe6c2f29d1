import pandas
import polars as pl
import pytest
from helpers import TRANSACTIONS_FILE, open_test_dataset, write_small_shop

import hmrec
from hmrec.errors import UserError
from hmrec.ingest.frame_tables import open_input
from hmrec.insight import Recommender

FILES = (TRANSACTIONS_FILE, "articles.csv", "customers.csv")
ORDERS = pl.DataFrame({"date": ["2024-01-01", "2024-01-02"], "customer": ["ann", "bo"], "article": ["a", "b"]})


@pytest.fixture(scope="module")
def shop_directory(tmp_path_factory):
    return write_small_shop(tmp_path_factory.mktemp("tables") / "input", end_day=15)


def read_typed_pandas(path):
    frame = pandas.read_csv(path).convert_dtypes()
    if "t_dat" in frame:
        frame["t_dat"] = pandas.to_datetime(frame["t_dat"]).dt.tz_localize("Asia/Tokyo")
        return frame.astype({"article_id": "category", "customer_id": object})
    return frame.set_index(frame.columns[0])


@pytest.mark.parametrize("read", [pl.read_csv, pl.scan_csv, pandas.read_csv, read_typed_pandas])
def test_frames_give_the_dataset_of_their_files(read, shop_directory, tmp_path):
    tables = hmrec.Tables(*(read(shop_directory / name) for name in FILES), config=shop_directory / "shop.toml")
    with open_input(tables, tmp_path) as directory, open_input(tables, tmp_path) as second_directory:
        assert open_test_dataset(directory).fingerprint == open_test_dataset(shop_directory).fingerprint
        assert directory == second_directory


def test_tables_serve_run_backtest_and_recommender(shop_directory, tmp_path):
    orders = pl.read_csv(shop_directory / TRANSACTIONS_FILE).rename({"customer_id": "E-mail"})
    feed = pandas.DataFrame({"sku": [f"a{n}" for n in range(90)], "Tags": [["all", f"t{n % 2}"] for n in range(90)]})
    config = {
        "transactions": {"file": "ignored.csv", "customer": "E-mail"},
        "articles": {"article": "sku", "multi_valued": {"Tags": ","}},
        "customers": {"age": "absent"},
    }
    tables = hmrec.Tables(orders, feed, config=config)
    result = hmrec.run("001", tables, tmp_path)
    assert hmrec.backtest("001", tables, tmp_path, weeks=1).map12 == pytest.approx(result.map12)
    picks = Recommender("001", tables, tmp_path).predict(orders.head(1), 6, where={"Tags": "t1"}, columns="Tags")
    assert picks["customer_id", "Tags"].rows() == [(orders["E-mail"][0], "all,t1")] * 6


@pytest.mark.parametrize(
    ("tables", "message"),
    [
        (ORDERS, "must be a directory or hmrec.Tables"),
        (hmrec.Tables("orders.csv"), "^Tables.transactions must be a polars or pandas DataFrame, not str"),
        (hmrec.Tables(ORDERS.rename({"article": "sku"})), "(?s)^Tables.transactions lacks the column.*Tables.config"),
        (hmrec.Tables(ORDERS.with_columns(price=pl.Series(["1", "x"]))), "^Tables.transactions, row 2: price 'x'"),
        (hmrec.Tables(ORDERS, config={"transactions": {"dat": "x"}}), "^Tables.config: .* Did you mean 'date'"),
        (hmrec.Tables(ORDERS, config="none.toml"), "no file none.toml"),
        (hmrec.Tables(pandas.DataFrame([[1, 2]], columns=["a", "a"])), "the column a twice"),
    ],
)
def test_invalid_tables_are_rejected(tables, message, tmp_path):
    with pytest.raises(UserError, match=message):
        hmrec.run("001", tables, tmp_path)
