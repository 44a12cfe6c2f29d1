"""Measures `probability` and `audience` on past weeks of an input: `python -m bench.probability INPUT OUTPUT`."""

from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from hmrec.arrays import Array, find_top_k
from hmrec.data.snapshot import Snapshot
from hmrec.pipeline.fold import Fold
from hmrec.pipeline.prediction import Predictor
from hmrec.probability.calibration import compute_probability_metrics
from hmrec.probability.model import ProbabilityModel
from hmrec.workflows.job import Job

_AUDIENCE_SIZE = 100
_SALES_RANKS = np.arange(0, 200, 5)  # the articles to find audiences for, by their sales in the week before


def rank_earlier_buyers(snapshot: Snapshot, article: int) -> Array:
    """Return the customers in `snapshot` who bought the product of `article`, the most recent first."""
    products = snapshot.articles.get_attribute_codes("article", "product")
    codes = products.get("product", products["article"])
    buyers = snapshot.log.customer[codes[snapshot.log.article] == codes[article]][::-1]
    return buyers[np.sort(np.unique(buyers, return_index=True)[1])]


def count_audience_hits(fold: Fold) -> Array:
    """Return the number of customers named in `fold`, and the buyers among them by `audience` and by the rule.

    Both name equally many for each article: `_AUDIENCE_SIZE`, or all earlier buyers if there are fewer. Customers
    without a history are left out, since a public log lists only those who will buy.
    """
    model = ProbabilityModel.from_fold(fold)
    snapshot = model.snapshot
    customers = np.unique(snapshot.log.customer)
    totals = np.zeros(3, dtype=int)
    articles = np.argsort(-snapshot.sales(snapshot.horizon), kind="stable")[_SALES_RANKS]
    # One call gives the probabilities of `audience` for each single article.
    probabilities = model.predict(customers, np.tile(articles, (len(customers), 1)))
    for article, article_probabilities in zip(articles, probabilities.T, strict=True):
        earlier_buyers = rank_earlier_buyers(snapshot, article)[:_AUDIENCE_SIZE]
        audience = customers[find_top_k(article_probabilities, len(earlier_buyers))]
        hits = (fold.ground_truth.compute_labels(named, np.array([[article]])) for named in (audience, earlier_buyers))
        totals += len(audience), *map(np.sum, hits)
    return totals


def measure_probabilities(
    input_directory: Path,
    output_directory: Path,
    experiment: Annotated[str, typer.Option("--exp", help="The experiment whose top 12 are measured.")] = "005",
    weeks: int = 4,
    skip: Annotated[int, typer.Option(help="The number of last weeks to leave out.")] = 0,
) -> None:
    """Print a Markdown table of the expected and actual hits, and of both audiences' precision, for each week."""
    job = Job(experiment, input_directory, output_directory)
    print("| week | expected hits | hits | ratio | `audience` | earlier buyers |\n|---|---|---|---|---|---|")
    rows = []
    with job.acquire_resources():
        for offset in range(skip + weeks, skip, -1):
            fold = job.create_scored_fold(job.dataset.day_count - offset * job.experiment.horizon)
            predictor = Predictor(fold)
            metrics = compute_probability_metrics(predictor, predictor.predict_articles(fold.ground_truth.customers))
            rows.append([metrics["expected_hits"], metrics["actual_hits"], *count_audience_hits(fold)])
            _print_row(fold.dates["first_day"], *rows[-1])
    _print_row("all", *np.sum(rows, axis=0))


def _print_row(label: str, expected: float, actual: float, named_count: float, *audience_hits: float) -> None:
    precisions = " | ".join(f"{hit_count / named_count:.2%}" for hit_count in audience_hits)
    print(f"| {label} | {expected:,.0f} | {actual:,.0f} | {expected / actual:.2f} | {precisions} |", flush=True)


if __name__ == "__main__":
    typer.run(measure_probabilities)
