"""Validation and lookup of string ids, including numeric ids that a spreadsheet or another tool has reformatted."""

import numpy as np
import polars as pl

from hmrec.arrays import Array
from hmrec.data import schema
from hmrec.errors import UserError
from hmrec.io.raw_table import Column, RawTable

_NUMERIC_ID_PATTERN = r"^0*(\d+?)(\.0+)?$"  # group 1 omits the leading zeros and a trailing ".0"
_SCIENTIFIC_NOTATION_PATTERN = r"^-?\d([.,]\d+)?[eE]\+\d+$|^\d[.,]\d+[eE]\d+$"
# After +, - or @, only a function call, an external reference or arithmetic is a formula. Phone numbers, negative
# hashes and user handles are valid ids.
_FORMULA_PATTERN = r"^(=|[+@-](.*([A-Za-z]\(|[|!])|[\d. ()-]+[+*/^&][\d. ()+*/^&-]+$))"
_EMAIL_PATTERN = r"^[^@\s]+@[^@\s]+$"
_HM_ID_DIGIT_COUNT = schema.ARTICLE_ID_WIDTH - 1  # without the leading zero


def get_id_column(table: RawTable, name: str) -> Column:
    """Return the column `name` of `table`. Raise a UserError if an id is in scientific notation or is a formula."""
    column = table.columns[name]
    is_rounded = column.texts.str.contains(_SCIENTIFIC_NOTATION_PATTERN)
    table.reject_values(column, is_rounded, "was rounded by a spreadsheet. Export the ids again as text.")
    is_formula = column.texts.str.contains(_FORMULA_PATTERN)
    table.reject_values(column, is_formula, "would run as a formula in a spreadsheet. Change the id.")
    return column


def strip_leading_zeros(ids: pl.Series) -> pl.Series:
    """Remove the leading zeros and a trailing ".0" from the numeric `ids`. Other ids are unchanged."""
    return ids.str.replace(_NUMERIC_ID_PATTERN, "$1")


def is_numeric_id(ids: pl.Series) -> pl.Series:
    """Return a mask of the `ids` that consist of digits, optionally followed by ".0"."""
    return ids.str.contains(_NUMERIC_ID_PATTERN)


def fold_emails(ids: pl.Series) -> pl.Series:
    """Return `ids` with the e-mail addresses in lower case. Other ids are case-sensitive, and unchanged."""
    if not has_emails(ids):
        return ids
    return ids.str.to_lowercase().zip_with(ids.str.contains(_EMAIL_PATTERN).fill_null(False), ids)


def has_emails(ids: pl.Series) -> bool:
    """Return whether any of `ids` may be an e-mail address."""
    return ids.str.contains("@", literal=True).any()


def pad_hm_ids(ids: pl.Series) -> pl.Series:
    """Zero-pad the numeric `ids` to the width of H&M's article ids. Other ids are unchanged."""
    if (ids.str.len_bytes() == schema.ARTICLE_ID_WIDTH).all():
        return ids
    return strip_leading_zeros(ids).str.zfill(schema.ARTICLE_ID_WIDTH).zip_with(is_numeric_id(ids), ids)


def find_exact_indices(ids: pl.Series, vocabulary: pl.Series) -> Array:
    """Return the index of each of `ids` in `vocabulary`, or -1 if it is absent or occurs there more than once."""
    index_table = vocabulary.to_frame("id").with_row_index("index").unique("id", keep="none")
    indices = ids.to_frame("id").join(index_table, on="id", how="left", maintain_order="left")["index"]
    return indices.cast(pl.Int32).fill_null(-1).to_numpy(writable=True)


def find_indices(ids: pl.Series, vocabulary: pl.Series) -> Array:
    """Return the index of each of `ids` in `vocabulary`, or -1.

    Numeric ids may differ in their leading zeros, and e-mail addresses in their case.
    """
    indices = find_exact_indices(ids, vocabulary)
    unmatched_rows = np.flatnonzero((indices < 0) & ids.is_not_null().to_numpy())
    if unmatched_rows.size:
        # If `ids` has both "7" and "007", they are distinct ids that only match exactly. H&M's nine-digit ids are the
        # exception: all their formats denote the same article.
        all_stripped_ids = strip_leading_zeros(ids.unique())
        is_ambiguous = all_stripped_ids.is_duplicated() & (all_stripped_ids.str.len_bytes() != _HM_ID_DIGIT_COUNT)
        ambiguous_ids = all_stripped_ids.filter(is_ambiguous)
        stripped_ids = strip_leading_zeros(ids.gather(unmatched_rows))
        stripped_ids = stripped_ids.set(stripped_ids.is_in(ambiguous_ids.implode()), None)
        indices[unmatched_rows] = find_exact_indices(
            fold_emails(stripped_ids), fold_emails(strip_leading_zeros(vocabulary))
        )
    return indices


def find_index(entity_id: str, vocabulary: pl.Series, entity_type: str) -> int:
    """Return the index in `vocabulary` of the user-supplied `entity_id`, matched as by `find_indices`.

    Raises a UserError that names `entity_type`, such as "article", if there is no match.
    """
    entity_id = str(entity_id).strip()
    index = vocabulary.index_of(entity_id)
    if index is None:
        index = int(find_indices(pl.Series([entity_id]), vocabulary)[0])
    if index < 0:
        raise UserError(f"The input has no {entity_type} '{entity_id}'.")
    return index


def gather_rows_by_id(table: pl.DataFrame, id_column: str, ids: pl.Series) -> pl.DataFrame:
    """Return the row of `table` for each of `ids`, with nulls if there is none, and with `ids` as its `id_column`."""
    rows = pl.Series(find_indices(ids, table[id_column])).replace(-1, None)
    return table.select(pl.all().gather(rows)).with_columns(ids.alias(id_column))
