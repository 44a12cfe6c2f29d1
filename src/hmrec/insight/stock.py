"""Reads the file of `--only`: one article id per line, or a table with ids and, optionally, quantities in stock."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from hmrec.arrays import Array
from hmrec.data.id_matching import get_id_column
from hmrec.data.schema import ARTICLE, QUANTITY
from hmrec.data.shop_config import ShopConfig
from hmrec.errors import UserError
from hmrec.insight.id_files import find_file_spec, read_id_lines
from hmrec.io.header import find_columns, normalize_column_name
from hmrec.io.header_words import split_words
from hmrec.io.raw_table import Column, RawTable
from hmrec.io.table_files import read_header, read_table
from hmrec.io.table_spec import TableSpec
from hmrec.io.value_parsing import is_text_column, parse_numbers, parse_signs

_STOCK_SPEC = TableSpec("stock", (ARTICLE,), nullable_columns=(ARTICLE,))
# A quantity column's name has one of these words, and otherwise only qualifiers.
_QUANTITY_WORDS = {
    *("quantity", "quantities", "qty", "stock", "stocks", "instock", "inventory", "hand", "onhand", "soh", "qoh"),
    *("available", "avail", "availability", "sellable", "fulfillable", "units", "pieces", "pcs", "count", "left"),
    "remaining",
}
_QUALIFIERS = {
    *("in", "on", "is", "has", "of", "for", "sale", "level", "status", "total", "current", "free", "amount", "balance"),
    *("number", "num", "items", "item", "article", "product", "variant", "warehouse", "store", "online"),
}
# A name with one of these words is about something other than the quantity that can be sold.
_UNRELATED_WORDS = {
    *("sold", "sales", "order", "ordered", "reorder", "reserved", "committed", "incoming", "returned", "damaged"),
    *("min", "minimum", "max", "maximum", "safety", "low", "pack", "value", "cost", "price", "days", "date"),
    *("code", "id", "location", "manage", "review", "reviews"),
}
_OUT_OF_STOCK_NAMES = {"outofstock", "soldout", "stockout", "oos"}
_TRUE_PATTERN = r"(?i)^(true|t|yes|y|in[ _-]?stock|available|low([ _-]?stock)?|limited([ _-]?(stock|availability))?)$"
_FALSE_PATTERN = (
    r"(?i)^(false|f|no|n|out[ _-]?of[ _-]?stock|sold[ _-]?out|(un|not[ _-]?)available|discontinued"
    r"|(on)?[ _-]?back[ _-]?order|pre[ _-]?order)$"
)


def read_stock(path: Path, config: ShopConfig) -> tuple[pl.Series, dict[str, Array]]:
    """Read the stock file `path`, whose columns may have the names in `config`.

    Returns the article id of each row, and the values [rows] of each quantity column, with NaN where blank.
    """
    spec = find_file_spec(path, _STOCK_SPEC, config)
    if not spec:
        return read_id_lines(path, config.articles.source_columns.get(ARTICLE, ARTICLE)), {}
    header = read_header(path, spec)
    other_names = [name for index, name in enumerate(header) if index not in find_columns(header, spec)[ARTICLE]]
    return _read_stock_table(path, spec, other_names, config.transactions.source_columns.get(QUANTITY, QUANTITY))


def find_sold_out(file_name: str, indices: Array, quantities: dict[str, Array], article_ids: pl.Series) -> Array:
    """Return the mask [articles] of the articles whose quantities sum to 0 or less. A blank quantity is unknown.

    `indices` [rows] has the index of each row's article in `article_ids`, or -1. `quantities` is from `read_stock`.
    Columns that disagree are an error in `file_name`.
    """
    in_stock, sold_out = np.zeros((2, len(quantities), len(article_ids)), dtype=bool)
    for column_index, values in enumerate(quantities.values()):
        mask = (indices >= 0) & ~np.isnan(values)
        in_stock[column_index] = np.bincount(indices[mask], values[mask], len(article_ids)) > 0
        sold_out[column_index, indices[mask]] = ~in_stock[column_index, indices[mask]]
    conflicts = np.flatnonzero(in_stock.any(axis=0) & sold_out.any(axis=0))
    if len(conflicts):
        article = int(conflicts[0])
        names = list(quantities)
        raise UserError(
            f"{file_name}: the article '{article_ids[article]}' is in stock by the column "
            f"'{names[in_stock[:, article].argmax()]}', but not by '{names[sold_out[:, article].argmax()]}'; expected "
            "the columns to agree. Keep only the column with the sellable quantity."
        )
    return sold_out.any(axis=0)


def _read_stock_table(
    path: Path, spec: TableSpec, column_names: list[str], quantity_name: str
) -> tuple[pl.Series, dict[str, Array]]:
    """Read the table `path` as `read_stock` describes.

    `column_names` is the header without the id column, and `quantity_name` is shop.toml's name for a quantity.
    """
    names = [
        name
        for name in column_names
        if _is_quantity_name(name) or normalize_column_name(name) == normalize_column_name(quantity_name)
    ]
    ambiguous_names = [] if names else [name for name in column_names if _may_be_quantity_name(name)]
    table = read_table(path, replace(spec, optional=tuple(map(normalize_column_name, names + ambiguous_names))))
    table = table.drop_rows(table.columns[ARTICLE].get_blank_mask())
    columns = [_convert_flags(column) for name, column in table.columns.items() if name != ARTICLE]
    for column in columns:
        if ambiguous_names and not is_text_column(column):
            problem = f"may mean that the article is out of stock. If so, name the column {QUANTITY}; if not, drop it."
            table.reject_values(column, parse_signs(table, column) <= 0, problem)
    quantities = {column.name: _parse_quantities(table, column) for column in columns if names}
    return get_id_column(table, ARTICLE).decode(), quantities


def _is_quantity_name(name: str) -> bool:
    words = {*split_words(name)}
    return _is_out_of_stock_name(name) or bool(words & _QUANTITY_WORDS and words <= _QUANTITY_WORDS | _QUALIFIERS)


def _may_be_quantity_name(name: str) -> bool:
    words = {*split_words(name)}
    return bool(words & _QUANTITY_WORDS and not words & _UNRELATED_WORDS)


def _is_out_of_stock_name(name: str) -> bool:
    return "".join(split_words(name)).removeprefix("is") in _OUT_OF_STOCK_NAMES


def _convert_flags(column: Column) -> Column:
    """Replace flags such as "yes" and "out of stock" by 1 and 0, and a bound such as "10+" or ">10" by its number."""
    texts = column.texts.str.replace(_TRUE_PATTERN, "1").str.replace(_FALSE_PATTERN, "0")
    return replace(column, texts=texts.str.replace(r"^[<>]=?\s*([1-9]\d*)$|^([1-9]\d*)\+$", "${1}${2}"))


def _parse_quantities(table: RawTable, column: Column) -> Array:
    """Return the quantities [rows] in `column`, or only their signs if none is negative.

    The signs then determine whether a sum is positive, so an ambiguous number such as 1,200 is not an error.
    """
    values = parse_signs(table, column)
    if _is_out_of_stock_name(column.name):
        values = 1 - values
    elif (values < 0).any():
        values = parse_numbers(table, column)
    return values[column.codes]
