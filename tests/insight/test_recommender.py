import json

import polars as pl
import pytest
from helpers import TRANSACTIONS_FILE, get_directory_arguments, read_text_table, run_cli, run_cli_process

from hmrec.errors import UserError
from hmrec.insight import Recommender


@pytest.fixture(scope="module")
def recommender(input_directory, results):
    return Recommender("005", input_directory, results)


@pytest.fixture(scope="module")
def articles(input_directory):
    return read_text_table(input_directory / "articles.csv")


@pytest.fixture(scope="module")
def top_customer_id(input_directory):
    """The customer with the most transactions."""
    return read_text_table(input_directory / TRANSACTIONS_FILE)["customer_id"].mode().min()


def get_article_ids(items):
    return [item.article_id for item in items]


def test_recommendations_equal_submission_row(recommender, results, top_customer_id):
    submission = dict(read_text_table(results / "005_blend/submission.csv").rows())
    for customer in [top_customer_id, *list(submission)[::200]]:
        assert get_article_ids(recommender.recommend(customer)) == submission[customer].split()


def test_cli_without_compilation_matches_recommender(recommender, input_directory, results, top_customer_id):
    json_items = json.loads(
        run_cli_process(
            "recommend", top_customer_id, "--json", *get_directory_arguments(input_directory, results)
        ).stdout
    )
    recommendations = recommender.recommend(top_customer_id)
    assert [item["article_id"] for item in json_items] == get_article_ids(recommendations)
    assert [item["score"] for item in json_items] == pytest.approx([item.score for item in recommendations], abs=1e-4)


def test_recommendations_list_their_sources_and_attended_purchases(recommender, input_directory, top_customer_id):
    last_purchase_dates = dict(
        read_text_table(input_directory / TRANSACTIONS_FILE)
        .filter(customer_id=top_customer_id)["article_id", "t_dat"]
        .rows()
    )
    for item in recommender.recommend(top_customer_id):
        assert list(item.sources.values()) == sorted(item.sources.values())
        assert "repurchase" not in item.sources or item.article_id in last_purchase_dates
        assert [attended.date for attended in item.attended] == [
            last_purchase_dates[attended.article_id] for attended in item.attended
        ]
        assert 0 < sum(attended.attention for attended in item.attended) <= 1


def test_where_and_search_rank_only_matching_articles(recommender, articles, top_customer_id):
    product_type = articles["product_type_name"].mode().min()
    product_code = articles["product_code"][0]
    type_article_ids = set(articles.filter(product_type_name=product_type)["article_id"])
    assert (
        len(
            type_article_ids.intersection(
                get_article_ids(recommender.recommend(top_customer_id, {"Product Type Name": product_type.upper()}))
            )
        )
        == 12
    )
    product_recommendations = recommender.recommend(top_customer_id, {"product_code": product_code.lstrip("0")})
    assert (
        sorted(get_article_ids(product_recommendations))
        == articles.filter(product_code=product_code)["article_id"].to_list()
    )
    recommendations = recommender.recommend(top_customer_id, search=f"black {product_type}")
    assert recommendations
    assert all("Black" in item.name and product_type in item.name for item in recommendations)


def test_neighbours_share_product_type_more_than_chance(recommender, articles, input_directory):
    product_types = dict(articles["article_id", "product_type_name"].rows())
    query_ids = read_text_table(input_directory / TRANSACTIONS_FILE)["article_id"].unique().sort()[::5]
    has_same_type = [
        product_types[query_id] == product_types[neighbour_id]
        for query_id in query_ids
        for neighbour_id in get_article_ids(recommender.similar(query_id.lstrip("0"), 3))
    ]
    chance_ratio = (articles["product_type_name"].value_counts(normalize=True)["proportion"] ** 2).sum()
    assert sum(has_same_type) / len(has_same_type) > 3 * chance_ratio
    assert query_ids[0] not in get_article_ids(recommender.similar(query_ids[0], 1000))
    with pytest.raises(UserError, match="has never sold"):
        recommender.similar(
            min(product_types.keys() - set(read_text_table(input_directory / TRANSACTIONS_FILE)["article_id"]))
        )


def test_similar_all_writes_each_articles_filtered_neighbours(
    recommender, input_directory, results, articles, tmp_path
):
    options = "--count", 3, "--where", "colour_group_name=Black", *get_directory_arguments(input_directory, results)
    run_cli("similar", "--all", "--to", tmp_path / "similar.csv", *options)
    table = read_text_table(tmp_path / "similar.csv")
    assert table.columns == ["article_id", "rank", "similar_id", "similarity"]
    sold_ids = set(read_text_table(input_directory / TRANSACTIONS_FILE)["article_id"])
    assert set(table["article_id"]) == sold_ids and table["rank"].to_list() == ["1", "2", "3"] * len(sold_ids)
    assert set(table["similar_id"]) <= set(articles.filter(colour_group_name="Black")["article_id"])
    assert (table["article_id"] != table["similar_id"]).all()
    article_id, _, similar_id, similarity = table.row(0)
    neighbours = recommender.similar(article_id, 10_000)
    assert next(item for item in neighbours if item.name.endswith("Black")).article_id == similar_id
    assert float(similarity) == pytest.approx(neighbours[get_article_ids(neighbours).index(similar_id)].similarity)


