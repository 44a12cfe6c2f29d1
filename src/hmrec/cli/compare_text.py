"""Formats the output of `hmrec compare`."""

from typing import Any

from hmrec.cli.text import TUNING_NOTE, format_generated_note, format_table
from hmrec.errors import sanitize_text
from hmrec.evaluation.ranking_metrics import Metric
from hmrec.workflows.compare import MIN_SEGMENT_CUSTOMER_COUNT, Comparison

_MAX_ITEMS_SHOWN = 4  # of a setting whose value is a list
_MAX_SETTINGS_SHOWN = 6


def format_runs(runs: list[dict[str, Any]], metric: Metric) -> str:
    """Return a table of `runs`, as `list_runs` gives them for `metric`, without the columns that no run has."""
    if not runs:
        return "There is no run on this input yet."
    rows = [_format_run_cells(run, metric) for run in runs]
    header = [title for title in rows[0] if any(row[title] is not None for row in rows)]
    cells = [["-" if row[title] is None else row[title] for title in header] for row in rows]
    table_lines = format_table(header, cells, left_count=2).splitlines()
    settings = ["settings that differ from most runs", *(_format_settings(run["settings"]) for run in runs)]
    lines = [f"{line}  {text}".rstrip() for line, text in zip(table_lines, settings, strict=True)]
    if len({(run["validation"]["first_day"], run["validation"]["buyers"]) for run in runs if run["validation"]}) > 1:
        lines.append("Runs with another horizon or sample have other buyers, so their scores are not comparable.")
    if any(run["flattered"] for run in runs):
        lines.append(f"* {TUNING_NOTE}")
    if "Kaggle public" in header:
        lines.append("Local and Kaggle scores are of different weeks: compare within a column.")
    return "\n".join(lines)


def _format_run_cells(run: dict[str, Any], metric: Metric) -> dict[str, object]:
    backtest = run["backtest"]
    return {
        "run": run["name"] + (" *" if run["flattered"] else ""),
        "date": run["date"][: len("YYYY-MM-DD HH:MM")].replace("T", " "),
        f"{metric.label} ± error": run["validation"] and _format_estimate(run["validation"]),
        "backtest": backtest and f"{_format_estimate(backtest)} ({backtest['periods']} to {backtest['last_day']})",
        "candidate recall": run["list_size"] and f"{run['candidate_recall']:.4f} of {run['list_size']}",
        "seconds": run["seconds"],
        "peak MB": run["peak_mb"],
        "Kaggle public": run["kaggle_public"],
        "Kaggle private": run["kaggle_private"],
    }


def _format_estimate(estimate: dict[str, Any]) -> str:
    error = estimate["standard_error"]
    return f"{estimate['score']:.5f}" + ("" if error is None else f" ± {error:.5f}")


def _format_settings(settings: dict[str, Any]) -> str:
    assignments = [f"{name}={_format_value(value)}" for name, value in settings.items()]
    return sanitize_text(_join_truncated(assignments, " ", _MAX_SETTINGS_SHOWN))


def _format_value(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + _format_value([f"{name}:{item}" for name, item in value.items()]) + "}"
    return _join_truncated(list(map(str, value)), ",", _MAX_ITEMS_SHOWN) if isinstance(value, list) else str(value)


def _join_truncated(items: list[str], separator: str, max_count: int) -> str:
    omitted_count = len(items) - max_count
    return separator.join([*items[:max_count], f"({omitted_count} more)"] if omitted_count > 1 else items)


def format_interval(interval: tuple[float, float] | None) -> str:
    """Return the bounds of the confidence `interval` of a difference."""
    return "{:+.5f} to {:+.5f}".format(*interval) if interval else "unknown"


def format_comparison(comparison: Comparison) -> str:
    """Return both scores of `comparison`, their difference with its interval, the verdict, and the segments."""
    first, second = comparison.first, comparison.second
    rows = [
        (
            run.name,
            f"{run.score:.5f}",
            len(run.score_by_seed),
            f"{run.seed_range:.5f}" if len(run.score_by_seed) > 1 else "-",
        )
        for run in (first, second)
    ]
    unit = "period" if comparison.period_count == 1 else "periods"
    lines = [
        format_table(("run", comparison.metric.label, "seeds", "spread"), rows),
        "",
        f"{second.name} minus {first.name}: {comparison.difference.mean:+.5f}, "
        f"95% interval {format_interval(comparison.interval)} "
        f"({comparison.buyer_count:,} buyers in {comparison.period_count} {unit}"
        f"{format_generated_note(comparison.is_generated)})",
        comparison.verdict,
    ]
    if first.tuned_on_validation or second.tuned_on_validation:
        lines.append(TUNING_NOTE)
    if comparison.segments:
        lines += ["", _format_segments(comparison)]
    return "\n".join(lines)


def _format_segments(comparison: Comparison) -> str:
    rows = [
        (
            dimension,
            label,
            f"{segment.buyer_count:,}",
            f"{segment.first.score:.5f}",
            f"{segment.second.score:.5f}",
            f"{segment.difference.mean:+.5f}",
            format_interval(segment.interval),
            segment.better_name or "-",
        )
        for (dimension, label), segment in comparison.segments.items()
    ]
    header = "segment", "", "buyers", comparison.first.name, comparison.second.name, "difference", "interval", "better"
    return (
        f"{format_table(header, rows, left_count=2)}\nThe intervals are widened to hold together at 95%. "
        f"Segments with fewer than {MIN_SEGMENT_CUSTOMER_COUNT} customers are left out."
    )
