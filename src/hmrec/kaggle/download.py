"""Downloads the competition's files. Each gets its final name only once it is complete."""

import shutil
import zipfile
import zlib
from pathlib import Path

from hmrec.data import schema
from hmrec.errors import UserError
from hmrec.io.table_files import find_table, read_table
from hmrec.io.table_spec import TableSpec
from hmrec.kaggle.client import COMPETITION, run_client
from hmrec.runtime.progress import logger

_STAGING = ".download"  # it outlasts a failure, so that the client can resume
_BLOCK_BYTES = 1 << 20


def download_competition(input_directory: Path, include_photos: bool, timeout: float) -> None:
    """Download the tables that `input_directory` lacks, allowing `timeout` seconds for each file."""
    if (input_directory / schema.GENERATED_MARKER).exists():
        raise UserError(f"{input_directory} holds a generated shop. Download into another directory.")
    staging_root = input_directory / _STAGING
    for spec in schema.TABLES:
        existing_path = find_table(input_directory, spec)
        if existing_path and _is_readable(existing_path, spec):
            logger.info(f"{existing_path} is already here.")
            continue
        name = f"{spec.stem}.csv"
        downloaded_path = _download_file(staging_root / spec.stem, name, timeout, "-f", name)
        if existing_path and not _is_truncated_copy(existing_path, downloaded_path):
            raise UserError(f"{existing_path} cannot be read, and is not Kaggle's {name}. Move it away, and try again.")
        _publish_download(downloaded_path, input_directory)
    if include_photos and not (input_directory / schema.PHOTO_DIRECTORY_NAME).is_dir():
        logger.info("Kaggle offers the photos only in one archive of about 30 GB. Unpacking it needs as much again.")
        _publish_download(
            _download_file(staging_root / schema.PHOTO_DIRECTORY_NAME, schema.PHOTO_DIRECTORY_NAME, timeout),
            input_directory,
        )
    if staging_root.is_dir() and not any(staging_root.iterdir()):
        staging_root.rmdir()


def _is_readable(path: Path, spec: TableSpec) -> bool:
    try:
        return len(read_table(path, spec)) > 0
    except UserError as error:
        logger.info(str(error))
        return False


def _is_truncated_copy(path: Path, complete_path: Path) -> bool:
    """If so, replacing `path` loses nothing."""
    if path.name != complete_path.name:
        return False
    with path.open("rb") as file, complete_path.open("rb") as complete_file:
        blocks = iter(lambda: file.read(_BLOCK_BYTES), b"")
        return all(complete_file.read(len(block)) == block for block in blocks)


def _download_file(staging_directory: Path, name: str, timeout: float, *options: str) -> Path:
    """Return the unpacked file or directory `name`. The client resumes what is in `staging_directory`."""
    logger.info(f"Downloading {name}")
    staging_directory.mkdir(parents=True, exist_ok=True)
    destination = str(staging_directory.absolute())
    response = run_client("download", COMPETITION, *options, "-p", destination, "--quiet", timeout=timeout)
    if not response.succeeded:
        raise response.create_error(f"The download of {name} stopped. The same command resumes it.")
    for archive_path in staging_directory.glob("*.zip"):
        try:
            with zipfile.ZipFile(archive_path) as archive:
                members = [member for member in archive.namelist() if member.split("/")[0] == name]
                archive.extractall(staging_directory, members)
        except (zipfile.BadZipFile, zlib.error, EOFError) as error:
            shutil.rmtree(staging_directory)
            raise UserError(f"{name} arrived damaged ({error}). Run the command again.") from error
    if not (staging_directory / name).exists():
        raise response.create_error(f"Kaggle did not deliver {name}. Run the command again.")
    return staging_directory / name


def _publish_download(path: Path, input_directory: Path) -> None:
    path.replace(input_directory / path.name)
    shutil.rmtree(path.parent)
