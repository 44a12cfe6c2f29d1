"""`hmrec run`: validate on the input's last period, then refit and predict the next one."""

import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import polars as pl

from hmrec.arrays import Array
from hmrec.artifacts.layout import METRICS, RUN_LOG, read_report, write_report
from hmrec.artifacts.prediction_files import Exposure, build_list_frame, describe_submission, write_predictions
from hmrec.artifacts.publishing import publish_directory, read_identity, validate_replaceable
from hmrec.artifacts.result_directories import BUYER_SCORE_FILES
from hmrec.artifacts.stored_result import CODE, ID_MAPS, get_side_file_path
from hmrec.cache.store import copy_entry
from hmrec.components import iter_components
from hmrec.data.listing import compute_offer_mask
from hmrec.data.saved_index import SavedIndex
from hmrec.data.snapshot import take_snapshot
from hmrec.evaluation.beyond_accuracy import compute_beyond_accuracy_metrics
from hmrec.evaluation.buyer_scores import compute_buyer_scores
from hmrec.evaluation.recall import compute_purchase_metrics, compute_recall_metrics
from hmrec.evaluation.validation_metrics import compute_score_metrics, compute_segment_metrics
from hmrec.features import SideFile
from hmrec.pipeline.loaded_experiment import copy_files
from hmrec.pipeline.prediction import Predictor, Shard, split_shards
from hmrec.pipeline.retrieval_ranks import get_retrieval_ranks
from hmrec.probability.calibration import compute_probability_metrics
from hmrec.runtime.progress import logger, profile_stage
from hmrec.workflows.job import Job
from hmrec.workflows.job_tasks import map_tasks


def run_experiment(job: Job, validate_only: bool = False) -> dict[str, Any]:
    """Publish the result directory of `job`, and return its metrics. `validate_only` skips the submission."""
    with job.acquire_resources() as profiler:
        validate_replaceable(job.result_directory)
        # Copied first, so that an edit during the run does not change the saved code.
        custom_files_directory = _copy_custom_files(job)
        makes_submission = job.experiment.sample == 1 and not validate_only
        if makes_submission:
            compute_offer_mask(job.dataset)  # rejects an incomplete articles table before any training
        metrics, buyer_scores, validation_output, identity = _run_validation(job)
        split_outputs = {"validation": validation_output}
        if makes_submission:
            split_outputs["submission"] = _predict_submission(job)
        elif job.experiment.sample < 1:
            logger.info("No submission is written, because `sample` is below 1.")

        # An earlier run's submission is carried over only if its validation scores show the same models.
        keeps_submission = not makes_submission and read_identity(job.result_directory) == identity
        if keeps_submission and _has_different_scores(job.result_directory, buyer_scores):
            keeps_submission = False
            identity = job.run_id
        with publish_directory(job.result_directory, identity, job.output_directory) as staging_directory:
            with profile_stage("write"):
                buyer_scores.write_parquet(staging_directory / BUYER_SCORE_FILES[METRICS])
                SavedIndex.from_dataset(job.dataset).save(staging_directory / ID_MAPS)
                shutil.copytree(custom_files_directory, staging_directory, dirs_exist_ok=True)
                copy_files(job.loaded.find_external_files(), staging_directory / CODE)
                for split, split_output in split_outputs.items():
                    split_output.write(staging_directory, split)
                if makes_submission:
                    metrics["submission"] = describe_submission(job.dataset, staging_directory)
                elif keeps_submission:
                    previous_metrics = read_report(job.result_directory / METRICS) or {}
                    if "submission" in previous_metrics:
                        metrics["submission"] = previous_metrics["submission"]
            metrics |= job.collect_provenance(profiler, identity)
            log_text = "".join(f"{line}\n" for line in profiler.log_lines)
            (staging_directory / RUN_LOG).write_text(log_text, encoding="utf-8")
            write_report(staging_directory / METRICS, metrics)
    return metrics


def _copy_custom_files(job: Job) -> Path:
    """Return a scratch directory with the experiment's code and side files, at their paths in the result."""
    directory = job.cache.scratch_directory / "custom_files"
    directory.mkdir(parents=True)
    copy_files(job.loaded.files, directory / CODE)
    paths = [component.path for component in iter_components(job.experiment) if type(component) is SideFile]
    copy_files({get_side_file_path(index, path): path for index, path in enumerate(paths)}, directory)
    return directory


