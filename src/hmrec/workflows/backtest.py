"""`hmrec backtest`: score several past periods, each with models trained only on earlier days."""

import datetime
from collections.abc import Sequence
from itertools import product
from statistics import fmean
from typing import Any

import polars as pl

from hmrec.arrays import split_range
from hmrec.artifacts.layout import BACKTEST, write_report
from hmrec.artifacts.publishing import publish_directory, validate_replaceable
from hmrec.artifacts.result_directories import BUYER_SCORE_FILES
from hmrec.evaluation.buyer_scores import compute_buyer_scores
from hmrec.evaluation.validation_metrics import compute_score_metrics
from hmrec.pipeline.prediction import Predictor
from hmrec.runtime.progress import logger
from hmrec.workflows.job import Job
from hmrec.workflows.job_tasks import map_tasks


def run_backtest(
    job: Job, period_count: int, until: datetime.date | None = None, seed_count: int = 1
) -> dict[str, Any]:
    """Score `job` on `period_count` consecutive periods, and return the published report.

    The last period ends on `until`, by default the input's last day. Each MAP@12 is the mean over `seed_count` seeds.
    """
    with job.acquire_resources() as profiler:
        validate_replaceable(job.result_directory)
        horizon = job.experiment.horizon
        end_day = job.dataset.get_cutoff_after(until)
        cutoffs = [job.create_scored_fold(end_day - offset * horizon).cutoff for offset in range(1, period_count + 1)]
        cutoffs.reverse()
        task_results = map_tasks(job, _score_period, list(product(cutoffs, range(seed_count))), "periods")
        task_metrics, buyer_scores = zip(*task_results, strict=True)
        task_rankings = [metrics.pop("ranking") for metrics in task_metrics]
        metrics_by_period = [task_metrics[task_slice] for task_slice in split_range(len(task_metrics), seed_count)]
        identity = job.compute_identity()
        report = {
            "map12": _compute_mean(task_metrics, "map12"),
            "map12_by_seed": [_compute_mean(task_metrics[offset::seed_count], "map12") for offset in range(seed_count)],
            "weeks": [
                seed_metrics[0] | {key: _compute_mean(seed_metrics, key) for key in ("map12", "map12_counting_repeats")}
                for seed_metrics in reversed(metrics_by_period)
            ],
            "ranking": {key: _compute_mean(task_rankings, key) for key in task_rankings[0]},
        } | job.collect_provenance(profiler, identity)
        with publish_directory(job.result_directory, identity, job.output_directory) as staging_directory:
            pl.concat(buyer_scores).write_parquet(staging_directory / BUYER_SCORE_FILES[BACKTEST])
            write_report(staging_directory / BACKTEST, report)
    return report


def _compute_mean(task_metrics: Sequence[dict[str, Any]], key: str) -> float:
    return fmean(metrics[key] for metrics in task_metrics)


def _score_period(job: Job, cutoff_and_seed_offset: tuple[int, int]) -> tuple[dict[str, Any], pl.DataFrame]:
    """Return the metrics and the per-buyer scores of one period and seed."""
    fold = job.create_scored_fold(*cutoff_and_seed_offset)
    recommendations = Predictor(fold).predict_articles(fold.ground_truth.customers)
    metrics: dict[str, Any] = fold.dates | compute_score_metrics(fold.ground_truth, recommendations)
    logger.info("{first_day} to {last_day}: MAP@12 {map12:.5f}".format(**metrics))
    return metrics, compute_buyer_scores(
        job.dataset, fold.cutoff, fold.ground_truth, recommendations, fold.dates, fold.experiment.seed
    )
