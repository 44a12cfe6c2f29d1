"""Locates the files of a table and reads them as a `RawTable`, from CSV, compressed CSV or Parquet."""

import glob
import gzip
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from hmrec.errors import UserError
from hmrec.io.csv_file import find_header, read_csv
from hmrec.io.parquet_file import read_parquet, read_parquet_header
from hmrec.io.raw_table import RawTable, TableFile
from hmrec.io.table_spec import CONFIG_FILE_NAME, TableSpec, validate_row_count
from hmrec.io.unused_columns import UNUSED_PREFIX

TABLE_SUFFIXES = (".csv", ".parquet", ".csv.gz", ".csv.zip", "")  # the empty suffix matches a Parquet directory
_PARQUET_SUFFIXES = (".parquet", ".parq", ".pq")
_METADATA_PREFIXES = (".", "_")  # of the files and directories in which Spark and Dask store metadata
_COPY_BUFFER_BYTES = 1 << 20
_HEADER_SEARCH_BYTES = 1 << 22
NEGATION_PREFIX = "!"  # of an entry of `TableSpec.files`


def find_table(directory: Path, spec: TableSpec) -> Path | None:
    """Return the first of `find_table_paths`, or None if the table does not exist."""
    return next(iter(find_table_paths(directory, spec)), None)


def find_table_paths(directory: Path, spec: TableSpec) -> list[Path]:
    """Return the distinct files or Parquet directories of the table `spec` that exist in `directory`."""
    if not spec.files:
        paths = (directory / f"{spec.stem}{suffix}" for suffix in TABLE_SUFFIXES)
        return [path for path in paths if list_table_files(path)][:1]
    negated_paths = find_negated_paths(directory, spec)
    patterns = (pattern for pattern in spec.files if not pattern.startswith(NEGATION_PREFIX))
    paths = (path for pattern in patterns for path in expand_pattern(directory, pattern) if path not in negated_paths)
    return list({path.resolve(): path for path in paths}.values())


def find_negated_paths(directory: Path, spec: TableSpec) -> set[Path]:
    """Return the paths in `directory` that an entry of `spec.files` with a leading "!" matches."""
    patterns = (pattern[1:] for pattern in spec.files if pattern.startswith(NEGATION_PREFIX))
    return {path for pattern in patterns for path in expand_pattern(directory, pattern)}


def expand_pattern(directory: Path, pattern: str) -> list[Path]:
    """Return the table in `directory` whose name is `pattern` or, if there is none, those that match it as a glob."""
    if list_table_files(directory / pattern):
        return [directory / pattern]
    paths = (directory / name for name in sorted(glob.glob(pattern, root_dir=directory, recursive=True)))  # noqa: PTH207
    return [path for path in paths if path.name != CONFIG_FILE_NAME and list_table_files(path)]


def list_table_files(path: Path) -> list[Path]:
    """Return `[path]` for a file, the sorted Parquet files under it for a directory, and otherwise an empty list."""

    def is_metadata(file: Path) -> bool:
        return any(name.startswith(_METADATA_PREFIXES) for name in file.relative_to(path).parts)

    if not path.is_dir():
        return [path] if path.is_file() else []
    parquet_files = (file for file in path.rglob("*") if file.suffix in _PARQUET_SUFFIXES and file.is_file())
    return sorted(file for file in parquet_files if not is_metadata(file))


def read_header(path: Path, spec: TableSpec) -> list[str]:
    """Return the column names of the table at `path`. In a CSV file, the columns of `spec` identify the header line."""
    if _is_parquet(path):
        return read_parquet_header(path, list_table_files(path))
    with open_uncompressed(path, _HEADER_SEARCH_BYTES) as csv_path:
        return find_header(csv_path, spec).column_names


def read_tables(paths: Sequence[Path], spec: TableSpec) -> RawTable:
    """Return the concatenation of `read_table` for each of `paths`."""
    tables = []
    for path in paths:
        tables.append(read_table(path, spec))
        validate_row_count(path, sum(map(len, tables)))
    return RawTable.concatenate(tables)


def read_table(path: Path, spec: TableSpec) -> RawTable:
    """Read the columns of `spec` from the table at `path`, dropping blank rows and repeated header rows.

    Raises a UserError if the table is missing, malformed or too long, or has a blank in a non-nullable column.
    """
    files = list_table_files(path)
    if not files:
        raise UserError(f"There is no file {path}.")
    if _is_parquet(path):
        columns = read_parquet(path, files, spec)
        first_row_number = 1
        may_use_decimal_comma = False
    else:
        with open_uncompressed(path) as csv_path:
            header = find_header(csv_path, spec)
            columns = read_csv(csv_path, path, header, spec)
        first_row_number = header.line_index + 2  # one-based, and after the header
        may_use_decimal_comma = header.separator != ","
    table = RawTable((TableFile(path, first_row_number),), columns, np.zeros(0, dtype=np.int64), may_use_decimal_comma)
    validate_row_count(path, len(table))

    used_columns = (column for key, column in columns.items() if not key.startswith(UNUSED_PREFIX))
    drop_mask = np.logical_and.reduce([column.get_blank_mask() for column in used_columns])
    if required_columns := [columns[name] for name in spec.required]:
        drop_mask |= np.logical_and.reduce(
            [column.get_row_mask(column.texts == column.name) for column in required_columns]
        )
    table = table.drop_rows(drop_mask)
    for name in spec.required:
        if name not in spec.nullable_columns:
            table.reject_values(table.columns[name], table.columns[name].texts.is_null(), "is empty.")
    return table


@contextmanager
def open_uncompressed(path: Path, max_bytes: int | None = None) -> Iterator[Path]:
    """Yield the path of a temporary uncompressed copy if `path` is a .gz or .zip file, and otherwise `path` itself.

    The copy is truncated to `max_bytes`, if that is given.
    """
    if path.suffix not in (".gz", ".zip"):
        yield path
        return
    with tempfile.TemporaryDirectory(prefix="hmrec-") as temporary_directory:
        csv_path = Path(temporary_directory) / "table.csv"
        open_archive = gzip.open if path.suffix == ".gz" else _open_zipped_csv
        try:
            with open_archive(path) as source, csv_path.open("wb") as target:
                if max_bytes:
                    target.write(source.read(max_bytes))
                else:
                    shutil.copyfileobj(source, target, _COPY_BUFFER_BYTES)
        except (EOFError, gzip.BadGzipFile, zipfile.BadZipFile, zlib.error) as error:
            raise UserError(f"{path} is truncated or corrupt ({error}). Download or export it again.") from error
        yield csv_path


def _open_zipped_csv(path: Path) -> zipfile.ZipExtFile:
    archive = zipfile.ZipFile(path)
    names = [name for name in archive.namelist() if name.endswith(".csv") and not name.startswith("__MACOSX/")]
    if len(names) != 1:
        raise UserError(f"{path} contains {len(names)} .csv files; expected exactly 1.")
    return archive.open(names[0])  # type: ignore[return-value]


def _is_parquet(path: Path) -> bool:
    return path.suffix in _PARQUET_SUFFIXES or path.is_dir()
