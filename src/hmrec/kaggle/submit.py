"""Sends a run's submission, and records Kaggle's scores for it."""

import gzip
import re
import shutil
import tempfile
from pathlib import Path
from typing import Any

from hmrec.artifacts.layout import LEADERBOARD, METRICS, read_report, write_report
from hmrec.artifacts.prediction_files import compute_sha256
from hmrec.artifacts.result_directories import read_leaderboard_entry
from hmrec.data.dataset import Dataset
from hmrec.errors import UserError
from hmrec.kaggle.check import validate_submission
from hmrec.kaggle.client import COMPETITION, run_client
from hmrec.runtime.progress import logger

_SUBMISSION = "submission.csv"
_BLOCK_BYTES = 1 << 20


def submit_result(result_directory: Path, dataset: Dataset, timeout: int) -> dict[str, Any]:
    """Send the submission in `result_directory`, unless Kaggle has it, and return its `ref` and scores.

    It must have been made from `dataset`. Each call to Kaggle may take `timeout` seconds.
    """
    metrics = _read_verified_metrics(result_directory, dataset)
    entry = read_leaderboard_entry(result_directory)
    if entry:
        logger.info(f"Kaggle already has this file, as submission {entry['ref']}.")
    else:
        validate_submission(result_directory / _SUBMISSION, dataset)
        entry = _upload_submission(result_directory, metrics, timeout)
    return entry if "public" in entry else _fetch_scores(result_directory, entry, timeout)


def _read_verified_metrics(result_directory: Path, dataset: Dataset) -> dict[str, Any]:
    metrics = read_report(result_directory / METRICS) or {}
    path = result_directory / _SUBMISSION
    if "submission" not in metrics or not path.is_file():
        raise UserError(
            f"{result_directory} has no submission. Run the experiment without --validate-only or --sample."
        )
    if metrics["input"]["generated"] or dataset.is_generated:
        raise UserError("A file made from generated data is never sent. Get the real tables with `make data`.")
    if metrics["input"]["fingerprint"] != dataset.fingerprint:
        raise UserError(f"{path} was made from another input. Run the experiment again on the competition's tables.")
    if metrics["submission"]["sha256"] != compute_sha256(path):
        raise UserError(f"{path} is not the file that {METRICS} describes. Run the experiment again.")
    return metrics


def _upload_submission(result_directory: Path, metrics: dict[str, Any], timeout: int) -> dict[str, Any]:
    with tempfile.TemporaryDirectory(prefix="hmrec-") as temporary_directory:
        gzip_path = Path(temporary_directory) / f"{_SUBMISSION}.gz"
        with (
            (result_directory / _SUBMISSION).open("rb") as source,
            gzip.open(gzip_path, "wb", compresslevel=1) as target,
        ):
            shutil.copyfileobj(source, target, _BLOCK_BYTES)
        logger.info(f"Sending {gzip_path.stat().st_size / 1e6:.1f} MB, then waiting for the score")
        message = f"--message={metrics['experiment']} local MAP@12 {metrics['map12']:.5f}"
        response = run_client(
            "submit", COMPETITION, "-f", str(gzip_path), message, f"--wait={timeout}", timeout=timeout
        )
    match = re.search(r"^Submission ref: (\d+)", response.stdout, re.MULTILINE)
    if not match:
        raise response.create_error(
            "Kaggle did not confirm the submission. "
            f"See `kaggle competitions submissions {COMPETITION}` before you send it again."
        )
    entry = {"ref": int(match[1]), "sha256": metrics["submission"]["sha256"]}
    if "failed to score" not in response.stderr:
        write_report(result_directory / LEADERBOARD, entry)
    if not response.succeeded:
        raise response.create_error(
            f"It has the file, as submission {match[1]}. The same command fetches the score later."
        )
    return entry


def _fetch_scores(result_directory: Path, entry: dict[str, Any], timeout: int) -> dict[str, Any]:
    ref = entry["ref"]
    response = run_client("submissions", COMPETITION, "--format", "json", "--page-size", "200", timeout=timeout)
    if not response.succeeded:
        raise response.create_error(f"Kaggle did not list submission {ref}. The same command asks again.")
    row = next((row for row in response.parse_rows() if str(row["ref"]) == str(ref)), None)
    if not row:
        raise UserError(f"Kaggle does not list submission {ref} yet. The same command asks again.")
    if "ERROR" in row["status"]:
        (result_directory / LEADERBOARD).unlink()
        raise UserError(f"Kaggle could not score submission {ref}. Its page on kaggle.com says why.")
    if "COMPLETE" not in row["status"]:
        raise UserError(f"Kaggle has not scored submission {ref} yet. The same command asks again.")
    for board in ("public", "private"):
        score = row.get(f"{board}Score")
        entry[board] = float(score) if score else None
    write_report(result_directory / LEADERBOARD, entry)
    return entry
