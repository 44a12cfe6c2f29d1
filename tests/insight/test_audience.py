import polars as pl
import pytest
from helpers import read_text_table, run_cli

from hmrec.errors import UserError


def test_audience_has_the_probabilities_of_predict_in_descending_order(shop):
    audience = shop.recommender.audience("a40", 1000)
    assert audience.columns == ["customer_id", "probability"]
    assert audience["probability"].is_sorted(descending=True)
    assert dict(audience.rows()) == pytest.approx(dict(shop.recommender.predict(only=["a40"])[audience.columns].rows()))
    assert shop.recommender.audience(["a40", "a40"], 5).equals(audience.head(5))


def test_audience_of_several_articles_is_for_any_of_them(shop):
    pairs = shop.recommender.predict(["c1"], only=["a3", "a4"])["probability"]
    assert pairs.max() < shop.recommender.audience(["a3", "a4"], customers=["c1"])["probability"].item() < pairs.sum()


def test_audience_file_selects_the_customers_of_predict(shop, tmp_path):
    for _ in range(2):  # the command replaces its own file
        run_cli("audience", "a21", "a22", "--count", 20, "--to", tmp_path / "audience.csv", *shop.arguments)
    customer_ids = read_text_table(tmp_path / "audience.csv")["customer_id"]
    assert "'+467" in customer_ids  # a21 to a24 are this customer's favourites
    run_cli("predict", "--to", tmp_path / "picks.parquet", "--customers", tmp_path / "audience.csv", *shop.arguments)
    assert pl.read_parquet(tmp_path / "picks.parquet")["customer_id"].equals(customer_ids.str.strip_chars("'"))
    assert len(run_cli("audience", "a21", "--count", 3, *shop.arguments).splitlines()) == 4


@pytest.mark.parametrize(
    ("articles", "count", "message"), [(["a1", "x"], 5, "no article 'x'"), ([], 5, "not 0"), ("a1", 0, "at least 1")]
)
def test_invalid_audience_is_rejected(articles, count, message, shop):
    with pytest.raises(UserError, match=message):
        shop.recommender.audience(articles, count)
