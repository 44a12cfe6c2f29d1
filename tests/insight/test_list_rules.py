import json
from pathlib import Path

import pandas
import polars as pl
import pytest
from helpers import read_text_table, run_cli

from hmrec.errors import UserError
from hmrec.insight.list_models import RunModel

PAIR = ["customer_id", "article_id"]


def get_lists(picks):
    return dict(picks.group_by("customer_id", maintain_order=True).agg("article_id").rows())


def test_long_file_has_submission_lists_and_equals_python_frame(shop, tmp_path):
    run_cli("predict", "--to", tmp_path / "picks.parquet", "--long", "--columns", "Title, price", *shop.arguments)
    picks = pl.read_parquet(tmp_path / "picks.parquet")
    assert picks.columns == ["customer_id", "rank", "article_id", "score", "probability", "Title", "price"]
    assert picks.equals(shop.recommender.predict(columns=["Title", "price"]))
    submission = read_text_table(shop.output_directory / "short/submission.csv")
    assert list(get_lists(picks).items()) == [(customer, ids.split()) for customer, ids in submission.rows()]
    assert picks["rank"].to_list() == [*range(1, 13)] * 156
    assert picks["Title"].equals(picks.join(shop.articles, "article_id", maintain_order="left")["Title_right"])


def test_csv_cells_that_look_like_formulas_are_quoted(shop, tmp_path):
    run_cli("predict", "--to", tmp_path / "picks.csv", "--long", "--columns", "Title", *shop.arguments)
    picks = read_text_table(tmp_path / "picks.csv")
    assert set(picks["Title"]) == {"'=1+1", "'+1 shirt", "-5", "'@home", "'-x", 'Plain, "quoted"'}
    assert "'+467" in picks["customer_id"]


def test_customers_are_served_in_their_order_with_unchanged_lists(shop, monkeypatch):
    expected = shop.recommender.predict()
    ranked_counts = []
    rank_articles = RunModel.rank_articles

    def count_customers(model, customers, *arguments):
        ranked_counts.append(len(customers))
        return rank_articles(model, customers, *arguments)

    monkeypatch.setattr(RunModel, "rank_articles", count_customers)
    ids = ["c9", "unknown", "c155", "c9", "+467"]
    for customers in (ids, pl.Series(ids), pandas.Series(ids), pandas.DataFrame({"Customer ID": ids})):
        picks = shop.recommender.predict(customers)
        assert picks.equals(pl.concat(expected.filter(customer_id=name) for name in ("c9", "c155", "+467")))
    assert ranked_counts == [3] * 4


@pytest.mark.parametrize(
    "text", ["\ufeffc9\r\n'+467\r\n\r\n", "Subscribers\n\nname;Customer ID\nAnn;c9\nBo;+467\n", "customer_id\nc9\n+467"]
)
def test_customers_file_is_a_list_or_a_table(text, shop, tmp_path):
    (tmp_path / "subscribers.csv").write_text(text)
    assert shop.recommender.predict(tmp_path / "subscribers.csv", 1)["customer_id"].to_list() == ["c9", "+467"]


