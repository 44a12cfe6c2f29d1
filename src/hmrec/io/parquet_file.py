"""The reader of Parquet tables, which are either one file or a directory of partition files."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import polars as pl

from hmrec.errors import UserError
from hmrec.io.dictionary_encoding import encode_columns
from hmrec.io.header import find_columns, normalize_column_name, select_columns
from hmrec.io.raw_table import Column
from hmrec.io.table_spec import TableSpec, validate_row_count
from hmrec.io.unused_columns import is_scalar_type, select_unused_columns


def read_parquet_header(table_path: Path, files: list[Path]) -> list[str]:
    """Return the column names of the first of `files`, which hold the table at `table_path`."""
    with _convert_polars_errors(table_path):
        return _scan_file(files[0], table_path).collect_schema().names()


def read_parquet(table_path: Path, files: list[Path], spec: TableSpec) -> dict[str, Column]:
    """Return the columns of `spec` as text, concatenated over `files`, which hold the table at `table_path`."""
    with _convert_polars_errors(table_path):
        # Each file has a separate scan, because the column types may differ between files.
        scans = {file: _scan_file(file, table_path) for file in files}
        row_count = sum(scan.select(pl.len()).collect().item() for scan in scans.values())  # reads only the metadata
        validate_row_count(table_path, row_count)
        frames = []
        source_names: dict[str, str] = {}
        for file, scan in scans.items():
            scan = _join_multi_valued_columns(scan, spec)
            schema = scan.collect_schema()
            header = schema.names()
            _validate_flat_columns(schema, spec, file)
            column_indices = {
                name: index
                for name, index in select_columns(header, spec, file).items()
                if name in spec.required + spec.optional or is_scalar_type(schema[header[index]])
            }
            column_indices |= select_unused_columns(scan, header, column_indices.values(), spec)
            source_names |= {name: header[index] for name, index in column_indices.items()}
            expressions = [pl.nth(index).cast(pl.String).alias(name) for name, index in column_indices.items()]
            frames.append(scan.select(expressions))
        return encode_columns(pl.concat(frames, how="diagonal"), source_names)


def _join_multi_valued_columns(scan: pl.LazyFrame, spec: TableSpec) -> pl.LazyFrame:
    """Return `scan` with each list column that `spec.separators` names as one text per row."""
    return scan.with_columns(
        pl.col(name).cast(pl.List(pl.String)).list.join(separator)
        for name, dtype in scan.collect_schema().items()
        if (separator := spec.separators.get(normalize_column_name(name)))
        and isinstance(dtype, pl.List)
        and not dtype.inner.is_nested()
    )


def _validate_flat_columns(schema: pl.Schema, spec: TableSpec, file: Path) -> None:
    """Raise a UserError if `spec` uses a list or struct column of `schema`, or a field of one, such as items.id."""
    used_indices = {index for indices in find_columns(schema.names(), spec).values() for index in indices}
    configured_names = {
        normalize_column_name(name).partition(".")[0] for name in (*spec.source_columns.values(), *spec.attributes)
    }
    for index, (name, dtype) in enumerate(schema.items()):
        if dtype.is_nested() and (index in used_indices or normalize_column_name(name) in configured_names):
            raise UserError(
                f"{file}: the column {name} is nested, with the type {dtype}; expected one value per row. Export it "
                "with a row for each list element and a column for each field, as UNNEST does in SQL."
            )


def _scan_file(file: Path, table_path: Path) -> pl.LazyFrame:
    is_hive_partitioned = "=" in str(file.relative_to(table_path).parent)
    return pl.scan_parquet(file, glob=False, hive_partitioning=is_hive_partitioned)


@contextmanager
def _convert_polars_errors(table_path: Path) -> Iterator[None]:
    try:
        yield
    except pl.exceptions.PolarsError as error:
        raise UserError(f"{table_path} is not a valid Parquet file: {str(error).splitlines()[0]}") from error
