"""Reads and filters the articles, the customers or the sample submission, without ingesting the transactions."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from hmrec.arrays import Array
from hmrec.data import schema
from hmrec.data.article_metadata import ArticleMetadata
from hmrec.data.id_matching import fold_emails, gather_rows_by_id, get_id_column
from hmrec.data.shop_config import ShopConfig, read_config
from hmrec.errors import UserError
from hmrec.ingest.inheritance import fill_within_groups, find_first_rows, inherit_group_values
from hmrec.ingest.row_filter import TOTALS_REASON, RowFilter, match_rows
from hmrec.io.header import normalize_column_name
from hmrec.io.raw_table import TOTAL_PATTERN, RawTable
from hmrec.io.table_files import read_tables
from hmrec.io.table_spec import TableSpec
from hmrec.io.value_parsing import parse_numbers

_PRODUCT_COLUMN = schema.ARTICLE_ATTRIBUTES["product"].column
_LABEL_COLUMNS = (schema.NAME, schema.ARTICLE_ATTRIBUTES["type"].column)
_VARIANT_NAME_PATTERN = r"variant_|option\d_value"  # Shopify's columns that describe one variant


def read_filtered_table(config: ShopConfig, spec: TableSpec) -> tuple[RawTable | None, list[str]]:
    """Return the table `spec` of `config` without totals and missing ids, and the notes on those dropped rows.

    The table is None if the input lacks it. The sample submission's ids are validated but not normalized.
    """
    paths = config.find_paths(spec)
    if not paths:
        return None, []
    id_column_name = spec.required[0]
    if _PRODUCT_COLUMN in spec.source_columns:
        table = read_tables(paths, replace(spec, optional=(*spec.optional, *spec.source_columns)))
        table = _inherit_product_cells(table, spec)
    else:
        table = read_tables(paths, spec)
    is_total = match_rows(table.columns[id_column_name], TOTAL_PATTERN)
    if id_column_name == schema.ARTICLE:
        is_total[:-1] = False  # before the last row, "Total" may be a real article, such as the toothpaste
    row_filter = RowFilter(table)
    row_filter.drop_rows(TOTALS_REASON, is_total)
    row_filter.drop_missing_ids(id_column_name)
    if len(table) and not len(row_filter.table):
        raise UserError(f"{table.name} has no valid rows: {row_filter.format_counts()}.")
    if spec is schema.SAMPLE_SUBMISSION:
        get_id_column(row_filter.table, id_column_name)  # raises for an invalid id
        return row_filter.table, row_filter.format_notes()
    row_filter.normalize_ids(id_column_name)
    return _complete_repeated_rows(row_filter.table, id_column_name), row_filter.format_notes()


def _inherit_product_cells(table: RawTable, spec: TableSpec) -> RawTable:
    """Fill the blanks of each variant from its product's row: the first that has a name or a type, or the first."""
    product_ids = table.columns[_PRODUCT_COLUMN].get_group_ids()
    label_columns = [table.columns[name] for name in _LABEL_COLUMNS if name in spec.source_columns]
    head_rows = find_first_rows(product_ids, np.ones(len(table), dtype=bool))
    if label_columns:
        has_label = ~np.logical_and.reduce([column.get_blank_mask() for column in label_columns])
        head_rows = find_first_rows(product_ids, has_label)[head_rows]
    id_source_name = table.columns[schema.ARTICLE].name
    return table.with_columns(
        {
            key: inherit_group_values(column, head_rows)
            for key, column in table.columns.items()
            if column.name != id_source_name and not re.match(_VARIANT_NAME_PATTERN, normalize_column_name(column.name))
        }
    )


def _complete_repeated_rows(table: RawTable, id_column_name: str) -> RawTable:
    """Fill the blanks of each row from the other rows of its id, so that a blank does not conflict with a value."""
    id_column = table.columns[id_column_name]
    ids = fold_emails(id_column.texts)
    if ids.drop_nulls().n_unique() == len(table):
        return table
    group_ids = id_column.get_group_ids(ids)
    return table.with_columns({key: fill_within_groups(column, group_ids) for key, column in table.columns.items()})


def read_entity_table(config: ShopConfig, spec: TableSpec) -> pl.DataFrame:
    """Return the table `spec` of `config` as strings, with one row per id; empty if the input lacks the table."""
    id_column_name = spec.required[0]
    table, _ = read_filtered_table(config, replace(spec, optional=(), keep_extra_columns=True))
    if table is None:
        return pl.DataFrame(schema={id_column_name: pl.String})
    frame = pl.DataFrame({name: column.decode() for name, column in table.columns.items()})
    return frame.filter(fold_emails(frame[id_column_name]).is_first_distinct())


def read_article_numbers(config: ShopConfig, column_name: str, article_ids: pl.Series) -> Array:
    """Return the number in the articles table's column `column_name` for each of `article_ids`, or NaN if it has none.

    Raises a UserError with the row number for a value that is not a number.
    """
    table, _ = read_filtered_table(config, replace(config.articles, optional=(), keep_extra_columns=True))
    if table is None:
        return np.full(len(article_ids), np.nan)
    column = table.columns[column_name]
    values = parse_numbers(table, column, pl.Float64)[column.codes]
    frame = pl.DataFrame({schema.ARTICLE: table.columns[schema.ARTICLE].decode(), "value": values})
    return gather_rows_by_id(frame.unique(schema.ARTICLE, keep="first"), schema.ARTICLE, article_ids)[
        "value"
    ].to_numpy()


def read_article_metadata(input_directory: Path) -> ArticleMetadata:
    """Return the metadata of all listed articles in `input_directory`, without reading its transactions."""
    config = read_config(input_directory)
    return ArticleMetadata(input_directory, read_entity_table(config, config.articles), config.articles.separators)
