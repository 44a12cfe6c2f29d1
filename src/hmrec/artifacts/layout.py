"""The names in a result directory, and its JSON reports."""

import json
import re
from pathlib import Path
from typing import Any

from hmrec.errors import UserError
from hmrec.io.atomic import write_text_atomically

FORMAT = 3
METRICS = "metrics.json"
BACKTEST = "backtest.json"
MODEL = "model.json"
MANIFEST = "manifest.json"
REPORTS = (METRICS, BACKTEST, MODEL)
LEADERBOARD = "leaderboard.json"
HTML_REPORT = "report.html"
RUN_LOG = "run.log"
ARCHIVE = "archive"
EXPORT = "export"
MEMBERS = "members"
_RESULT_ENTRY = re.compile(
    r"(validation|submission)(\.csv|\.parquet|_model|_sources)|(validation|backtest)_buyers\.parquet"
    r"|(metrics|backtest|leaderboard|model|manifest)\.json|(model|head)\.safetensors|run\.log|report\.html"
    r"|train|validation|test|numbering|id_maps|side_files|experiment|examples|members"
)


def is_result_entry(name: str) -> bool:
    """Return whether hmrec uses the top-level `name` in a result directory. Any other name is the user's."""
    return bool(_RESULT_ENTRY.fullmatch(name))


def is_result_directory(directory: Path) -> bool:
    """Return whether `directory` holds a run, a backtest, a content model or an export, of any format."""
    return (
        any(try_read_report(directory / name) for name in REPORTS)
        or try_read_report(directory / MANIFEST).keys() >= {"identity", "files"}
        or any(directory.glob("validation/????-??-??_????.parquet"))  # an export from before format 3
    )


def try_read_report(path: Path) -> dict[str, Any]:
    """Return the JSON report `path` of any format, or {} if it is missing, damaged or another program's file."""
    try:
        report = json.loads(path.read_bytes())
    except (OSError, ValueError):
        return {}
    return report if isinstance(report, dict) and isinstance(report.get("format"), int) else {}


def read_report(path: Path) -> dict[str, Any] | None:
    """Return the JSON report `path`, or None if it is missing. A damaged report or a newer format is an error."""
    if not path.is_file():
        return None
    if not (report := try_read_report(path)):
        raise UserError(f"{path} is damaged, or was not written by hmrec.")
    if report["format"] > FORMAT:
        raise UserError(
            f"{path} has format {report['format']}, from a newer hmrec; expected at most {FORMAT}. Upgrade hmrec."
        )
    return report


def write_report(path: Path, report: dict[str, Any]) -> None:
    """Write `report` to `path` atomically, as JSON with the current format number."""
    write_text_atomically(path, json.dumps({"format": FORMAT} | report, indent=2) + "\n")


def read_any_report(result_directory: Path) -> dict[str, Any] | None:
    """Return the metrics.json of `result_directory`, or else its backtest.json, or else None."""
    return read_report(result_directory / METRICS) or read_report(result_directory / BACKTEST)
