"""Finds result directories, and names their files."""

import os
from pathlib import Path
from typing import Any

from hmrec.artifacts.layout import BACKTEST, LEADERBOARD, METRICS, read_report
from hmrec.errors import UserError, create_unknown_name_error
from hmrec.pipeline.experiment_directories import EXPERIMENT_FILE, match_names

BUYER_SCORE_FILES = {METRICS: "validation_buyers.parquet", BACKTEST: "backtest_buyers.parquet"}


def read_leaderboard_entry(result_directory: Path) -> dict[str, Any] | None:
    """Return the stored Kaggle scores of `result_directory`, or None unless they are of its current submission."""
    entry = read_report(result_directory / LEADERBOARD)
    metrics = read_report(result_directory / METRICS) or {}
    return entry if entry and entry["sha256"] == metrics.get("submission", {}).get("sha256") else None


def list_result_directories(output_directory: Path) -> list[Path]:
    """Return the sorted runs and backtests in `output_directory`, without staging directories."""
    directories = {path.parent for name in (METRICS, BACKTEST) for path in output_directory.glob(f"*/{name}")}
    return sorted(directory for directory in directories if not directory.name.startswith("."))


def find_result(query: str, output_directory: Path) -> Path:
    """Return the result directory for `query`: its path or name, or its experiment's number, name or directory."""
    path = Path(query)
    if any((path / name).is_file() for name in (METRICS, BACKTEST)):
        return path
    if os.sep in query.rstrip(os.sep) and not (path / EXPERIMENT_FILE).is_file():
        problem = f"it has no {METRICS} or {BACKTEST}" if path.exists() else "the path does not exist"
        raise UserError(f"There is no result at {query}: {problem}.")
    names = [directory.name for directory in list_result_directories(output_directory)]
    is_number = path.name.isdecimal() and path.name not in names
    matches = (match_names(path.name.zfill(3), names) if is_number else []) or match_names(path.name, names)
    matches = [name for name in matches if "+" not in name] or matches
    if len(matches) > 1:
        raise UserError(f"The result name '{query}' is ambiguous: it matches {', '.join(matches)}. Give the full name.")
    if not matches:
        raise create_unknown_name_error(f"result in {output_directory} called", query, names)
    return output_directory / matches[0]
