"""An unparsed table: dictionary-encoded text columns, with the file's row numbers for error messages."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import polars as pl

from hmrec.arrays import Array, compute_offsets
from hmrec.errors import UserError

TOTAL_PATTERN = r"(?i)^(?:grand |sub-?)?totals?:?$"  # the label of a spreadsheet's totals row, in an id or date column
_MAX_DISPLAYED_ROWS = 5
_MAX_DISPLAYED_CHARACTERS = 80


@dataclass(frozen=True)
class Column:
    """A dictionary-encoded text column, so that parsing costs time per distinct text and not per row.

    Attributes:
        name: The name in the file's header.
        texts: The distinct values, stripped of whitespace and null if blank, shape [texts].
        codes: The index into `texts` of each row, shape [rows].
    """

    name: str
    texts: pl.Series
    codes: Array

    def decode(self) -> pl.Series:
        """Return the text of each row, shape [rows]."""
        return self.texts.gather(self.codes)

    def get_row_mask(self, text_mask: pl.Series | Array) -> Array:
        """Expand `text_mask` [texts] to a mask of shape [rows]. Null counts as False."""
        is_selected = pl.Series(text_mask).fill_null(False).to_numpy()
        if not is_selected.any():
            return np.zeros(len(self.codes), dtype=bool)
        if is_selected.sum() == 1:  # a common case, in which a comparison is much faster than a gather
            return self.codes == int(is_selected.argmax())
        return is_selected[self.codes]

    def get_blank_mask(self) -> Array:
        """Return the mask of the rows without a value, shape [rows]."""
        return self.get_row_mask(self.texts.is_null())

    def take_rows(self, rows: Array) -> Self:
        """Return the column with only `rows`, given as indices or as a mask.

        Texts that no remaining row uses become null, so that they cannot affect format detection.
        """
        codes = self.codes[rows]
        is_unused = np.ones(len(self.texts), dtype=bool)
        is_unused[codes] = False
        return replace(self, texts=self.texts.set(pl.Series(is_unused), None), codes=codes)

    def get_group_ids(self, keys: pl.Series | None = None) -> Array:
        """Return an id for each row that is equal where `keys` [texts], by default the texts, are; 0 for null."""
        return (self.texts if keys is None else keys).rank("dense").fill_null(0).to_numpy()[self.codes]


class TableFile(NamedTuple):
    """One of the files of a `RawTable`."""

    path: Path  # the file, or the directory of Parquet files
    first_row_number: int  # the one-based number of its first data row, as an editor shows it
    start_row: int = 0  # the index of that row among the data rows of all files


@dataclass(frozen=True)
class RawTable:
    """The text columns that were read from a table.

    Attributes:
        files: The files, in row order.
        columns: The columns by name, all with the same row count.
        dropped_rows: The sorted indices of the files' data rows that `columns` omits.
        may_use_decimal_comma: Whether a file is CSV with a field separator other than a comma.
    """

    files: tuple[TableFile, ...]
    columns: dict[str, Column]
    dropped_rows: Array
    may_use_decimal_comma: bool

    def __len__(self) -> int:
        return len(next(iter(self.columns.values())).codes)

    @property
    def name(self) -> str:
        """The path of the first file and the number of further files, for messages."""
        further_count = len(self.files) - 1
        return f"{self.files[0].path} and {further_count:,} more" if further_count else str(self.files[0].path)

    @classmethod
    def concatenate(cls, tables: Sequence[Self]) -> Self:
        """Return the rows of the single-file `tables`, with blanks where a table lacks a column."""
        if len(tables) == 1:
            return tables[0]
        start_rows = compute_offsets([len(table) + len(table.dropped_rows) for table in tables]).tolist()
        source_names = {key: column.name for table in tables for key, column in table.columns.items()}
        columns = {}
        for key, source_name in source_names.items():
            parts = [table.columns.get(key) or table.create_blank_column(source_name) for table in tables]
            offsets = compute_offsets([len(part.texts) for part in parts])
            offsets = offsets.astype(np.min_scalar_type(offsets[-1]))
            codes = np.concatenate([part.codes + offset for part, offset in zip(parts, offsets, strict=False)])
            columns[key] = Column(source_name, pl.concat([part.texts for part in parts], rechunk=True), codes)
        tables_and_starts = list(zip(tables, start_rows, strict=False))
        return cls(
            tuple(table.files[0]._replace(start_row=start_row) for table, start_row in tables_and_starts),
            columns,
            np.concatenate([table.dropped_rows + start_row for table, start_row in tables_and_starts]),
            any(table.may_use_decimal_comma for table in tables),
        )

    def create_blank_column(self, name: str) -> Column:
        """Return a column called `name` with a blank in each row."""
        return Column(name, pl.Series([None], dtype=pl.String), np.zeros(len(self), dtype=np.uint8))

    def with_columns(self, columns: dict[str, Column]) -> Self:
        """Return the table with `columns` added or replaced."""
        return replace(self, columns=self.columns | columns)

    def get_file_indices(self, rows: Array) -> Array:
        """Return the index in `files` of each of the indices `rows`."""
        start_rows = [file.start_row for file in self.files]
        return np.searchsorted(start_rows, self._get_file_rows(rows), side="right") - 1

    def drop_rows(self, row_mask: Array) -> Self:
        """Return the table without the rows where `row_mask` [rows] is True."""
        if not row_mask.any():
            return self
        columns = {name: column.take_rows(~row_mask) for name, column in self.columns.items()}
        dropped_rows = np.append(self.dropped_rows, self._get_file_rows(np.flatnonzero(row_mask)))
        dropped_rows.sort(kind="stable")  # merges the two sorted runs in linear time
        return replace(self, columns=columns, dropped_rows=dropped_rows)

    def _get_file_rows(self, rows: Array) -> Array:
        """Convert the indices `rows` of this table to indices of the files' data rows."""
        retained_counts = self.dropped_rows - np.arange(len(self.dropped_rows))  # before each dropped row
        return rows + np.searchsorted(retained_counts, rows, side="right")

    def create_error(self, rows: int | Array, problem: str) -> UserError:
        """Return an error with the file of the first of the indices `rows`, their numbers there, and `problem`."""
        rows = np.atleast_1d(rows)
        file_indices = self.get_file_indices(rows)
        file = self.files[file_indices[0]]
        file_rows = self._get_file_rows(rows[file_indices == file_indices[0]])
        row_numbers = file.first_row_number + file_rows - file.start_row
        noun = "rows" if len(row_numbers) > 1 else "row"
        location = f"{noun} {', '.join(map(str, row_numbers[:_MAX_DISPLAYED_ROWS]))}"
        if further_count := len(rows) - min(len(row_numbers), _MAX_DISPLAYED_ROWS):
            location += f" and {further_count:,} more"
        return UserError(f"{file.path}, {location}: {problem}")

    def reject_values(self, column: Column, invalid_mask: pl.Series | Array, problem: str) -> None:
        """Raise a UserError for the first row of `column` whose text is True in `invalid_mask` [texts], if any.

        The message has the column's name and the row's text, followed by `problem`, such as "is not a number."
        """
        row_mask = column.get_row_mask(invalid_mask)
        if row_mask.any():
            row = int(row_mask.argmax())
            text = column.texts[int(column.codes[row])]
            subject = column.name if text is None else f"{column.name} '{text[:_MAX_DISPLAYED_CHARACTERS]}'"
            raise self.create_error(row, f"{subject} {problem}")
