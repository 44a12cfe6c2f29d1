"""Publishes a result that is made from recommendations, without training: a blend or an import."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import polars as pl

from hmrec.artifacts.blend_members import copy_members
from hmrec.artifacts.layout import METRICS, write_report
from hmrec.artifacts.prediction_files import Exposure, describe_submission, write_predictions
from hmrec.artifacts.publishing import publish_directory
from hmrec.artifacts.result_directories import BUYER_SCORE_FILES
from hmrec.artifacts.validation_lists import read_validation_lists
from hmrec.data.dataset import Dataset
from hmrec.evaluation.buyer_scores import compute_buyer_scores
from hmrec.evaluation.validation_metrics import compute_score_metrics
from hmrec.runtime.progress import profile_run
from hmrec.workflows.job import collect_run_metadata

ListShards = Iterable[pl.DataFrame]  # each as `build_list_frame` returns it


def publish_lists(
    result_directory: Path,
    metadata: dict[str, Any],
    validation: ListShards,
    submission: ListShards | None,
    dataset: Dataset,
    source_exposure: Exposure | None = None,
    members: Sequence[Path] = (),
) -> dict[str, Any]:
    """Publish a result that `compare`, `blend` and `submit` accept, and return its metrics.

    Args:
        result_directory: Where to publish it.
        metadata: The entries "settings", "identity" and "flattered" (tuned on the validation period) of metrics.json.
        validation: The recommendations for the last period of `dataset`.
        submission: The recommendations for the period after `dataset`, if there are any.
        source_exposure: The exposure of the file that `submission` was read from, which may be of a later input.
        members: The blended results whose final models to copy.
    """
    horizon = metadata["settings"]["horizon"]
    cutoff = dataset.day_count - horizon
    input_exposure = Exposure.from_cutoff(dataset, dataset.day_count)
    tuned_until = input_exposure.trained_until if metadata["flattered"] else ""
    validation_exposure = replace(Exposure.from_cutoff(dataset, cutoff), tuned_until=tuned_until)
    submission_exposure = Exposure.merge([input_exposure, source_exposure or input_exposure])
    with (
        profile_run() as profiler,
        publish_directory(result_directory, metadata["identity"], result_directory.parent) as staging_directory,
    ):
        copy_members(members, staging_directory)
        write_predictions(validation, staging_directory / "validation", validation_exposure)
        ground_truth, recommendations = read_validation_lists(staging_directory, dataset, horizon)
        dates = dataset.get_period_dates(cutoff, horizon)
        buyer_scores = compute_buyer_scores(dataset, cutoff, ground_truth, recommendations, dates)
        buyer_scores.write_parquet(staging_directory / BUYER_SCORE_FILES[METRICS])
        metrics = compute_score_metrics(ground_truth, recommendations) | dates
        if submission is not None:
            write_predictions(submission, staging_directory / "submission", submission_exposure)
            metrics["submission"] = describe_submission(dataset, staging_directory, submission_exposure)
        metrics |= {"experiment": result_directory.name} | metadata | collect_run_metadata(dataset, profiler)
        write_report(staging_directory / METRICS, metrics)
    return metrics
