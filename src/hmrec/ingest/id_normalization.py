"""Restores one spelling per id, where a tool has converted ids to numbers or e-mail addresses differ in case."""

import numpy as np
import polars as pl

from hmrec.arrays import Array
from hmrec.data import schema
from hmrec.data.id_matching import fold_emails, has_emails, is_numeric_id, strip_leading_zeros
from hmrec.io.raw_table import RawTable
from hmrec.io.value_parsing import normalize_labels

_HM_VARIANT_DIGITS = 3  # an H&M article id is its product code followed by these digits


def strip_float_suffixes(ids: pl.Series) -> pl.Series:
    """Return `ids` with 12001.0 rewritten as 12001, unless any id has a non-zero fraction, as in 12001.5."""
    has_fraction = ids.str.contains(r"^-?\d+[.,]\d+$")
    if not has_fraction.any() or not ids.filter(has_fraction).str.contains(r"[.,]00?$").all():
        return ids
    return ids.str.replace(r"^(-?\d+)[.,]00?$", "$1")


def unify_id_formats(ids_by_table: list[pl.Series]) -> list[pl.Series]:
    """Return `ids_by_table` with each numeric id formatted as in the first table that contains it.

    If any one table contains both 7 and 007, they remain distinct ids in all tables.
    """
    numeric_ids_by_table = [ids.filter(is_numeric_id(ids)) for ids in ids_by_table]
    if pl.concat(numeric_ids_by_table).str.len_bytes().n_unique() < 2:  # two formats of a number differ in length
        return ids_by_table
    numeric_ids_by_table = [ids.unique() for ids in numeric_ids_by_table]
    occurrences = pl.concat(
        pl.DataFrame({"id": ids, "number": strip_leading_zeros(ids), "table": table_index})
        for table_index, ids in enumerate(numeric_ids_by_table)
        if len(ids)
    )
    has_one_format_per_table = pl.col("table").is_unique().all().over("number")
    replacements = (
        occurrences.filter(has_one_format_per_table)
        .select("id", canonical_id=pl.first("id").over("number"))
        .filter(pl.col("id") != pl.col("canonical_id"))
        .unique()
    )
    return [ids.replace(replacements["id"], replacements["canonical_id"]) for ids in ids_by_table]


def unify_email_case(ids_by_table: list[pl.Series], transactions: RawTable, days_by_text: Array) -> list[pl.Series]:
    """Return the customer `ids_by_table` with each e-mail address spelled as in the first table that contains it.

    The last table is `transactions`, whose date texts have `days_by_text`. There the earliest spelling has priority, so
    that appended days do not change it.
    """
    if not any(map(has_emails, ids_by_table)):
        return ids_by_table
    *listed_ids, transaction_ids = ids_by_table
    first_days = np.full(len(transaction_ids), np.iinfo(days_by_text.dtype).max, dtype=days_by_text.dtype)
    columns = transactions.columns
    np.minimum.at(first_days, columns[schema.CUSTOMER].codes, days_by_text[columns[schema.DATE].codes])
    dated_ids = pl.DataFrame({"id": transaction_ids, "day": first_days}).sort("day", "id", descending=[False, True])
    spellings = pl.concat([*(ids.sort(descending=True) for ids in listed_ids), dated_ids["id"]]).drop_nulls()
    spellings = spellings.filter(fold_emails(spellings).is_first_distinct())
    return [fold_emails(ids).replace(fold_emails(spellings), spellings) for ids in ids_by_table]


def has_hm_ids(transactions: RawTable, articles: RawTable | None, sample_submission: RawTable | None) -> bool:
    """Return whether the article ids have H&M's format, whose leading zero a tool may have dropped from any table.

    The ids in `articles`, or else in `transactions`, must have nine significant digits. They must also start with
    their product code or, without that column, appear zero-padded in the predictions of `sample_submission`.
    """
    id_column = (articles or transactions).columns[schema.ARTICLE]
    text_indices = id_column.codes if articles else np.arange(len(id_column.texts))
    ids = id_column.texts.str.strip_chars_start("0").gather(text_indices)
    if not ids.str.contains(r"^\d{9}$").all():
        return False
    product_column = articles.columns.get(schema.ARTICLE_ATTRIBUTES["product"].column) if articles else None
    if product_column:
        return bool((ids.str.head(-_HM_VARIANT_DIGITS) == normalize_labels(product_column.decode())).all())
    prediction_column = sample_submission.columns.get(schema.PREDICTION) if sample_submission else None
    return bool(prediction_column and prediction_column.texts.str.contains(r"^0\d{9}\b").any())
