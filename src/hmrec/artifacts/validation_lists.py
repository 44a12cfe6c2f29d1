"""Reads a result's stored validation lists, which every format has, with the purchases that they predict."""

from pathlib import Path

import polars as pl

from hmrec.arrays import Array
from hmrec.artifacts.layout import METRICS, read_report
from hmrec.artifacts.manifest import translate_parquet_errors, verify_files
from hmrec.artifacts.result_input import open_dataset_for_format
from hmrec.data.dataset import Dataset
from hmrec.data.id_matching import gather_rows_by_id
from hmrec.data.schema import ARTICLE, CUSTOMER
from hmrec.errors import UserError
from hmrec.evaluation.dense_lists import build_dense_lists
from hmrec.evaluation.metrics import GroundTruth, build_last_period_ground_truth
from hmrec.evaluation.ranking_metrics import MAX_K


def read_validation_lists(result_directory: Path, dataset: Dataset, horizon: int) -> tuple[GroundTruth, Array]:
    """Return the ground truth of the buyers that `result_directory` has scored, and their lists, [buyers, MAX_K].

    `dataset` is the result's input, whose last `horizon` days are the validation period.
    """
    path = result_directory / "validation.parquet"
    verify_files(result_directory, path.name)
    with translate_parquet_errors(path):
        lists = pl.read_parquet(path, columns=[CUSTOMER, ARTICLE], glob=False)
    ground_truth = build_last_period_ground_truth(dataset, horizon, lists[CUSTOMER])
    buyer_lists = gather_rows_by_id(lists, CUSTOMER, dataset.customer_ids.gather(ground_truth.customers))
    return ground_truth, build_dense_lists(buyer_lists[ARTICLE], dataset.article_ids, MAX_K)


def open_result_input(result_directory: Path, input_directory: Path, output_directory: Path) -> Dataset:
    """Return the dataset in `input_directory`. Raise a UserError unless `result_directory` was made from it."""
    metrics = read_report(result_directory / METRICS) or {}
    dataset = open_dataset_for_format(input_directory, output_directory, metrics["format"])
    if dataset.fingerprint != metrics["input"]["fingerprint"]:
        raise UserError(
            f"{result_directory} was made from another input than {input_directory}. Pass its input as --input."
        )
    return dataset
