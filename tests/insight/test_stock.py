import polars as pl
import pytest
from helpers import TRANSACTIONS_FILE, open_test_dataset

from hmrec import load_experiment
from hmrec.cli.text import format_recommendations
from hmrec.errors import UserError
from hmrec.insight import Recommendation
from hmrec.insight.list_rules import ListRequest, RuleBuilder
from hmrec.pipeline.fold import Fold


@pytest.fixture(scope="module")
def fold(tmp_path_factory):
    directory = tmp_path_factory.mktemp("stock")
    rows = "".join(f"2020-01-01,ann,{article},1\n" for article in "abcd")
    (directory / TRANSACTIONS_FILE).write_text(f"t_dat,customer_id,article_id,Menge\n{rows}")
    (directory / "shop.toml").write_text('[transactions]\nquantity = "Menge"\n')
    dataset = open_test_dataset(directory)
    return Fold(dataset, load_experiment("001"), dataset.day_count)


def get_stocked_ids(fold, path):
    mask = RuleBuilder(fold).build_rules(ListRequest(only=path)).article_filter.within.mask
    return "".join(sorted(fold.dataset.article_ids.filter(mask)))


@pytest.mark.parametrize(
    "name", ["quantity", "Qty", "stock", "On Hand", "available", "QtyOnHand", "Variant Inventory Qty", "menge"]
)
def test_article_without_positive_quantity_is_excluded(name, fold, tmp_path):
    path = tmp_path / "stock.csv"
    path.write_text(f"article_id,{name}\na,3\nb,0\nc,-1\nunknown,5\n")
    assert get_stocked_ids(fold, path) == "a"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("article_id,qty\na,0\na,2\nb,2\nb,-2\nc,3\nc,-1\nd,0\nd,\n", "ac"),
        ("article_id,qty\na,\nb,0.0\nc,10+\n,total\n", "ac"),
        ("article_id;qty\na;1,200\nb;0\n", "a"),
        ("article_id,In stock?\na,TRUE\nb,false\nc,yes\nd,N\n", "ac"),
        ("article_id,availability\na,in stock\nb,out_of_stock\n", "a"),
        ("article_id,sold_out\na,false\nb,true\n", "a"),
        ("article_id,qty,in_stock\na,2,true\nb,0,false\nc,,false\n", "a"),
        ("article_id,qty,qty_reserved,min_stock\na,2,0,0\nb,0,1,1\n", "a"),
        ("article_id,discount,units_sold,stock_room,qty_berlin\na,0,0,north,1\nb,1,1,south,2\n", "ab"),
        ("a\nb\n\n", "ab"),
    ],
)
def test_stock_table_selects_articles_in_stock(text, expected, fold, tmp_path):
    path = tmp_path / "stock.csv"
    path.write_text(text)
    assert get_stocked_ids(fold, path) == expected


def test_parquet_stock_table_may_have_nested_columns(fold, tmp_path):
    table = pl.DataFrame({"article_id": ["a", "b"], "in_stock": [False, True], "tags": [["x"], []]})
    path = tmp_path / "stock.parquet"
    table.write_parquet(path)
    assert get_stocked_ids(fold, path) == "b"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("article_id,on_hand,available\na,1,1\nb,2,0\n", "'b' is in stock by the column 'on_hand', but not by 'avail"),
        ("article_id,qty\na,0\nb,0\nunknown,1\n", "2 of 2 articles are out of stock by 'qty'"),
        ("article_id,qty\na,1\nb,some\n", "row 3: qty 'some' is not a number"),
        ("article_id,qty_berlin\na,1\nb,0\n", "row 3: qty_berlin '0' may mean .* name the column quantity"),
        ("article_id,qty,qty\na,1,0\n", "the column qty twice"),
        ("article_id,qty\n", "lists no article"),
    ],
)
def test_ambiguous_stock_table_is_rejected(text, message, fold, tmp_path):
    path = tmp_path / "stock.csv"
    path.write_text(text)
    with pytest.raises(UserError, match=message):
        get_stocked_ids(fold, path)


def test_article_without_source_is_not_called_best_seller():
    lines = format_recommendations([Recommendation("a", "Never sold", 0.0, {}, [])]).splitlines()
    assert lines[1].strip() == "proposed by no source: added to fill the candidate list"
