"""The Python interface to the commands `run` and `backtest`."""

import datetime
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from hmrec.errors import UserError
from hmrec.ingest.frame_tables import InputSource, Tables, open_input
from hmrec.pipeline.experiment import Experiment
from hmrec.workflows.backtest import run_backtest
from hmrec.workflows.job import Job
from hmrec.workflows.run import run_experiment

__all__ = ["Result", "Tables", "backtest", "load_experiment", "run"]

ExperimentSource = Experiment | str | int | Path  # a value, or an experiment's number, name or directory
Overrides = Mapping[str, object] | None  # what `--set` takes, as in {"lightgbm.leaves": 63}


@dataclass(frozen=True)
class Result:
    """The MAP@12 of a run or backtest, its result directory, and all of its metrics.json or backtest.json."""

    map12: float
    folder: Path
    figures: dict[str, Any] = field(repr=False)


def load_experiment(experiment: ExperimentSource, overrides: Overrides = None) -> Experiment:
    """Return `experiment` as a value, with the settings in `overrides` replaced."""
    return _create_job(experiment, "", "", None, overrides).experiment


def run(
    experiment: ExperimentSource,
    input_dir: InputSource = "input",
    output: str | Path = "output",
    *,
    name: str | None = None,
    overrides: Overrides = None,
    validate_only: bool = False,
) -> Result:
    """Validate `experiment` on the last period of the input, then refit it and write a submission.

    Args:
        input_dir: The directory with the input tables, or `Tables`.
        output: The directory for results and the cache.
        name: The name of the result directory. By default it is derived from the settings.
        overrides: Settings to replace, as with `--set`.
        validate_only: Whether to skip the refit and the submission.
    """
    with open_input(input_dir, Path(output)) as input_directory:
        job = _create_job(experiment, input_directory, output, name, overrides)
        metrics = run_experiment(job, validate_only)
    return Result(metrics["map12"], job.result_directory, metrics)


def backtest(
    experiment: ExperimentSource,
    input_dir: InputSource = "input",
    output: str | Path = "output",
    *,
    weeks: int = 4,
    until: datetime.date | str | None = None,
    seeds: int = 1,
    name: str | None = None,
    overrides: Overrides = None,
) -> Result:
    """Score `experiment` on the `weeks` periods that end on the date `until`, with `seeds` seeds for each.

    `until` defaults to the last day of the input. The other parameters are those of `run`.
    """
    if weeks < 1 or seeds < 1:
        raise UserError(f"weeks and seeds must be at least 1, not {weeks} and {seeds}.")
    try:
        last_date = None if until is None else datetime.datetime.fromisoformat(str(until)).date()
    except ValueError as error:
        raise UserError(f"until must be a date, as in 2020-09-15, not '{until}'.") from error
    with open_input(input_dir, Path(output)) as input_directory:
        job = _create_job(experiment, input_directory, output, name, overrides)
        metrics = run_backtest(job, weeks, last_date, seeds)
    return Result(metrics["map12"], job.result_directory, metrics)


def _create_job(
    experiment: ExperimentSource,
    input_directory: str | Path,
    output_directory: str | Path,
    name: str | None,
    overrides: Overrides,
) -> Job:
    assignments = tuple(f"{setting}={_format_value(value)}" for setting, value in (overrides or {}).items())
    source = experiment if isinstance(experiment, Experiment) else str(experiment)
    return Job(source, Path(input_directory), Path(output_directory), assignments, name=name)


def _format_value(value: object) -> str:
    return ",".join(map(str, value)) if isinstance(value, list | tuple) else str(value)