@pytest.mark.parametrize(
    "options", [["last.csv"], ["last.parquet"], ["last.csv", "--long"], ["last.parquet", "--long"]]
)
def test_any_earlier_prediction_can_be_excluded(options, shop, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_cli("predict", "--count", 15, "--to", *options, *shop.arguments)
    picks = shop.recommender.predict(count=20, exclude=options[0], exclude_bought=True)
    assert picks.join(shop.recommender.predict(count=15), PAIR).is_empty()
    assert picks.join(shop.transactions, PAIR).is_empty()
    assert len(picks) == 156 * 20


def test_exclusion_affects_only_its_pairs(shop, tmp_path):
    lists = get_lists(shop.recommender.predict(["c1", "c2"], 3))
    pairs = [("c1", lists["c1"][0]), ("gone", lists["c2"][0]), ("c2", "gone")]
    (tmp_path / "empty.csv").write_text("customer_id,article_id\n")
    for exclude in (pairs, pandas.DataFrame(pairs, columns=PAIR), [tmp_path / "empty.csv", *pairs]):
        assert get_lists(shop.recommender.predict(["c1", "c2"], 2, exclude=exclude)) == {
            "c1": lists["c1"][1:],
            "c2": lists["c2"][:2],
        }


def test_cap_keeps_the_best_article_of_each_product(shop):
    capped_lists = get_lists(shop.recommender.predict(count=5, max_per={"product": 1}))
    ranking = shop.recommender.predict(count=20, columns="product_code").unique(
        ["customer_id", "product_code"], keep="first", maintain_order=True
    )
    assert capped_lists == {customer: articles[:5] for customer, articles in get_lists(ranking).items()}


@pytest.mark.parametrize(
    ("max_per", "count", "expected_length"),
    [({"product": 1}, 20, 20), ({"product": 1}, 50, 34), ({"Brand": 5}, 20, 20), ({"brand": 2, "product": 1}, 12, 8)],
)
def test_capped_list_is_as_long_as_the_caps_allow(max_per, count, expected_length, shop):
    picks = shop.recommender.predict(count=count, max_per=max_per, columns=list(max_per))
    assert len(picks.unique(PAIR)) == len(picks) == 156 * expected_length
    for column, limit in max_per.items():
        assert picks.group_by("customer_id", column).len()["len"].max() == limit
    assert picks.select(pl.col("score").diff().over("customer_id").max()).item() <= 0


def test_capped_list_is_filled_only_with_eligible_articles(shop):
    picks = shop.recommender.predict(count=20, max_per={"product": 1}, exclude_bought=True, where="Price>30")
    unbought = (
        picks.select("customer_id").unique().join(shop.articles[30:], how="cross").join(shop.transactions, PAIR, "anti")
    )
    expected = unbought.group_by("customer_id").agg(len=pl.col("product_code").n_unique().clip(0, 20))
    assert dict(picks.group_by("customer_id").len().rows()) == dict(expected.rows())
    assert picks.join(unbought, PAIR, "anti").is_empty()


def test_cap_counts_each_value_of_a_cell_and_ignores_blanks(shop):
    picks = shop.recommender.predict(["c1"], max_per={"Tags": 1}, columns="Tags")
    tags = picks["Tags"].str.split("|").explode()
    assert len(tags) == tags.n_unique() == 4
    assert len(shop.recommender.predict(["c1"], 100, max_per={"Price": 1})) == 100


@pytest.mark.parametrize(
    ("where", "expected"),
    [
        ("Price>=97.5", {97, 98, 99}),
        ("price > 97.5", {98, 99}),
        (["Price<2.5"], {1}),
        (["Price<=12.5", "Price>9", "brand!=Brand 2"], {9, 11, 12}),
        ("Launch<=20240101", {0, 1}),
    ],
)
def test_where_compares_numbers(where, expected, shop):
    assert set(shop.recommender.predict(["c1"], where=where)["article_id"]) == {f"a{n}" for n in expected}


def test_recommend_takes_the_same_rules(shop, tmp_path):
    run_cli("predict", "--to", tmp_path / "last.csv", "--long", "--count", 3, *shop.arguments)
    rules = "--exclude", tmp_path / "last.csv", "--max-per", "product=1", "--where", "Price<80", "--count", 20
    run_cli("predict", "--to", tmp_path / "picks.parquet", "--long", *rules, *shop.arguments)
    items = json.loads(run_cli("recommend", "+467", "--json", *rules, *shop.arguments))
    expected = pl.read_parquet(tmp_path / "picks.parquet").filter(customer_id="+467")
    assert [(item["article_id"], item["score"]) for item in items] == expected["article_id", "score"].rows()


def test_empty_basket_gets_a_new_customers_list(shop):
    expected = get_lists(shop.recommender.predict(["c155"]))["c155"]
    assert [item.article_id for item in shop.recommender.recommend(basket=[])] == expected
    for options in ((), ("--basket",), ("--basket", "")):
        items = json.loads(run_cli("recommend", *options, "--json", *shop.arguments))
        assert [item["article_id"] for item in items] == expected


ERROR_BY_OPTIONS = {
    "--columns Title": "--columns needs --long",
    "--long --columns Titel": "no article column 'Titel'. Did you mean 'title'",
    "--long --columns Title,Score": "the column 'Score' twice",
    "--max-per product": "COLUMN=N",
    "--max-per product=0": "at least 1, not 'product=0'",
    "--max-per brnd=1": "Did you mean 'brand'",
    "--where Price>=cheap": "compares with 'cheap'; expected a number",
    "--where brand>3": "articles.csv, row 2: brand 'Brand 0' is not a number",
    "--where Price>1000": "No article matches",
    "--customers none.csv": "no file none.csv",
    "--customers other.csv": "other.csv lists no customer of the input; its first id is 'x'",
    "--customers unnamed.csv": "one id per line, or a column customer_id",
    "--exclude none.csv": "no file none.csv",
    "--exclude other.csv": "other.csv lists no customer",
    "--exclude unnamed.csv": "lacks the column customer_id and article_id",
    "--to other.csv": "not an output of this command",
}


@pytest.mark.parametrize(("options", "message"), ERROR_BY_OPTIONS.items())
def test_invalid_rule_is_rejected_before_any_ranking(options, message, shop, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delattr(RunModel, "cascade")
    Path("other.csv").write_text("customer_id,article_id\nx,a1\n")
    Path("unnamed.csv").write_text("who,what\nc1,a1\n")
    with pytest.raises(UserError, match=message):
        run_cli("predict", "--to", "picks.csv", *options.split(), *shop.arguments)
    assert not Path("picks.csv").exists()
