"""The commands that use a finished run."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from hmrec.cli import text
from hmrec.cli.options import INPUT, OUTPUT, RUN_HELP, Count, Input, Json, Output
from hmrec.errors import UserError

app = typer.Typer()
RunOption = Annotated[str, typer.Option("--exp", metavar="EXP", help=RUN_HELP)]
Where = Annotated[
    list[str] | None,
    typer.Option(
        metavar="CONDITION", help="Only such articles: COLUMN=A,B for either value, COLUMN!=A, or 'COLUMN>=50'."
    ),
]
Search = Annotated[str, typer.Option(metavar="WORDS", help="Only articles with all of these words.")]
Only = Annotated[Path | None, typer.Option(metavar="FILE", help="Only these articles: one id per line, or a table.")]
ExcludeBought = Annotated[bool, typer.Option("--exclude-bought", help="Only articles that are new to the customer.")]
Exclude = Annotated[
    list[Path] | None,
    typer.Option(metavar="FILE", help="Not these pairs of customer_id and article_id, such as an earlier `predict`."),
]
MaxPer = Annotated[
    list[str] | None, typer.Option(metavar="COLUMN=N", help="At most N articles in a list with the same value.")
]
Customers = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Only these customers: one id per line, or a table.")
]
TableTarget = Annotated[Path | None, typer.Option("--to", metavar="FILE", help="Write a .csv or .parquet file.")]


class _VariadicBasketCommand(TyperCommand):
    """Reads `--basket A B` as `--basket A --basket B`, since B would be parsed as the customer. It may be empty."""

    def parse_args(self, context: Any, args: list[str]) -> list[str]:
        expanded_args: list[str] = []
        is_in_basket = False
        for argument in args:
            if argument.startswith("-"):
                is_in_basket = argument == "--basket"
            if argument != "--basket":
                expanded_args += ["--basket", argument] if is_in_basket else [argument]
        return super().parse_args(context, expanded_args)


def _validate_target(
    path: Path, headers: Sequence[Sequence[str]], experiment: str, input_directory: Path, output_directory: Path
) -> None:
    """Raise a UserError unless a command on the result `experiment` may write a table with `headers` to `path`."""
    from hmrec.artifacts.saved_run import find_saved_result
    from hmrec.insight.table_output import validate_table_target

    validate_table_target(path, headers, [input_directory, find_saved_result(experiment, output_directory)])


@app.command("predict")
def predict_lists(
    to: Annotated[
        Path, typer.Option(metavar="FILE", help="A .csv in the submission's format, or .parquet with scores.")
    ],
    experiment: RunOption = "005",
    count: Count = 12,
    is_long: Annotated[
        bool, typer.Option("--long", help="Write a row for each pick, with its rank, score and probability.")
    ] = False,
    columns: Annotated[
        list[str] | None, typer.Option(metavar="A,B", help="With --long, add these columns of the articles table.")
    ] = None,
    customers: Customers = None,
    exclude_bought: ExcludeBought = False,
    exclude: Exclude = None,
    max_per: MaxPer = None,
    where: Where = None,
    search: Search = "",
    only: Only = None,
    input_directory: Input = INPUT,
    output_directory: Output = OUTPUT,
) -> None:
    """Write every customer's list from a finished run or blend, on its input or a later one."""
    from hmrec.insight.batch_prediction import PREDICTION_HEADERS, BatchPrediction, select_article_columns
    from hmrec.insight.caps import parse_caps
    from hmrec.insight.id_files import select_customers, validate_file
    from hmrec.insight.list_models import open_list_model
    from hmrec.insight.list_rules import ListRequest, RuleBuilder

    if columns and not is_long:
        raise UserError("--columns needs --long, since only that format has a row for each article.")
    request = ListRequest(count, exclude_bought, where or (), {}, search, only, exclude, parse_caps(max_per or ()))
    if customers:
        validate_file(customers)
    _validate_target(to, PREDICTION_HEADERS, experiment, input_directory, output_directory)
    model = open_list_model(experiment, input_directory, output_directory)
    dataset = model.fold.dataset
    column_names = [name.strip() for names in columns or () for name in names.split(",") if name.strip()]
    article_columns = select_article_columns(column_names, dataset) if is_long else None
    rules = RuleBuilder(model.fold).build_rules(request)
    prediction = BatchPrediction(model, rules, select_customers(customers, dataset))
    prediction.write(to, output_directory, article_columns)
    print(f"Lists for {len(prediction.customers):,} customers: {to}")


