"""`hmrec export`: writes the labelled feature tables for external use, as in a notebook."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from hmrec.arrays import Array
from hmrec.artifacts.layout import EXPORT
from hmrec.artifacts.publishing import publish_directory
from hmrec.components import contains_custom
from hmrec.data.schema import ARTICLE, CUSTOMER
from hmrec.errors import UserError
from hmrec.features.table import LabelledTable
from hmrec.pipeline.fold import Fold
from hmrec.pipeline.training import TrainingFolds
from hmrec.runtime.progress import show_progress
from hmrec.runtime.threads import map_in_threads
from hmrec.workflows.job import Job


def export_tables(job: Job, include_test: bool = True) -> Path:
    """Write the feature tables of `job` as Parquet files, and return their directory.

    train/ has the training queries before any pre-ranking, and validation/ has the candidates of every buyer. With
    `include_test`, test/ has the candidates of every submission customer.
    """
    with job.acquire_resources():
        validation_fold = job.create_scored_fold()
        export_directory = job.output_directory / EXPORT / job.result_directory.name
        periods = [("train", cutoff) for cutoff in TrainingFolds(validation_fold).cutoffs]
        periods.append(("validation", validation_fold.cutoff))
        if include_test and job.experiment.sample == 1:
            periods.append(("test", job.dataset.day_count))
        # Only an export of built-in components is guaranteed to reproduce an earlier export's files.
        identity = job.run_id if any(map(contains_custom, job.experiment.components)) else job.compute_identity()
        with publish_directory(export_directory, identity, job.output_directory) as staging_directory:
            for split, cutoff in show_progress(periods, "periods"):
                fold = replace(validation_fold, cutoff=cutoff)
                customers = job.dataset.submission_customers if split == "test" else fold.ground_truth.customers
                (staging_directory / split).mkdir(exist_ok=True)
                batches = fold.prepare_batches(customers, for_training=split == "train")
                map_in_threads(partial(_write_batch, fold, staging_directory / split), enumerate(batches))
    return export_directory


def _write_batch(fold: Fold, split_directory: Path, indexed_batch: tuple[int, Array]) -> None:
    batch_index, customers = indexed_batch
    table = (
        fold.build_table(customers)
        if split_directory.name == "test"
        else fold.build_labelled_table(customers, split_directory.name == "train")
    )
    if not table:
        return
    candidate_count = table.candidates.shape[1]
    columns: dict[str, Any] = {
        "first_day": pl.repeat(fold.dataset.get_date(fold.cutoff), table.candidates.size, eager=True),
        CUSTOMER: fold.dataset.customer_ids.gather(np.repeat(table.histories.customers, candidate_count)),
        ARTICLE: fold.dataset.article_ids.gather(table.candidates.ravel()),
    }
    if isinstance(table, LabelledTable):
        columns |= {"label": table.labels.ravel(), "articles_bought": np.repeat(table.relevant_counts, candidate_count)}
    if reserved_names := columns.keys() & set(table.names):
        raise UserError(
            f"The feature name '{min(reserved_names)}' is reserved for a column of the export. Rename the feature."
        )
    columns |= {name: table.column(name).ravel() for name in table.names}
    path = split_directory / f"{fold.dates['first_day']}_{batch_index:04d}.parquet"
    pl.DataFrame(columns, nan_to_null=True).write_parquet(path)
