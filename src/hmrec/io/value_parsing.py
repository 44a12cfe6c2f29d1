"""Parses the distinct texts of a column as numbers or as category labels."""

from dataclasses import replace

import numpy as np
import polars as pl

from hmrec.arrays import Array
from hmrec.io.raw_table import Column, RawTable

MISSING_PATTERN = r"(?i)^(nan|na|<na>|n/a|#n/a|null|none|\\N|-|```)$"


def parse_numbers(table: RawTable, column: Column, dtype: type[pl.DataType] = pl.Float32) -> Array:
    """Return a `dtype` for each distinct text of `column`, or NaN for a missing value, shape [texts].

    Raises a UserError with the row number in `table` unless one decimal separator fits the entire column.
    """
    texts = _normalize_number_texts(column.texts)
    point_values = _parse_with_separators(texts, decimal=".", thousands=",", dtype=dtype)
    comma_values = _parse_with_separators(texts, decimal=",", thousands=".", dtype=dtype)
    is_invalid = texts.is_not_null() & point_values.is_null() & comma_values.is_null()
    table.reject_values(column, is_invalid, "is not a number.")

    problem = "may contain a thousands separator or a decimal separator. Write numbers as 12800 or 12.8."
    # 12.800 means 12.8, unless the field separator suggests decimal commas and the column also has integers.
    may_have_decimal_comma = texts.str.contains(",").any() or (
        table.may_use_decimal_comma and (point_values == comma_values).any()
    )
    if may_have_decimal_comma and point_values.count() == comma_values.count() == texts.count():
        table.reject_values(column, point_values != comma_values, problem)
    values = comma_values if comma_values.count() > point_values.count() else point_values
    table.reject_values(column, texts.is_not_null() & values.is_null(), problem)
    return values.to_numpy()


def parse_signs(table: RawTable, column: Column) -> Array:
    """Return -1, 0, 1 or NaN for each distinct text of `column`, shape [texts].

    Raises a UserError with the row number in `table` for a text that is not a number. An ambiguous decimal separator
    is accepted, because it does not affect the sign.
    """
    texts = _normalize_number_texts(column.texts)
    values = _parse_with_either_separator(texts)
    table.reject_values(column, texts.is_not_null() & values.is_null(), "is not a number.")
    return np.sign(values.to_numpy())


def match_negative_numbers(column: Column) -> pl.Series:
    """Return the mask [texts] of the texts of `column` that are negative numbers. The others need not be numbers."""
    return _parse_with_either_separator(_normalize_number_texts(column.texts)) < 0


def convert_booleans(column: Column) -> Column:
    """Return `column` with "true" replaced by "1" and "false" by "0", ignoring case."""
    return replace(column, texts=column.texts.str.replace("(?i)^true$", "1").str.replace("(?i)^false$", "0"))


def is_text_column(column: Column) -> bool:
    """Return whether `column` has values and none of them is a number.

    A column that mixes words and numbers is not a text column, so that `parse_numbers` reports the words.
    """
    texts = _normalize_number_texts(column.texts)
    return bool(texts.count()) and not _parse_with_either_separator(texts).count()


def _normalize_number_texts(texts: pl.Series) -> pl.Series:
    """Remove currency symbols and spaces or apostrophes between thousands; rewrite (5) and 5- as -5."""
    texts = texts.set(texts.str.contains(MISSING_PATTERN).fill_null(False), None)
    texts = texts.str.replace(r"\s*\p{Sc}\s*", "").str.replace_all(r"[\s'\u2019](\d{3})", "$1")
    return texts.str.replace(r"^\((.+)\)$|^(.+)-$|^\u2212(.+)$", "-${1}${2}${3}")


def _parse_with_either_separator(texts: pl.Series) -> pl.Series:
    point_values = _parse_with_separators(texts, decimal=".", thousands=",")
    return point_values.fill_null(_parse_with_separators(texts, decimal=",", thousands="."))


def _parse_with_separators(
    texts: pl.Series, decimal: str, thousands: str, dtype: type[pl.DataType] = pl.Float32
) -> pl.Series:
    """Return `texts` as `dtype`, with null where a text is invalid with the `decimal` and `thousands` separators."""
    has_valid_grouping = texts.str.contains(rf"^[+-]?[1-9]\d{{0,2}}([{thousands}]\d{{3}})+([{decimal}]\d*)?$")
    normalized = texts.str.replace_all(thousands, "", literal=True).str.replace(decimal, ".", literal=True)
    values = normalized.cast(pl.Float64, strict=False).cast(dtype)
    is_valid = (has_valid_grouping | ~texts.str.contains(thousands, literal=True)) & values.is_finite()
    return values.set(~is_valid.fill_null(False), None)


def fold_case(texts: pl.Series) -> pl.Series:
    """Return `texts` in lower case and in the Unicode form NFKC, for case-insensitive comparison."""
    return texts.str.normalize("NFKC").str.to_lowercase()


def normalize_labels(texts: pl.Series) -> pl.Series:
    """Return the canonical label of each of `texts`, with null for "nan" and "null".

    None and NONE give the same label, as do 1 and 1.0, and 0108775 and 108775.
    """
    return fold_case(texts).str.replace(r"^0*(\d+?)([.,]0+)?$", "$1").replace(["nan", "null"], None)


def encode_labels(labels: pl.Series) -> Array:
    """Return an int32 code for each of `labels`: its dense rank in sorted order from 1, or 0 if it is null."""
    return labels.rank("dense").fill_null(0).cast(pl.Int32).to_numpy()


def split_labels(texts: pl.Series, separator: str) -> pl.Series:
    """Return the list of the sorted, distinct, normalized labels that `separator` delimits in each of `texts`."""
    parts = texts.fill_null("").str.split(separator).to_frame("label").with_row_index().explode("label")
    parts = parts.with_columns(normalize_labels(parts["label"].str.strip_chars()).replace("", None))
    return parts.group_by("index", maintain_order=True).agg(pl.col("label").drop_nulls().unique().sort())["label"]
