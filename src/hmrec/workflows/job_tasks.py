"""Runs a job's tasks in process, or on dask.distributed workers that share its directories."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path

from hmrec.errors import UserError
from hmrec.pipeline.cluster import map_on_cluster
from hmrec.runtime.progress import show_progress
from hmrec.workflows.job import JOB_LOCK, Job


def map_tasks[T, R](
    job: Job, function: Callable[[Job, T], R], tasks: Sequence[T], label: str, model_directory: Path | None = None
) -> list[R]:
    """Return `function(job, task)` for each of `tasks`, computed on `job.scheduler` if it is set.

    `label` names the tasks in the progress display. Workers load the final model from `model_directory`.
    """
    if not job.scheduler:
        return [function(job, task) for task in show_progress(tasks, label)]
    worker_job = replace(
        job,
        experiment_source=str(job.experiment_directory) if job.experiment_directory else job.experiment_source,
        input_directory=job.input_directory.resolve(),
        output_directory=job.output_directory.resolve(),
        scheduler=None,
        final_model_directory=model_directory and model_directory.resolve(),
    )
    return map_on_cluster(job.scheduler, partial(_run_on_worker, worker_job, job.static_digest, function), tasks, label)


def _run_on_worker[T, R](job: Job, expected_digest: str, function: Callable[[Job, T], R], task: T) -> R:
    with JOB_LOCK:
        return function(_get_cached_job(job, expected_digest), task)


@lru_cache(maxsize=1)
def _get_cached_job(job: Job, expected_digest: str) -> Job:
    """Return the worker's first instance of `job`, so that later tasks reuse its cached properties."""
    if job.static_digest != expected_digest:
        raise UserError(
            f"A worker's code, libraries or input differ from the client's: its digest is {job.static_digest}; "
            f"expected {expected_digest}. Restart the workers."
        )
    return job
