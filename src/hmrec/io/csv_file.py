"""The reader of delimited text files, with header detection and errors that give the row number."""

import csv
import re
from collections.abc import Collection
from itertools import islice
from pathlib import Path
from typing import NamedTuple, TextIO

import polars as pl

from hmrec.errors import UserError
from hmrec.io import table_spec
from hmrec.io.dictionary_encoding import encode_columns
from hmrec.io.header import find_columns, select_columns
from hmrec.io.raw_table import TOTAL_PATTERN, Column
from hmrec.io.table_spec import TableSpec
from hmrec.io.unused_columns import select_unused_columns

SEPARATORS = ",;\t|"
HEADER_SEARCH_LINES = 50
_MAX_HEADER_CHARACTERS = 20_000
_LAST_ROW_SEARCH_BYTES = 1 << 16
_REPLACEMENT_CHARACTER = "\ufffd"  # what lossy decoding makes of an invalid byte
_ESCAPED_BYTE_PATTERN = "[\udc80-\udcff]"  # what `surrogateescape` makes of an invalid byte


class CsvHeader(NamedTuple):
    """The header of a CSV file: its zero-based `line_index`, the field `separator` and the `column_names`."""

    line_index: int
    separator: str
    column_names: list[str]


def find_header(csv_path: Path, spec: TableSpec) -> CsvHeader:
    """Detect the header line and the separator of the uncompressed file `csv_path`.

    The header is the line that matches the most columns of `spec`. Ties go to the line with the most non-empty fields,
    and then to the earliest.
    """

    def score_header(header: CsvHeader) -> tuple[int, int]:
        return len(find_columns(header.column_names, spec)), sum(map(bool, header.column_names))

    with _open_text(csv_path) as file:
        lines = [" ".join(file.readline(_MAX_HEADER_CHARACTERS).splitlines()) for _ in range(HEADER_SEARCH_LINES)]
    possible_headers = [
        CsvHeader(line_index, separator, next(csv.reader([line], delimiter=separator, skipinitialspace=True)))
        for line_index, line in enumerate(lines)
        for separator in SEPARATORS
    ]
    return max(possible_headers, key=score_header)


def read_csv(csv_path: Path, source_path: Path, header: CsvHeader, spec: TableSpec) -> dict[str, Column]:
    """Read the columns of `spec` as text, and raise a UserError if the file is malformed.

    Args:
        csv_path: The uncompressed file.
        source_path: The path that errors show: `csv_path` itself, or the archive that it was extracted from.
        header: The result of `find_header`.
        spec: The columns to read.

    Returns:
        The columns, with the keys of `select_columns` and `select_unused_columns`.
    """
    _validate_line_endings(csv_path, source_path)
    column_indices = select_columns(header.column_names, spec, source_path)
    # Invalid UTF-8 is harmless in an unread column, and is tolerated when all extra columns are read.
    utf8_column_indices = [] if spec.keep_extra_columns else list(column_indices.values())
    try:
        columns = _read_columns(csv_path, header, column_indices, spec)
    except pl.exceptions.PolarsError as error:
        problem = _describe_first_invalid_row(csv_path, header, utf8_column_indices) or str(error).splitlines()[0]
        raise UserError(f"{source_path}, {problem}") from error
    if utf8_column_indices and any(_has_replacement_character(columns[name]) for name in column_indices):
        encoding_problem = _describe_first_invalid_row(csv_path, header, utf8_column_indices)
        if encoding_problem:
            raise UserError(f"{source_path}, {encoding_problem}")
    if _is_last_row_truncated(csv_path, header):
        row_count = len(next(iter(columns.values())).codes)
        raise UserError(
            f"{source_path}, row {header.line_index + 1 + row_count}: the file is truncated; its last row has fewer "
            f"than the header's {len(header.column_names)} fields. Download or export it again."
        )
    return columns


def _open_text(path: Path, errors: str = "replace") -> TextIO:
    return path.open(encoding="utf-8-sig", errors=errors, newline="\n")


def _validate_line_endings(csv_path: Path, source_path: Path) -> None:
    with _open_text(csv_path) as file:
        prefix = file.read(_MAX_HEADER_CHARACTERS)
    if "\r" in prefix.rstrip() and "\n" not in prefix:
        raise UserError(f"{source_path} has CR line endings; expected LF or CRLF. Save it as CSV UTF-8.")


def _read_columns(
    csv_path: Path, header: CsvHeader, column_indices: dict[str, int], spec: TableSpec
) -> dict[str, Column]:
    scan = pl.scan_csv(
        csv_path,
        has_header=False,
        skip_lines=header.line_index + 1,
        separator=header.separator,
        schema={str(index): pl.String() for index in range(len(header.column_names))},
        encoding="utf8-lossy",
        missing_columns="insert",
        raise_if_empty=False,
        glob=False,
    )
    column_indices = column_indices | select_unused_columns(scan, header.column_names, column_indices.values(), spec)
    # One row beyond MAX_ROWS lets the caller detect that the file exceeds the limit.
    frame = scan.head(table_spec.MAX_ROWS + 1).select(
        pl.nth(index).alias(name) for name, index in column_indices.items()
    )
    source_names = {name: header.column_names[index] for name, index in column_indices.items()}
    # With projection pushdown, polars would silently accept a row that has too many fields.
    return encode_columns(frame, source_names, pl.QueryOptFlags(projection_pushdown=False))


def _has_replacement_character(column: Column) -> bool:
    return column.texts.str.contains(_REPLACEMENT_CHARACTER, literal=True).any()


def _is_last_row_truncated(csv_path: Path, header: CsvHeader) -> bool:
    """Return whether the last row has too few fields and no line ending.

    A row with a line ending counts as complete, because some programs omit trailing empty fields.
    """
    with csv_path.open("rb") as file:
        file.seek(max(0, csv_path.stat().st_size - _LAST_ROW_SEARCH_BYTES))
        lines = file.read().decode(errors="replace").split("\n")
    last_row = lines.pop()
    while last_row.count('"') % 2 and lines:  # a quoted field may span lines
        last_row = lines.pop() + last_row
    fields = next(csv.reader([last_row.replace("\r", "")], delimiter=header.separator))
    return bool(last_row.strip()) and len(fields) < len(header.column_names) and not re.match(TOTAL_PATTERN, fields[0])


def _describe_first_invalid_row(csv_path: Path, header: CsvHeader, utf8_column_indices: Collection[int]) -> str | None:
    """Return the number and the problem of the first malformed row, or None if there is none.

    polars reports no row number, so the slower `csv` module parses the file again.
    """
    skipped_line_count = header.line_index + 1
    column_count = len(header.column_names)
    with _open_text(csv_path, errors="surrogateescape") as file:
        reader = csv.reader(islice(file, skipped_line_count, None), delimiter=header.separator, strict=True)
        row_number = skipped_line_count + 1
        quote_problem = None
        try:
            for row in reader:
                if len(row) > column_count:
                    return f"row {row_number}: it has {len(row)} fields, but the header has {column_count}."
                utf8_fields = (row[index] for index in utf8_column_indices if index < len(row))
                if any(re.search(_ESCAPED_BYTE_PATTERN, field) for field in utf8_fields):
                    return f"row {row_number}: it is not UTF-8 text. Save the file as UTF-8."
                if quote_problem is None and "".join(row).count('"') % 2:
                    quote_problem = f'row {row_number}: a field that contains " must be quoted.'
                row_number = skipped_line_count + reader.line_num + 1
        except csv.Error:
            return f"row {row_number}: a quote is never closed, or the file is truncated."
    return quote_problem