@app.command("audience")
def find_audience(
    articles: Annotated[list[str], typer.Argument(metavar="ARTICLE...")],
    count: Annotated[int, typer.Option(min=1, metavar="N", help="The number of customers.")] = 100,
    to: TableTarget = None,
    customers: Customers = None,
    experiment: RunOption = "005",
    input_directory: Input = INPUT,
    output_directory: Output = OUTPUT,
) -> None:
    """Name the customers who are most likely to buy any of these articles in the next period."""
    from hmrec.insight import Recommender
    from hmrec.insight.audience import AUDIENCE_COLUMNS
    from hmrec.insight.table_output import write_table

    if to:
        _validate_target(to, [AUDIENCE_COLUMNS], experiment, input_directory, output_directory)
    audience = Recommender(experiment, input_directory, output_directory).audience(articles, count, customers=customers)
    if to:
        write_table(audience, to)
        expected_count = audience.to_series(1).sum()
        print(f"{len(audience):,} customers, of whom {expected_count:,.1f} are expected to buy: {to}")
    else:
        rows = [(customer_id, f"{probability:.3g}") for customer_id, probability in audience.rows()]
        print(text.format_table(AUDIENCE_COLUMNS, rows))


@app.command("recommend", cls=_VariadicBasketCommand)
def recommend_articles(
    customer: Annotated[str | None, typer.Argument(metavar="[CUSTOMER]")] = None,
    basket: Annotated[
        list[str] | None,
        typer.Option(metavar="ARTICLE...", help="Add these to the history, or use them as an anonymous customer's."),
    ] = None,
    experiment: RunOption = "005",
    count: Count = 12,
    exclude_bought: ExcludeBought = False,
    exclude: Exclude = None,
    max_per: MaxPer = None,
    where: Where = None,
    search: Search = "",
    only: Only = None,
    as_json: Json = False,
    input_directory: Input = INPUT,
    output_directory: Output = OUTPUT,
) -> None:
    """Print one customer's list, or a new customer's, with the reasons for each article."""
    from hmrec.insight import Recommender
    from hmrec.insight.caps import parse_caps
    from hmrec.runtime.fast_startup import enable_fast_startup

    limits = parse_caps(max_per or ())
    recommender = Recommender(experiment, input_directory, output_directory)
    if not recommender.runs_custom_code:
        enable_fast_startup()
    recommendations = recommender.recommend(
        customer,
        where,
        search,
        only=only,
        exclude_bought=exclude_bought,
        exclude=exclude,
        max_per=limits,
        basket=basket or (),
        count=count,
    )
    print(json.dumps(list(map(asdict, recommendations))) if as_json else text.format_recommendations(recommendations))


@app.command("similar")
def find_similar_articles(
    article: Annotated[str | None, typer.Argument(metavar="[ARTICLE]")] = None,
    for_all: Annotated[bool, typer.Option("--all", help="Write every article's neighbours to --to.")] = False,
    to: TableTarget = None,
    experiment: RunOption = "005",
    count: Count = 12,
    where: Where = None,
    search: Search = "",
    only: Only = None,
    as_json: Json = False,
    input_directory: Input = INPUT,
    output_directory: Output = OUTPUT,
) -> None:
    """Print an article's nearest neighbours, or write those of all articles."""
    from hmrec.insight import Recommender
    from hmrec.insight.similarity import SIMILAR_COLUMNS
    from hmrec.insight.table_output import write_table

    if for_all != (to is not None) or for_all != (article is None) or (for_all and as_json):
        raise UserError("`similar` takes either ARTICLE [--json], or --all --to FILE.")
    if to:
        _validate_target(to, [SIMILAR_COLUMNS], experiment, input_directory, output_directory)
    recommender = Recommender(experiment, input_directory, output_directory)
    if to:
        table = recommender.similar_all(count, where=where, search=search, only=only)
        write_table(table, to)
        print(f"Neighbours of {table.to_series().n_unique():,} articles: {to}")
        return
    neighbours = recommender.similar(str(article), count, where=where, search=search, only=only)
    if as_json:
        print(json.dumps(list(map(asdict, neighbours))))
    else:
        rows = [(neighbour.article_id, neighbour.name, f"{neighbour.similarity:.3f}") for neighbour in neighbours]
        print(text.format_table(("article", "name", "cosine"), rows, left_count=2))
