"""The commands that start from an experiment."""

from datetime import datetime
from typing import Annotated, Literal

import typer

from hmrec.cli import text
from hmrec.cli.options import INPUT, OUTPUT, Exp, Input, Name, Output, Overrides, Sample, Scheduler, add_sample_override

app = typer.Typer()


@app.command("run")
def validate_and_predict(
    experiment: Exp,
    input_directory: Input = INPUT,
    output_directory: Output = OUTPUT,
    overrides: Overrides = None,
    sample: Sample = None,
    seeds: Annotated[int, typer.Option(min=1, metavar="N", help="Average the scores of this many seeds.")] = 1,
    validate_only: Annotated[bool, typer.Option("--validate-only", help="Score, but make no submission.")] = False,
    stop_after: Annotated[Literal["candidates"] | None, typer.Option(help="Print recall, and rank nothing.")] = None,
    scheduler: Scheduler = None,
    name: Name = None,
) -> None:
    """Validate on the last week, refit, and write a submission."""
    from hmrec.evaluation.recall import compute_recall_metrics
    from hmrec.pipeline.retrieval_ranks import get_retrieval_ranks
    from hmrec.workflows.job import Job
    from hmrec.workflows.run import run_experiment

    if seeds > 1:
        overrides = [*(overrides or []), f"seeds={seeds}"]
    job = Job(experiment, input_directory, output_directory, add_sample_override(overrides, sample), scheduler, name)
    if stop_after:
        with job.acquire_resources():
            fold = job.create_scored_fold()
            print(text.format_recall(compute_recall_metrics(fold.ground_truth, get_retrieval_ranks(fold))))
        return
    metrics = run_experiment(job, validate_only)
    print(
        text.format_recall(metrics["recall"]),
        text.format_stages(metrics),
        f"Results: {job.result_directory}",
        sep="\n\n",
    )
    print(text.format_score(metrics, job.dataset.is_generated))


@app.command("backtest")
def score_past_periods(
    experiment: Exp,
    weeks: Annotated[int, typer.Option(min=1, metavar="N", help="The number of periods to score.")] = 4,
    until: Annotated[
        datetime | None, typer.Option(formats=["%Y-%m-%d"], metavar="DATE", help="The last scored day.")
    ] = None,
    seeds: Annotated[int, typer.Option(min=1, metavar="N", help="Repeat with this many seeds.")] = 1,
    input_directory: Input = INPUT,
    output_directory: Output = OUTPUT,
    overrides: Overrides = None,
    sample: Sample = None,
    scheduler: Scheduler = None,
    name: Name = None,
) -> None:
    """Score several past weeks, each with its own models."""
    from hmrec.workflows.backtest import run_backtest
    from hmrec.workflows.job import Job

    job = Job(experiment, input_directory, output_directory, add_sample_override(overrides, sample), scheduler, name)
    report = run_backtest(job, weeks, until and until.date(), seeds)
    rows = [
        (f"{week['first_day']} to {week['last_day']}", week["buyers"], f"{week['map12']:.6f}")
        for week in report["weeks"]
    ]
    print(text.format_table(("period", "buyers", "map12"), rows), f"Results: {job.result_directory}", sep="\n\n")
    generated_note = text.format_generated_note(job.dataset.is_generated)
    print(f"MAP@12 {report['map12']:.6f} (mean of {weeks} periods{generated_note})")


@app.command("export")
def export_features(
    experiment: Exp,
    input_directory: Input = INPUT,
    output_directory: Output = OUTPUT,
    overrides: Overrides = None,
    sample: Sample = None,
    name: Name = None,
    test: Annotated[bool, typer.Option(help="Also write the table for the week after the input.")] = True,
) -> None:
    """Write the feature tables as Parquet."""
    from hmrec.workflows.export import export_tables
    from hmrec.workflows.job import Job

    job = Job(experiment, input_directory, output_directory, add_sample_override(overrides, sample), name=name)
    print(export_tables(job, test))


@app.command("new")
def create_experiment(name: str, parent: Annotated[str, typer.Option("--from", metavar="EXP")] = "005") -> None:
    """Create the next numbered directory of ./exp as a copy of an experiment."""
    from hmrec.pipeline.experiment_directories import copy_experiment

    print(copy_experiment(name, parent))
