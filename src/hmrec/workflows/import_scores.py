"""`hmrec import`: publishes externally computed scores or recommendation lists as a result."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from hmrec.arrays import Array, split_range
from hmrec.artifacts.exposure_records import find_exposure, validate_unseen
from hmrec.artifacts.prediction_files import SCORE, build_list_frame
from hmrec.artifacts.publishing import get_result_directory, validate_replaceable
from hmrec.cache.keys import compute_digest
from hmrec.data.dataset import Dataset
from hmrec.data.id_escaping import unescape_formulas
from hmrec.data.id_matching import find_indices
from hmrec.data.schema import ARTICLE, CUSTOMER
from hmrec.errors import UserError
from hmrec.ingest.last_period import validate_last_period
from hmrec.io.checksums import compute_checksum
from hmrec.io.table_files import list_table_files
from hmrec.pipeline.fold import build_ground_truth
from hmrec.pipeline.prediction import SHARD_SIZE, STORED_LIST_LENGTH
from hmrec.workflows.external_results import publish_lists
from hmrec.workflows.score_files import RESIDUAL, iter_score_batches
from hmrec.workflows.top_scores import TopScores


def import_result(
    name: str, validation_path: Path, test_path: Path | None, dataset: Dataset, output_directory: Path, horizon: int
) -> dict[str, Any]:
    """Publish the result `name` in `output_directory`, and return its metrics.

    `validation_path` has the predictions for the last `horizon` days of `dataset`, and `test_path` for the next period.
    """
    result_directory = get_result_directory(output_directory, name)
    validate_replaceable(result_directory)
    if horizon >= dataset.day_count:
        raise UserError(f"--horizon is {horizon:,}; expected less than the {dataset.day_count:,} days of the input.")
    validate_last_period(dataset, horizon)
    cutoff = dataset.day_count - horizon
    buyers = build_ground_truth(dataset, cutoff, horizon).customers
    tuned_on_validation = validate_unseen(validation_path, output_directory, dataset.get_period_dates(cutoff, horizon))
    buyers = buyers[dataset.customer_ids.gather(buyers).arg_sort().to_numpy()]
    validation_shards = _read_top_lists(validation_path, dataset, buyers, "bought in the validation period")
    submission_shards = (
        _read_top_lists(test_path, dataset, dataset.submission_customers, "are in the submission")
        if test_path
        else None
    )
    checksums = [list(map(compute_checksum, list_table_files(path))) for path in (validation_path, test_path) if path]
    settings = {
        "horizon": horizon,
        "sample": 1.0,
        "validation": str(validation_path),
        "test": test_path and str(test_path),
    }
    identity = compute_digest((import_result, dataset.fingerprint, horizon, checksums))
    metadata = {"settings": settings, "identity": identity, "flattered": tuned_on_validation}
    test_exposure = find_exposure(test_path, output_directory) if test_path else None
    return publish_lists(result_directory, metadata, validation_shards, submission_shards, dataset, test_exposure)


def _read_top_lists(
    path: Path, dataset: Dataset, customers: Array, customer_description: str
) -> Iterator[pl.DataFrame]:
    """Read `path` in batches, and return a lazy iterator over shards of the top articles of `customers`.

    `customer_description` completes "customers who ..." in the error for a missing customer.
    """
    top_scores = TopScores(len(customers), STORED_LIST_LENGTH)
    has_row = np.zeros(len(customers), dtype=bool)
    row_by_customer = np.full(len(dataset.customer_ids), -1)
    row_by_customer[customers] = np.arange(len(customers))
    for rows in iter_score_batches(path):
        row_indices = row_by_customer[_get_indices(rows[CUSTOMER], dataset.customer_ids, path)]
        has_row[row_indices[row_indices >= 0]] = True
        has_article = rows[ARTICLE].is_not_null().to_numpy()  # an empty list has no article
        row_indices = row_indices[has_article]
        rows = rows.filter(has_article)
        articles = _get_indices(rows[ARTICLE], dataset.article_ids, path)
        scores = rows[SCORE].to_numpy()
        nan_rows = np.flatnonzero(np.isnan(scores))
        if len(nan_rows):
            customer_id, article_id, *_ = rows.row(int(nan_rows[0]))
            raise UserError(f"{path}: the score of customer '{customer_id}' for '{article_id}' is NaN or missing.")
        top_scores.push(row_indices, articles, scores, rows[RESIDUAL].to_numpy())
    missing_customers = customers[~has_row]
    if len(missing_customers):
        raise UserError(
            f"{path} lacks {len(missing_customers):,} of the {len(customers):,} customers who {customer_description}, "
            f"such as '{dataset.customer_ids[int(missing_customers[0])]}'."
        )

    def build_shard(shard_slice: slice) -> pl.DataFrame:
        articles, scores = top_scores.get_lists(shard_slice)
        customer_ids = dataset.customer_ids.gather(customers[shard_slice])
        sorted_articles = np.sort(articles, axis=1)
        is_duplicate = (sorted_articles[:, 1:] == sorted_articles[:, :-1]) & (sorted_articles[:, 1:] >= 0)
        duplicates = np.argwhere(is_duplicate)
        if len(duplicates):
            customer_id = customer_ids[int(duplicates[0, 0])]
            article_id = dataset.article_ids[int(sorted_articles[*duplicates[0]])]
            raise UserError(f"{path}: customer '{customer_id}' has the article '{article_id}' twice; expected once.")
        return build_list_frame(customer_ids, dataset.article_ids, articles, scores)

    return map(build_shard, split_range(len(customers), SHARD_SIZE))


def _get_indices(ids: pl.Series, vocabulary: pl.Series, path: Path) -> Array:
    """Return the index in `vocabulary` of each of `ids`. A null or unknown id is an error in the file `path`."""
    if ids.has_nulls():
        raise UserError(f"{path} has a row without its {ids.name}.")
    runs = ids.rle().struct.unnest()  # a customer's rows are usually contiguous, so each run is looked up once
    indices = find_indices(unescape_formulas(runs["value"], vocabulary), vocabulary)
    if (indices < 0).any():
        raise UserError(f"{path}: {ids.name} '{runs['value'][int(indices.argmin())]}' is not in the input.")
    return np.repeat(indices, runs["len"].to_numpy())
