"""`hmrec compare` without arguments: a row for each result on an input, best first."""

import datetime
from pathlib import Path
from typing import Any

import polars as pl

from hmrec.artifacts.layout import BACKTEST, METRICS, read_any_report
from hmrec.artifacts.result_directories import list_result_directories, read_leaderboard_entry
from hmrec.data.schema import CUSTOMER
from hmrec.evaluation.estimates import estimate_mean
from hmrec.workflows.setting_differences import find_setting_differences
from hmrec.workflows.stored_scores import PERIOD_COLUMNS, VALUE, ScoreReader


def list_runs(fingerprint: str, reader: ScoreReader) -> list[dict[str, Any]]:
    """Return the rows that docs/output.md describes for the results whose input has this `fingerprint`.

    They are sorted by validation score, and then by backtest score. `reader` has the metric and the output directory.
    """
    reports = {path: read_any_report(path) or {} for path in list_result_directories(reader.output_directory)}
    directories = [path for path, report in reports.items() if report["input"]["fingerprint"] == fingerprint]
    directories.sort(key=_get_finish_time)
    differences = find_setting_differences([reports[directory]["settings"] for directory in directories])
    rows = [
        _describe_result(directory, reports[directory], reader) | {"settings": settings}
        for directory, settings in zip(directories, differences, strict=True)
    ]
    return sorted(rows, key=lambda row: [-row[key]["score"] if row[key] else 1 for key in ("validation", "backtest")])


def _get_finish_time(result_directory: Path) -> datetime.datetime:
    """Return the local time at which the report of `read_any_report` was written."""
    path = result_directory / (METRICS if (result_directory / METRICS).is_file() else BACKTEST)
    return datetime.datetime.fromtimestamp(path.stat().st_mtime).astimezone()


def _describe_result(result_directory: Path, report: dict[str, Any], reader: ScoreReader) -> dict[str, Any]:
    recall = report.get("recall", {})
    leaderboard_entry = read_leaderboard_entry(result_directory) or {}
    return {
        "name": result_directory.name,
        "date": _get_finish_time(result_directory).isoformat(timespec="seconds"),
        "metric": reader.metric.key,
        "validation": _summarize_scores(reader.read_scores(result_directory, METRICS)),
        "backtest": _summarize_scores(reader.read_scores(result_directory, BACKTEST)),
        "flattered": report.get("flattered", False),
        "candidate_recall": recall.get("list"),
        "list_size": recall.get("list_size"),
        "seconds": report["seconds"],
        "peak_mb": report["peak_mb"],
        "kaggle_public": leaderboard_entry.get("public"),
        "kaggle_private": leaderboard_entry.get("private"),
    }


def _summarize_scores(buyer_scores: pl.DataFrame | None) -> dict[str, Any] | None:
    if buyer_scores is None or buyer_scores.is_empty():
        return None
    keys = [*PERIOD_COLUMNS, CUSTOMER]
    rows = buyer_scores.group_by(keys, maintain_order=True).agg(pl.col(VALUE).mean())
    periods, customers = (rows[name].rank("dense").to_numpy() for name in ("last_day", CUSTOMER))
    estimate = estimate_mean(rows[VALUE].to_numpy(), periods, customers)
    return {
        "score": estimate.mean,
        "standard_error": estimate.standard_error,
        "buyers": len(rows),
        "periods": int(periods.max()),
        "first_day": rows["first_day"].min(),
        "last_day": rows["last_day"].max(),
    }
