"""manifest.json: the format, the library versions and the checksum of each published file of a result."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import polars as pl

from hmrec.artifacts.layout import MANIFEST, REPORTS, try_read_report, write_report
from hmrec.cache.keys import get_versions
from hmrec.errors import UserError
from hmrec.io.checksums import compute_checksum

_FIRST_FORMAT_WITH_MANIFEST = 3
_REMEDY = "Restore the file, or create the result again."


def write_manifest(result_directory: Path, identity: str, checksums: dict[str, str]) -> None:
    """Write the manifest of `result_directory` with `identity` and `checksums`, keyed by relative POSIX path."""
    manifest = {"identity": identity, "versions": get_versions(), "files": dict(sorted(checksums.items()))}
    write_report(result_directory / MANIFEST, manifest)


def read_manifest(result_directory: Path) -> dict[str, Any]:
    """Return the manifest of `result_directory`, or {} if it is missing or damaged, or if the format has none."""
    manifest = try_read_report(result_directory / MANIFEST)
    formats = [manifest.get("format", 0), *_read_report_formats(result_directory)]
    return manifest if min(formats) >= _FIRST_FORMAT_WITH_MANIFEST and manifest.keys() >= {"identity", "files"} else {}


def verify_files(result_directory: Path, *names: str) -> None:
    """Raise a UserError if a listed file at or under the top-level `names` is missing or has another checksum.

    Without `names`, verify every listed file. Formats 1 and 2 have no manifest, and are not verified.
    """
    manifest = read_manifest(result_directory)
    if not manifest:
        if min(_read_report_formats(result_directory), default=0) >= _FIRST_FORMAT_WITH_MANIFEST:
            path = result_directory / MANIFEST
            raise UserError(f"{path} is {'damaged' if path.exists() else 'missing'}. {_REMEDY}")
        return
    for relative_path, expected in manifest["files"].items():
        if names and get_top_level_name(relative_path) not in names:
            continue
        path = result_directory / relative_path
        if not path.is_file():
            raise UserError(f"{path} is missing, but {MANIFEST} lists it. {_REMEDY}")
        actual = compute_checksum(path)
        if actual != expected:
            raise UserError(f"{path} is damaged: its checksum is {actual}, but {MANIFEST} has {expected}. {_REMEDY}")


@contextmanager
def translate_parquet_errors(path: Path) -> Iterator[None]:
    """Turn a failure to read the stored Parquet file `path` into a UserError, for the formats without checksums."""
    try:
        yield
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        problem = f"damaged ({next(iter(str(error).splitlines()), '')})" if path.exists() else "missing"
        raise UserError(f"{path} is {problem}. {_REMEDY}") from error


def get_top_level_name(relative_path: str) -> str:
    """Return the first segment of the POSIX path `relative_path`."""
    return relative_path.partition("/")[0]


def _read_report_formats(result_directory: Path) -> list[int]:
    return [report["format"] for name in REPORTS if (report := try_read_report(result_directory / name))]
