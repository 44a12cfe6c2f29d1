"""The commands that start from finished predictions."""

import json
from datetime import datetime
from pathlib import Path
from typing import Annotated, Literal

import typer

from hmrec.cli import text
from hmrec.cli.options import INPUT, OUTPUT, RUN_HELP, Input, Json, Output
from hmrec.errors import UserError

app = typer.Typer()


@app.command("score")
def score_predictions(
    file: Annotated[Path, typer.Argument(help="Lists in the submission's format, or any file of `predict`.")],
    k: Annotated[int, typer.Option("--k", metavar="N", help="Score the first N articles of a list, up to 50.")] = 12,
    baseline: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also print the difference from this file's lists.")
    ] = None,
    horizon: Annotated[int | None, typer.Option(min=1, metavar="DAYS", help="[default: the run's own, or 7]")] = None,
    until: Annotated[
        datetime | None,
        typer.Option(formats=["%Y-%m-%d"], metavar="DATE", help="The last scored day. [default: the input's]"),
    ] = None,
    as_json: Json = False,
    input_directory: Input = INPUT,
    output_directory: Output = OUTPUT,
) -> None:
    """Print the MAP, recall, precision, NDCG, MRR and hit rate of a prediction file on the input's last week."""
    from hmrec.cli.score_text import format_file_score
    from hmrec.ingest.loading import open_dataset
    from hmrec.workflows.score import compare_files, score_file, select_period

    dataset = open_dataset(input_directory, output_directory)
    period = select_period(file, dataset, horizon, until and until.date())
    score = score_file(file, dataset, output_directory, period, k)
    summary = score.to_dict()
    if baseline:
        summary["baseline"] = compare_files(score, score_file(baseline, dataset, output_directory, period, k))
    print(json.dumps(summary) if as_json else format_file_score(summary, dataset.is_generated))


@app.command("compare")
def compare_runs(
    runs: Annotated[
        list[str] | None, typer.Argument(metavar="[A B]", help="Two results: numbers or directories.")
    ] = None,
    metric: Annotated[
        str, typer.Option(metavar="NAME@K", help="map, recall, precision, ndcg, mrr or hit_rate, at a k up to 50.")
    ] = "map@12",
    buyers: Annotated[Literal["all", "new", "returning"], typer.Option(help="New buyers have no history.")] = "all",
    as_json: Json = False,
    input_directory: Input = INPUT,
    output_directory: Output = OUTPUT,
) -> None:
    """Test whether B scores higher than A, and in which segments. Without them, list the runs, best first."""
    from hmrec.artifacts.result_directories import find_result
    from hmrec.cli.compare_text import format_comparison, format_runs
    from hmrec.evaluation.ranking_metrics import Metric
    from hmrec.ingest.loading import open_dataset
    from hmrec.workflows.compare import compare_results
    from hmrec.workflows.run_table import list_runs
    from hmrec.workflows.stored_scores import ScoreReader

    reader = ScoreReader(Metric.parse(metric), buyers, input_directory, output_directory)
    if not runs:
        rows = list_runs(open_dataset(input_directory, output_directory).fingerprint, reader)
        print(json.dumps(rows) if as_json else format_runs(rows, reader.metric))
    elif len(runs) == 2:
        first, second = (find_result(run, output_directory) for run in runs)
        comparison = compare_results(first, second, reader)
        print(json.dumps(comparison.to_dict()) if as_json else format_comparison(comparison))
    else:
        raise UserError(f"Name two results to compare, or none to list them all, not {len(runs)}.")


@app.command("report")
def write_report(
    experiment: Annotated[str, typer.Argument(metavar="EXP", help=RUN_HELP)],
    to: Annotated[
        Path | None, typer.Option(metavar="FILE", help="[default: report.html in the result's directory]")
    ] = None,
    input_directory: Input = INPUT,
    output_directory: Output = OUTPUT,
) -> None:
    """Write one self-contained HTML page about a run, a blend or an import."""
    from hmrec.insight.report import write_html_report

    print(write_html_report(experiment, input_directory, output_directory, to))


@app.command("blend")
def blend_results(
    runs: Annotated[list[str], typer.Argument(metavar="RUN...", help="Results: numbers or directories.")],
    weights: Annotated[list[float] | None, typer.Option("--weight", help="Once for each run. [default: equal]")] = None,
    fit: Annotated[bool, typer.Option("--fit", help="Choose the weights on the validation week.")] = False,
    name: Annotated[str, typer.Option(help="Write OUTPUT/blend_NAME. [default: the runs' numbers]")] = "",
    input_directory: Input = INPUT,
    output_directory: Output = OUTPUT,
) -> None:
    """Combine finished runs, without training."""
    from hmrec.artifacts.result_directories import find_result
    from hmrec.ingest.loading import open_dataset
    from hmrec.workflows.blend import blend_runs

    if fit and weights:
        raise UserError("Give --weight or --fit, not both.")
    result_directories = [find_result(run, output_directory) for run in runs]
    dataset = open_dataset(input_directory, output_directory)
    if not fit and not weights:
        weights = [1.0] * len(runs)
    metrics = blend_runs(result_directories, weights or None, dataset, output_directory, name)
    if fit:
        settings = metrics["settings"]
        print(text.format_table(("run", "weight"), list(zip(settings["runs"], settings["weights"], strict=True))))
    print(f"Results: {output_directory / metrics['experiment']}")
    print(text.format_score(metrics, dataset.is_generated))


@app.command("import")
def import_scores(
    name: Annotated[str, typer.Argument(metavar="NAME", help="Write OUTPUT/NAME.")],
    validation: Annotated[Path, typer.Option(metavar="FILE", help="Scores or lists for the last week's buyers.")],
    test: Annotated[Path | None, typer.Option(metavar="FILE", help="The same for the week after the input.")] = None,
    horizon: Annotated[int, typer.Option(min=1, metavar="DAYS")] = 7,
    input_directory: Input = INPUT,
    output_directory: Output = OUTPUT,
) -> None:
    """Make a result of rows of customer_id, article_id and score, or of a submission's lists."""
    from hmrec.ingest.loading import open_dataset
    from hmrec.workflows.import_scores import import_result

    dataset = open_dataset(input_directory, output_directory)
    metrics = import_result(name, validation, test, dataset, output_directory, horizon)
    print(f"Results: {output_directory / name}")
    print(text.format_score(metrics, dataset.is_generated))
