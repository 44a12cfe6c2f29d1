"""Reads what `hmrec predict` writes: the submission format, Parquet lists, or a row for each customer and rank."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from hmrec.arrays import Array, mark_group_starts
from hmrec.artifacts.prediction_files import PROBABILITY, RANK, has_list_column
from hmrec.data.dataset import Dataset
from hmrec.data.id_escaping import split_id_lists, unescape_formulas
from hmrec.data.id_matching import get_id_column
from hmrec.data.schema import ARTICLE, CUSTOMER, PREDICTION
from hmrec.errors import UserError
from hmrec.ingest.submission_file import read_predictions
from hmrec.io.header import find_columns
from hmrec.io.raw_table import RawTable
from hmrec.io.table_files import list_table_files, read_header, read_table
from hmrec.io.table_spec import TableSpec
from hmrec.io.value_parsing import parse_numbers

_LONG_SPEC = TableSpec("lists", (CUSTOMER, RANK, ARTICLE), optional=(PROBABILITY,))
_ANY_SPEC = TableSpec("lists", (CUSTOMER,), optional=(PREDICTION, RANK, ARTICLE))


@dataclass(frozen=True)
class FileLists:
    """The lists of a file, with a row for each of `customer_ids`."""

    customer_ids: pl.Series
    lengths: Array  # of the whole lists
    articles: pl.Series  # lists of ids, or a submission's predictions, which are split only on demand
    probabilities: pl.Series | None = None  # lists

    def get_id_lists(self, rows: Array) -> pl.Series:
        """Return the list of article ids in each of `rows`, or null for the row -1."""
        articles = self.articles.gather(pl.Series(rows).replace(-1, None))
        return articles if articles.dtype == pl.List else pl.select(split_id_lists(pl.lit(articles))).to_series()


def read_lists(path: Path, dataset: Dataset, k: int) -> FileLists:
    """Return the lists in the file `path`, whose ids are those of `dataset`. They may be truncated to `k` articles."""
    if not list_table_files(path):
        raise UserError(f"There is no file {path}.")
    columns = find_columns(read_header(path, _ANY_SPEC), _ANY_SPEC)
    if ARTICLE not in columns or (PREDICTION in columns and RANK not in columns):
        rows = read_predictions(path)
        return FileLists(rows[CUSTOMER], rows[PREDICTION].str.count_matches(r"\S+").to_numpy(), rows[PREDICTION])
    if has_list_column(path):
        return _read_parquet_lists(path, k)
    if RANK not in columns:
        raise UserError(
            f"{path} has the column {ARTICLE} but no {RANK}; expected {CUSTOMER}, {RANK} and {ARTICLE}, or "
            f"{CUSTOMER} and {PREDICTION}. `hmrec import` takes a table of scores."
        )
    return _read_long_lists(path, dataset)


def _read_parquet_lists(path: Path, k: int) -> FileLists:
    expressions = [
        pl.col(CUSTOMER).cast(pl.String),
        pl.col(ARTICLE).list.head(k).cast(pl.List(pl.String)),
        pl.col(ARTICLE).list.len().fill_null(0).alias("length"),
    ]
    try:
        rows = pl.scan_parquet(list_table_files(path), glob=False).select(expressions).collect(engine="streaming")
    except pl.exceptions.PolarsError as error:
        raise UserError(f"{path} cannot be read as lists: {str(error).splitlines()[0]}") from error
    if len(duplicates := rows[CUSTOMER].filter(~rows[CUSTOMER].is_first_distinct())):
        raise UserError(f"{path}: {CUSTOMER} '{duplicates[0]}' is listed twice.")
    return FileLists(rows[CUSTOMER], rows["length"].to_numpy(), rows[ARTICLE])


def _read_long_lists(path: Path, dataset: Dataset) -> FileLists:
    """Return each customer's rows as a list by ascending rank, without gaps."""
    table = read_table(path, _LONG_SPEC)
    customer_column, article_column = (get_id_column(table, name) for name in (CUSTOMER, ARTICLE))
    rank_column = table.columns[RANK]
    distinct_ranks = parse_numbers(table, rank_column)
    table.reject_values(rank_column, ~(distinct_ranks >= 0) | (distinct_ranks % 1 > 0), "is not a whole number.")
    customer_ids = unescape_formulas(customer_column.texts, dataset.customer_ids)
    customers = customer_column.get_group_ids(customer_ids).astype(np.int64)
    keys = customers * (len(distinct_ranks) + 1) + rank_column.get_group_ids(pl.Series(distinct_ranks))
    order = np.argsort(keys, kind="stable")
    if len(repeated_rows := order[~mark_group_starts(keys[order])]):
        row = int(repeated_rows[0])
        customer_id = customer_ids[int(customer_column.codes[row])]
        raise table.create_error(row, f"customer '{customer_id}' has {RANK} {rank_column.decode()[row]} twice.")
    article_ids = unescape_formulas(article_column.texts, dataset.article_ids).gather(article_column.codes[order])
    rows = pl.DataFrame({CUSTOMER: pl.Series(customers[order]).set_sorted(), ARTICLE: article_ids})
    if PROBABILITY in table.columns and not np.isnan(probabilities := _parse_probabilities(table)).any():
        rows = rows.with_columns(pl.Series(PROBABILITY, probabilities[order], pl.Float64))
    lists = rows.group_by(CUSTOMER, maintain_order=True).agg(pl.all())
    first_rows = order[mark_group_starts(customers[order])]
    return FileLists(
        customer_ids.gather(customer_column.codes[first_rows]),
        lists[ARTICLE].list.len().to_numpy(),
        lists[ARTICLE],
        lists.get_column(PROBABILITY, default=None),
    )


def _parse_probabilities(table: RawTable) -> Array:
    """Return the probability of each row, [rows], with NaN for a blank."""
    column = table.columns[PROBABILITY]
    # Nearly every text is distinct, so `parse_numbers` takes many times longer than a cast.
    values = column.texts.cast(pl.Float64, strict=False)
    probabilities = values.to_numpy() if values.count() == column.texts.count() else parse_numbers(table, column)
    table.reject_values(column, (probabilities < 0) | (probabilities > 1), "is not between 0 and 1.")
    return probabilities[column.codes]
