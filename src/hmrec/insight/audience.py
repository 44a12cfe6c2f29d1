"""`hmrec audience`: the customers who are most likely to buy given articles."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from hmrec.arrays import Array, find_top_k
from hmrec.artifacts.prediction_files import PROBABILITY
from hmrec.data.dataset import Dataset
from hmrec.data.id_matching import find_index
from hmrec.data.schema import CUSTOMER
from hmrec.errors import UserError
from hmrec.probability.model import ProbabilityModel

AUDIENCE_COLUMNS = (CUSTOMER, PROBABILITY)
DEFAULT_AUDIENCE_SIZE = 100
_MAX_ARTICLE_COUNT = 1000


def find_articles(ids: Sequence[str], dataset: Dataset) -> Array:
    """Return the distinct indices in `dataset` of an audience's article `ids`. An unknown id is an error."""
    if not 1 <= len(ids) <= _MAX_ARTICLE_COUNT:
        raise UserError(f"An audience needs 1 to {_MAX_ARTICLE_COUNT:,} articles, not {len(ids):,}.")
    return np.unique([find_index(article_id, dataset.article_ids, "article") for article_id in ids])


def build_audience(
    model: ProbabilityModel, dataset: Dataset, articles: Array, customers: Array, count: int
) -> pl.DataFrame:
    """Return `AUDIENCE_COLUMNS` for the `count` of `customers` who are most likely to buy any of `articles`."""
    probabilities = model.predict_any(customers, articles)
    indices = find_top_k(probabilities, count)
    return pl.DataFrame(
        {CUSTOMER: dataset.customer_ids.gather(customers[indices]), PROBABILITY: probabilities[indices]}
    )
