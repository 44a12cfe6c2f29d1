"""Recognises hmrec's prediction files, so that none is scored on days that its models were trained on."""

import datetime
import json
import os
import re
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import polars as pl

from hmrec.artifacts.layout import ARCHIVE, METRICS, try_read_report
from hmrec.artifacts.manifest import read_manifest
from hmrec.artifacts.prediction_files import (
    LONG_COLUMNS,
    Exposure,
    compute_sha256,
    has_submission_header,
    is_parquet,
    write_lists,
)
from hmrec.data.id_escaping import split_id_lists
from hmrec.data.schema import ARTICLE, CUSTOMER, PREDICTION, K
from hmrec.errors import UserError
from hmrec.io.checksums import compute_checksum
from hmrec.io.header import find_columns
from hmrec.io.table_files import list_table_files, open_uncompressed, read_header, read_table
from hmrec.io.table_spec import TableSpec
from hmrec.pipeline.prediction import SHARD_SIZE

_PREDICTION_RECORDS = "predicted.jsonl"  # in the output directory: one record for each file that `predict` wrote
_MAX_RESULT_FILE_DEPTH = 3  # as in OUTPUT/archive/RESULT/FILE
_LONG_HEADER_START = ",".join(LONG_COLUMNS).encode()
_FIRST_DAY = "first_day"
_EXPORT_SPEC = TableSpec("export", (_FIRST_DAY,), nullable_columns=(_FIRST_DAY,))


def validate_unseen(path: Path, output_directory: Path, dates: dict[str, str]) -> bool:
    """Raise a UserError if `path` was made from any of the scored `dates`. Return whether it was tuned on them."""
    first_day = dates["first_day"]
    exposure = find_exposure(path, output_directory)
    if exposure.trained_until >= dates["last_day"]:
        raise UserError(
            f"{path} is a submission, or predicts a later period: its models trained on the days up to "
            f"{exposure.trained_until}, so a score from {first_day} on would leak. Use the run's validation.csv."
        )
    if exposure.trained_until >= first_day:
        raise UserError(
            f"{path} comes from models that trained on the days up to {exposure.trained_until}, so a score from "
            f"{first_day} on would leak. Use the --horizon and the --input that it was validated with."
        )
    for part in list_table_files(path):
        exported_day = _find_exported_day(part, _add_days(dates["last_day"], 1))
        if exported_day > first_day:
            raise UserError(
                f"{part} has exported rows with {_FIRST_DAY} {exported_day}, whose features use the days before, so a "
                f"score from {first_day} on would leak. Use the rows of the export's validation/."
            )
    return exposure.tuned_until >= first_day


def find_exposure(path: Path, output_directory: Path) -> Exposure:
    """Return the recorded exposure of `path`, which is a file or a directory of Parquet parts."""
    parts = list_table_files(path)
    exposures = [Exposure.read_metadata(part) or _find_recorded_exposure([part], output_directory) for part in parts]
    if len(parts) > 1:  # one file may have been split
        exposures.append(_find_recorded_exposure(parts, output_directory))
    return Exposure.merge(exposures)


def record_prediction(file: Path, exposure: Exposure, output_directory: Path) -> None:
    """Append to the records in `output_directory` the `exposure` by which `find_exposure` recognises `file`."""
    with _convert_to_csv([file]) as csv_file, (output_directory / _PREDICTION_RECORDS).open("a+b") as records:
        line = json.dumps({"sha256": compute_sha256(csv_file or file), "trained_until": exposure.trained_until})
        records.seek(max(records.tell() - 1, 0))
        separator = "" if records.read(1) in (b"", b"\n") else "\n"  # after a truncated record
        records.write(f"{separator}{line}\n".encode())
        records.flush()
        os.fsync(records.fileno())


