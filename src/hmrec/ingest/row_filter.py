"""Drops the rows of a table, and counts them by reason."""

from dataclasses import replace

import numpy as np

from hmrec.arrays import Array
from hmrec.data.id_matching import get_id_column
from hmrec.data.schema import CUSTOMER
from hmrec.ingest.id_normalization import strip_float_suffixes
from hmrec.io.raw_table import Column, RawTable
from hmrec.io.value_parsing import MISSING_PATTERN

TOTALS_REASON = "with totals"
NO_ARTICLE_REASON = "without an article"


class RowFilter:
    """Drops rows of `table` one reason at a time, so that each is counted once and cannot fail a later validation."""

    def __init__(self, table: RawTable) -> None:
        self.table = table
        self.dropped_counts: dict[str, int] = {}

    def drop_rows(self, reason: str, row_mask: Array) -> None:
        """Drop the rows where `row_mask` [rows] is True, and count them under `reason`."""
        if row_count := int(np.count_nonzero(row_mask)):
            self.table = self.table.drop_rows(row_mask)
            self.dropped_counts[reason] = self.dropped_counts.get(reason, 0) + row_count

    def drop_missing_ids(self, id_column_name: str) -> None:
        """Drop the rows whose `id_column_name` is missing."""
        reason = "without a customer (anonymous)" if id_column_name == CUSTOMER else NO_ARTICLE_REASON
        self.drop_rows(reason, get_missing_mask(self.table.columns[id_column_name]))

    def normalize_ids(self, id_column_name: str) -> None:
        """Validate the ids in `id_column_name`, and strip their float suffixes."""
        column = get_id_column(self.table, id_column_name)
        self.table = self.table.with_columns(
            {id_column_name: replace(column, texts=strip_float_suffixes(column.texts))}
        )

    def format_counts(self) -> str:
        """Return the counts of dropped rows as text, such as "1 with totals, 2 without an article"."""
        return ", ".join(f"{row_count:,} {reason}" for reason, row_count in self.dropped_counts.items())

    def format_notes(self) -> list[str]:
        """Return a log message about the dropped rows, or an empty list if there are none."""
        if not self.dropped_counts:
            return []
        files = self.table.files
        source = files[0].path.name if len(files) == 1 else f"{len(files):,} files"
        return [f"Rows dropped from {source}: {self.format_counts()}."]


def match_rows(column: Column, pattern: str) -> Array:
    """Return the mask [rows] of the rows of `column` whose text contains the regular expression `pattern`."""
    return column.get_row_mask(column.texts.str.contains(pattern))


def get_missing_mask(column: Column) -> Array:
    """Return the mask [rows] of the rows of `column` that are blank or hold a placeholder, such as NULL."""
    return column.get_row_mask(column.texts.str.contains(MISSING_PATTERN).fill_null(True))
