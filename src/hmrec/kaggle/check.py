"""Validates a submission as strictly as Kaggle does: the exact header, and exact ids."""

from pathlib import Path

import polars as pl

from hmrec.arrays import split_range
from hmrec.data.dataset import Dataset
from hmrec.data.id_escaping import escape_ids
from hmrec.data.schema import CUSTOMER, PREDICTION, K
from hmrec.errors import UserError
from hmrec.ingest.submission_file import read_predictions
from hmrec.io.table_files import open_uncompressed

_HEADER = f"{CUSTOMER},{PREDICTION}"
_MAX_HEADER_BYTES = 100
_BATCH_SIZE = 200_000  # rows


def validate_submission(path: Path, dataset: Dataset) -> int:
    """Return the number of customers in the submission `path` for `dataset`, or raise a UserError with an example."""
    predictions = read_predictions(path)
    with open_uncompressed(path) as csv_path, csv_path.open("rb") as file:
        header = file.readline(_MAX_HEADER_BYTES).rstrip(b"\r\n").replace(b'"', b"")
    if header != _HEADER.encode():
        raise UserError(f"{path}: the first line must be exactly {_HEADER}, with no byte-order mark, not {header!r}.")
    actual, expected = predictions[CUSTOMER], dataset.customer_ids.gather(dataset.submission_customers)
    _reject_customers(path, actual.filter(~actual.is_in(expected.implode())), "is not in the sample submission")
    _reject_customers(path, expected.filter(~expected.is_in(actual.implode())), "has no row")

    article_type = pl.Enum(escape_ids(dataset.article_ids))
    for batch_slice in split_range(len(predictions), _BATCH_SIZE):
        _validate_lists(path, predictions[batch_slice], article_type)
    return len(predictions)


def _validate_lists(path: Path, predictions: pl.DataFrame, article_type: pl.Enum) -> None:
    customers = predictions[CUSTOMER]
    lists = predictions[PREDICTION].str.split(" ").list.filter(pl.element() != "")
    lengths = lists.list.len()
    _reject_customers(path, customers.filter(lengths > K), f"has more than {K} articles")

    encoded_lists = lists.cast(pl.List(article_type), strict=False)
    has_unknown_article = encoded_lists.list.drop_nulls().list.len() < lengths
    if has_unknown_article.any():
        article_ids = article_type.categories
        unknown_id = next(word for word in lists.filter(has_unknown_article)[0] if word not in article_ids)
        problem = f"has the article '{unknown_id}', which is not in the catalogue"
        if f"0{unknown_id}" in article_ids:
            problem += " (it lacks its leading zero)"
        _reject_customers(path, customers.filter(has_unknown_article), problem)
    _reject_customers(path, customers.filter(encoded_lists.list.n_unique() < lengths), "has an article twice")


def _reject_customers(path: Path, customer_ids: pl.Series, problem: str) -> None:
    if len(customer_ids):
        raise UserError(f"{path}: customer '{customer_ids[0]}' {problem}.")