def _find_recorded_exposure(parts: Sequence[Path], output_directory: Path) -> Exposure:
    """Look up the content of `parts` in `output_directory`, and in any output directory that contains them."""
    with _convert_to_csv(parts) as csv_file:
        if not csv_file:
            return Exposure()
        digest = compute_sha256(csv_file)
        checksum = compute_checksum(csv_file)
    resolved_path = parts[0].resolve()
    output_directories = {output_directory.resolve(), *resolved_path.parents[:_MAX_RESULT_FILE_DEPTH]}
    exposures = [exposure for directory in output_directories for exposure in _iter_predictions(directory, digest)]
    patterns = (f"*/{METRICS}", f"{ARCHIVE}/*/{METRICS}")
    report_paths = {
        path for directory in output_directories for pattern in patterns for path in directory.glob(pattern)
    }
    for report_path in report_paths:
        for stem, exposure in _iter_result_matches(report_path.parent, digest, checksum):
            if resolved_path.with_name(resolved_path.name.partition(".")[0]) == stem:
                return exposure  # the result that contains the file overrides other results with equal lists
            exposures.append(exposure)
    return Exposure.merge(exposures)


def _iter_predictions(output_directory: Path, digest: str) -> Iterator[Exposure]:
    """Yield the records of `predict` with the SHA-256 `digest`. A truncated record does not match."""
    with suppress(OSError):
        records = (output_directory / _PREDICTION_RECORDS).read_text(errors="replace")
        yield from map(Exposure, re.findall(rf'"sha256": "{digest}", "trained_until": "([\d-]{{10}})"', records))


def _iter_result_matches(result_directory: Path, digest: str, checksum: str) -> Iterator[tuple[Path, Exposure]]:
    """Yield the stem and the exposure of the result's CSV files that have this SHA-256 `digest` or `checksum`."""
    report = try_read_report(result_directory / METRICS)
    validation_path = result_directory / "validation.csv"
    if not report.keys() >= {"identity", "first_day", "last_day"}:
        return
    if report.get("submission", {}).get("sha256") == digest:
        yield result_directory / "submission", Exposure(report["submission"]["trained_until"])
    recorded_checksum = read_manifest(result_directory).get("files", {}).get(validation_path.name)
    if checksum == (recorded_checksum or (validation_path.is_file() and compute_checksum(validation_path))):
        tuned_until = report["last_day"] if report.get("flattered") else ""
        yield result_directory / "validation", Exposure(_add_days(report["first_day"], -1), tuned_until)


@contextmanager
def _convert_to_csv(parts: Sequence[Path]) -> Iterator[Path | None]:
    """Yield the uncompressed CSV file that hmrec would write for the lists in `parts`; None for any other table.

    Every format records its CSV files, so this also identifies a Parquet file that has no metadata.
    """
    with open_uncompressed(parts[0]) as first_part, tempfile.TemporaryDirectory(prefix="hmrec-") as temporary_directory:
        if not is_parquet(first_part):
            yield first_part if has_submission_header(first_part) or _has_long_header(first_part) else None
            return
        csv_file: Path | None = None
        with suppress(pl.exceptions.PolarsError):  # the caller's reader reports a damaged file
            lists = pl.scan_parquet([first_part, *parts[1:]], glob=False)
            if PREDICTION in lists.collect_schema():
                lists = lists.with_columns(split_id_lists(pl.col(PREDICTION)).alias(ARTICLE))
            if lists.collect_schema().get(ARTICLE) == pl.List(pl.String):
                batches = lists.select(CUSTOMER, ARTICLE).collect_batches(chunk_size=SHARD_SIZE)
                path = Path(temporary_directory) / "lists.csv"
                write_lists(batches, path, None, K)
                csv_file = path
        yield csv_file


def _has_long_header(path: Path) -> bool:
    """Return whether the file `path` starts with the columns of `predict --long`."""
    with path.open("rb") as file:
        return file.read(len(_LONG_HEADER_START)) == _LONG_HEADER_START


def _find_exported_day(part: Path, test_day: str) -> str:
    """Return the latest `first_day` of the exported rows in `part`, or "". The export's test/ starts on `test_day`."""
    if re.fullmatch(rf"{test_day}_\d{{4}}\.parquet", part.name):  # scores are often saved under the table's file name
        return test_day
    if not find_columns(read_header(part, _EXPORT_SPEC), _EXPORT_SPEC):
        return ""
    days = read_table(part, _EXPORT_SPEC).columns[_FIRST_DAY].texts.str.extract(r"^(\d{4}-\d\d-\d\d)")
    return max(days.drop_nulls(), default="")


def _add_days(iso_date: str, day_count: int) -> str:
    return (datetime.date.fromisoformat(iso_date) + datetime.timedelta(day_count)).isoformat()
