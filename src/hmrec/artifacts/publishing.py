"""Publishes a result directory atomically, without mixing it with another result or losing a file."""

import os
import re
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path

from filelock import FileLock

from hmrec.artifacts.layout import (
    ARCHIVE,
    EXPORT,
    HTML_REPORT,
    LEADERBOARD,
    MANIFEST,
    REPORTS,
    RUN_LOG,
    is_result_directory,
    is_result_entry,
    read_report,
    try_read_report,
)
from hmrec.artifacts.manifest import get_top_level_name, read_manifest, write_manifest
from hmrec.cache.store import CACHE_DIRECTORY_NAME
from hmrec.errors import UserError
from hmrec.io.atomic import write_atomically
from hmrec.io.checksums import compute_checksum, compute_checksums
from hmrec.runtime.progress import logger

_RESERVED_NAMES = (ARCHIVE, CACHE_DIRECTORY_NAME, EXPORT, "tagger", "looks", "split")
_VOLATILE_KEYS = ("identity", "seconds", "peak_mb", "stages")  # of a report: they can differ between equal results


@contextmanager
def publish_directory(result_directory: Path, identity: str, output_directory: Path) -> Iterator[Path]:
    """Yield an empty staging directory, and publish its files with a manifest as `result_directory`.

    If the existing result has the same `identity` (input, settings and code), its other files are retained. If any of
    its content would be lost, it moves to the archive in `output_directory`. User files stay in `result_directory`.
    """

    def commit_directory(staging_directory: Path, _: Path) -> None:
        _merge_or_replace(staging_directory, result_directory, identity, output_directory / ARCHIVE)

    validate_replaceable(result_directory)
    lock_directory = output_directory / CACHE_DIRECTORY_NAME / "results"
    lock_directory.mkdir(parents=True, exist_ok=True)
    staging_directory = result_directory.with_name(f".{result_directory.name}.draft")
    with (
        FileLock(lock_directory / f"{result_directory.name}.lock"),
        write_atomically(result_directory, staging_directory, commit_directory),
    ):
        staging_directory.mkdir(parents=True)
        yield staging_directory


def get_result_directory(output_directory: Path, name: str) -> Path:
    """Return the directory of the result `name` in `output_directory`. An invalid or reserved `name` is an error."""
    if not re.fullmatch(r"\w[\w.+=-]{0,199}", name) or name.lower() in _RESERVED_NAMES:
        raise UserError(
            f"Invalid result name '{name}'; expected up to 200 letters, digits, _ and -, "
            f"and none of the reserved names {', '.join(_RESERVED_NAMES)}."
        )
    return output_directory / name


def validate_replaceable(directory: Path) -> None:
    """Raise a UserError unless `directory` is absent, empty, or a result of a format that this version knows."""
    if not directory.exists() or (directory.is_dir() and not any(directory.iterdir())):
        return
    for name in (MANIFEST,) if read_manifest(directory) else REPORTS:  # a valid manifest permits a damaged report
        read_report(directory / name)
    if not is_result_directory(directory):
        raise UserError(
            f"Cannot overwrite {directory}: it is neither empty nor an hmrec result. Choose another --output."
        )


def read_identity(result_directory: Path) -> str | None:
    """Return the identity that a new result needs to be merged into `result_directory`: None without a manifest."""
    return read_manifest(result_directory).get("identity")


def _merge_or_replace(staging_directory: Path, result_directory: Path, identity: str, archive_directory: Path) -> None:
    """Merge `staging_directory` into `result_directory`, or replace it and archive the old result."""
    checksums = compute_checksums(staging_directory)
    staged_names = {path.name for path in staging_directory.iterdir()} | {MANIFEST}
    old_entries = [path for path in result_directory.glob("*") if is_result_entry(path.name)]
    retained_entries = []
    if read_identity(result_directory) == identity:
        retained_entries = [path for path in old_entries if path.name not in staged_names]
        # The recorded checksums are reused, not recomputed, so that damage to a retained file stays detectable.
        old_checksums = read_manifest(result_directory)["files"]
        checksums |= {
            name: checksum for name, checksum in old_checksums.items() if get_top_level_name(name) not in staged_names
        }
    write_manifest(staging_directory, identity, checksums)

    is_lossless = all(
        path in retained_entries or _is_reproduced(path, staging_directory, checksums) for path in old_entries
    )
    if not is_lossless:
        for path in retained_entries:
            copy_path = shutil.copytree if path.is_dir() else shutil.copy2
            copy_path(path, staging_directory / path.name)
    _sync_files(staging_directory)
    if is_lossless:
        _move_into(staging_directory, result_directory)
    else:
        _archive_and_replace(result_directory, staging_directory, archive_directory)


def _is_reproduced(entry: Path, staging_directory: Path, checksums: dict[str, str]) -> bool:
    """Return whether the staged result, with these `checksums`, has all the content of an old top-level `entry`."""
    if entry.name in (MANIFEST, RUN_LOG, HTML_REPORT, LEADERBOARD):  # they only describe the other entries
        return True
    if entry.name in REPORTS:
        old_report = try_read_report(entry)
        new_report = try_read_report(staging_directory / entry.name)
        return bool(old_report) and all(
            new_report.get(key) == value for key, value in old_report.items() if key not in _VOLATILE_KEYS
        )
    files = (path for path in (entry, *entry.rglob("*")) if path.is_file() and path.parent.name != "__pycache__")
    return all(checksums.get(path.relative_to(entry.parent).as_posix()) == compute_checksum(path) for path in files)


def _move_into(source: Path, target: Path) -> None:
    """Rename `source` to `target`, or merge it into a directory `target`. Reports move last to mark completion."""
    if source.is_dir() and target.is_dir() and any(target.iterdir()):
        for path in sorted(source.iterdir(), key=lambda path: (path.name in REPORTS, path.name == MANIFEST)):
            _move_into(path, target / path.name)
    else:
        source.replace(target)


def _archive_and_replace(result_directory: Path, staging_directory: Path, archive_directory: Path) -> None:
    archive_directory.mkdir(exist_ok=True)
    prefix = f"{result_directory.name}.{time.strftime('%Y%m%d-%H%M%S')}"
    numbered_paths = (archive_directory / f"{prefix}.{index}" for index in count(1))
    archived_directory = next(path for path in numbered_paths if not path.exists())
    result_directory.rename(archived_directory)
    staging_directory.rename(result_directory)
    for path in archived_directory.iterdir():
        if not is_result_entry(path.name) and not (result_directory / path.name).exists():
            path.rename(result_directory / path.name)
    logger.info(f"The earlier result is now in {archived_directory}")


def _sync_files(directory: Path) -> None:
    for path in directory.rglob("*"):
        if path.is_file():
            with path.open("rb+") as file:
                os.fsync(file.fileno())