def _has_different_scores(result_directory: Path, buyer_scores: pl.DataFrame) -> bool:
    path = result_directory / BUYER_SCORE_FILES[METRICS]
    return path.is_file() and not pl.read_parquet(path, glob=False).equals(buyer_scores)


@dataclass(frozen=True)
class _SplitOutput:
    """The predictions and the fitted state of the validation or the submission."""

    article_ids: pl.Series
    customer_ids: pl.Series
    cache_entries: dict[str, Path]  # keyed by the path in the result, without its "validation_" or "submission_" prefix
    shards: list[Shard]
    exposure: Exposure

    @classmethod
    def from_predictor(cls, predictor: Predictor, shards: list[Shard]) -> Self:
        """Return the output of `predictor`, whose predictions are `shards`."""
        fold = predictor.fold
        source_entries = {f"sources/{name}": entry for name, entry in fold.get_fitted_entries().items()}
        return cls(
            fold.dataset.article_ids,
            fold.dataset.customer_ids,
            {"model": predictor.model_directory} | source_entries,
            shards,
            Exposure.from_cutoff(fold.dataset, fold.cutoff),
        )

    def write(self, result_directory: Path, split: str) -> None:
        """Write the prediction files and copy the cache entries to `result_directory`, with the prefix `split`."""
        frames = (
            build_list_frame(self.customer_ids.gather(shard.customers), self.article_ids, shard.articles, shard.scores)
            for shard in self.shards
        )
        write_predictions(frames, result_directory / split, self.exposure)
        for relative_path, entry in self.cache_entries.items():
            copy_entry(entry, result_directory / f"{split}_{relative_path}")


def _run_validation(job: Job) -> tuple[dict[str, Any], pl.DataFrame, _SplitOutput, str]:
    """Return the metrics, the per-buyer scores and the output of the last period, and the result's identity."""
    fold = job.create_scored_fold()
    logger.info("Validating on {first_day} to {last_day}".format(**fold.dates))
    predictor = Predictor(fold)
    ground_truth = fold.ground_truth
    id_order = job.dataset.customer_ids.gather(ground_truth.customers).arg_sort().to_numpy()
    shards = [predictor.predict_shard(customers) for customers in split_shards(ground_truth.customers[id_order])]
    recommendations = np.concatenate([shard.articles for shard in shards])[np.argsort(id_order)]
    metrics = compute_score_metrics(ground_truth, recommendations) | fold.dates
    logger.info(f"MAP@12 {metrics['map12']:.5f}")
    metrics |= compute_beyond_accuracy_metrics(
        take_snapshot(fold.dataset.with_unsold(fold.cutoff), fold.cutoff), ground_truth, recommendations
    )
    retrieval_ranks = get_retrieval_ranks(fold)
    metrics["recall"] = compute_recall_metrics(ground_truth, retrieval_ranks)
    metrics["segments"] = compute_segment_metrics(fold.dataset, fold.snapshot, ground_truth, recommendations)
    metrics["purchases"] = compute_purchase_metrics(fold.snapshot, ground_truth, retrieval_ranks, recommendations)
    with profile_stage("probability"):
        metrics["probability"] = compute_probability_metrics(predictor, recommendations)
    buyer_scores = compute_buyer_scores(
        job.dataset, fold.cutoff, ground_truth, recommendations, fold.dates, fold.experiment.seed
    )
    return metrics, buyer_scores, _SplitOutput.from_predictor(predictor, shards), job.compute_identity(fold)


def _predict_submission(job: Job) -> _SplitOutput:
    logger.info("Predicting {first_day} to {last_day}".format(**job.final_predictor.fold.dates))
    model_directory = job.final_predictor.model_directory  # fitted here once, for all workers
    customer_shards = split_shards(job.dataset.submission_customers)
    shards = map_tasks(job, _predict_final_shard, customer_shards, "shards", model_directory)
    return _SplitOutput.from_predictor(job.final_predictor, shards)


def _predict_final_shard(job: Job, customers: Array) -> Shard:
    return job.final_predictor.predict_shard(customers)
