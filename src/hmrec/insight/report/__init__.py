"""`hmrec report`: a self-contained HTML page without scripts."""

from pathlib import Path

import jinja2

from hmrec.artifacts.layout import HTML_REPORT, METRICS, read_report
from hmrec.artifacts.result_directories import find_result
from hmrec.artifacts.saved_run import SavedRun
from hmrec.artifacts.targets import validate_target
from hmrec.artifacts.validation_lists import open_result_input, read_validation_lists
from hmrec.errors import UserError
from hmrec.insight.report.lists import describe_lists
from hmrec.insight.report.models import describe_models
from hmrec.io.atomic import write_text_atomically

_TITLE_SEARCH_LENGTH = 2000  # in characters


def write_html_report(
    requested_name: str, input_directory: Path, output_directory: Path, path: Path | None = None
) -> Path:
    """Write the report of the result `requested_name` to `path`, by default its report.html, and return the path.

    The report of a blend or an import lacks the sections that need a model.
    """
    result_directory = find_result(requested_name, output_directory)
    metrics = read_report(result_directory / METRICS)
    if not metrics:
        raise UserError(f"{result_directory} holds only a backtest; expected a run, a blend or an import.")
    path = path or result_directory / HTML_REPORT
    validate_target(path, _is_html_report, [input_directory, result_directory])
    horizon = metrics["settings"]["horizon"]
    run = SavedRun(requested_name, input_directory, output_directory) if "overrides" in metrics else None
    if run:
        dataset = run.validation_fold.dataset
    else:  # as for a run, coverage is a share of all listed articles
        dataset = open_result_input(result_directory, input_directory, output_directory)
        dataset = dataset.with_unsold(dataset.day_count - horizon)
    ground_truth, recommendations = read_validation_lists(result_directory, dataset, horizon)
    context = {"has_models": bool(run), "models": [], "importances": [], "article_chart": None}
    context |= describe_lists(dataset, metrics, ground_truth, recommendations)
    if run:
        context |= describe_models(run, ground_truth)
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__name__, "."), autoescape=True, undefined=jinja2.StrictUndefined
    )
    write_text_atomically(path, environment.get_template("page.html").render(context))
    return path


def _is_html_report(path: Path) -> bool:
    return "· hmrec</title>" in path.read_text(errors="replace")[:_TITLE_SEARCH_LENGTH]