def test_probability_does_not_depend_on_listwise_score(recommender, top_customer_id):
    picks = recommender.predict([top_customer_id])
    filtered = recommender.predict([top_customer_id], only=picks["article_id"][::2])
    pairs = filtered.join(picks, "article_id")
    assert len(pairs) == 6 and (pairs["score"] != pairs["score_right"]).any()
    assert pairs["probability"].equals(pairs["probability_right"])


def test_where_accepts_alternatives_and_negation(input_directory, results, articles, top_customer_id):
    options = (
        "--where",
        "colour_group_name=red,Blue",
        "--where",
        "colour_group_name=Pink",
        "--where",
        "index_name!=Ladieswear",
    )
    recommendations = json.loads(
        run_cli(
            "recommend",
            top_customer_id,
            "--json",
            "--count",
            150,
            *options,
            *get_directory_arguments(input_directory, results),
        )
    )
    rows = articles.filter(pl.col("article_id").is_in([item["article_id"] for item in recommendations]))
    assert len(rows) == 150
    assert set(rows["colour_group_name"]) == {"Red", "Blue", "Pink"} and "Ladieswear" not in rows["index_name"]


def test_basket_is_anonymous_history_or_extends_history(input_directory, results, top_customer_id):
    transactions = read_text_table(input_directory / TRANSACTIONS_FILE)
    history_articles = set(transactions.filter(customer_id=top_customer_id)["article_id"])
    basket = transactions["article_id"][[0, 100]].to_list()

    def get_repurchase_ids(*arguments):
        stdout = run_cli(
            "recommend",
            *arguments,
            "--exp",
            "001",
            "--count",
            100,
            "--json",
            *get_directory_arguments(input_directory, results),
        )
        return {item["article_id"] for item in json.loads(stdout) if "repurchase" in item["sources"]}

    assert get_repurchase_ids("--basket", *basket) == set(basket)
    assert get_repurchase_ids(top_customer_id, "--basket", basket[0], "--basket", basket[1]) == history_articles | set(
        basket
    )
    assert Recommender("005", input_directory, results).recommend(basket=basket)[0].attended[0].article_id in basket


def test_commands_print_text_and_json(recommender, input_directory, results, top_customer_id):
    cli_arguments = get_directory_arguments(input_directory, results)
    top_recommendation = recommender.recommend(top_customer_id)[0]
    assert f" 1. {top_recommendation.article_id}  {top_recommendation.name}\n" in run_cli(
        "recommend", top_customer_id, *cli_arguments
    )
    assert (
        json.loads(run_cli("recommend", top_customer_id, "--json", *cli_arguments))[0]["sources"]
        == top_recommendation.sources
    )
    assert len(run_cli("similar", top_recommendation.article_id, "--count", 3, *cli_arguments).splitlines()) == 4


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["recommend", "nobody"], "no customer 'nobody'"),
        (["similar", "--all"], "--all --to FILE"),
        (["similar", "nothing"], "no article 'nothing'"),
        (["recommend", "ID", "--where", "product_typ_name=x"], "Did you mean 'product_type_name'"),
        (["recommend", "ID", "--where", "colour_group_name=Blak"], "Did you mean 'Black'"),
        (["recommend", "ID", "--where", "Dress"], "COLUMN=VALUE"),
        (["recommend", "ID", "--search", "[.*"], "No article matches"),
        (["recommend", "ID", "--exp", "002"], "`hmrec run EXP` trains"),
    ],
)
def test_invalid_arguments_are_rejected(arguments, message, input_directory, results, top_customer_id):
    with pytest.raises(UserError, match=message):
        run_cli(
            *(top_customer_id if argument == "ID" else argument for argument in arguments),
            *get_directory_arguments(input_directory, results),
        )


def test_recommend_and_report_need_only_transactions_table(input_copy, tmp_path, top_customer_id):
    for name in ("articles", "customers", "sample_submission"):
        (input_copy / f"{name}.csv").unlink()
    run_cli("run", "001", *get_directory_arguments(input_copy, tmp_path))
    row = pl.read_parquet(tmp_path / "001_baseline/submission.parquet").filter(customer_id=top_customer_id)
    assert (
        get_article_ids(Recommender("001", input_copy, tmp_path).recommend(top_customer_id))
        == row["article_id"][0][:12].to_list()
    )
    assert run_cli("report", "001", *get_directory_arguments(input_copy, tmp_path)).endswith("report.html\n")
