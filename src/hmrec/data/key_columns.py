"""Inference of the join keys of a custom component's frame. A column that could be a key or a value is an error."""

import re
from collections.abc import Sequence

import polars as pl

from hmrec.data.frames import Frames
from hmrec.data.schema import ARTICLE, CUSTOMER, DATE
from hmrec.errors import UserError

_ID_COLUMNS = {"customers": CUSTOMER, "articles": ARTICLE}  # the table's attribute name in `Frames` -> its id column
_CODE_NAME_PATTERN = r"(.*_)?(id|no|nr|code|key)"  # the name of a code: a column of numeric identifiers
_SMALL_FRAME_ROW_COUNT = 50
_PROBE_ROW_COUNT = 10_000
_DATE_COLUMN = " date"  # the space avoids a collision with any normalised column name


def is_value_type(dtype: pl.DataType) -> bool:
    """Return whether a column of `dtype` can be cast to float32 feature values."""
    return dtype.is_numeric() or dtype in (pl.Boolean, pl.Null)


def find_key_columns(
    frame: pl.DataFrame, frames: Frames, component_name: str, keys: Sequence[str] | None
) -> tuple[list[str], list[str]]:
    """Return the customer keys and the article keys of `frame`.

    An id column is always a key. A table whose id is absent is joined by its columns that `keys` lists, or, if `keys`
    is None, by all columns that it shares with `frame`. `frames` supplies the tables, and `component_name` appears in
    error messages.
    """
    key_tables = {id_column: table for table, id_column in _ID_COLUMNS.items() if id_column in frame}
    joinable_tables = [table for table, id_column in _ID_COLUMNS.items() if id_column not in frame]
    for key in frame.columns if keys is None else keys:
        prefix, _, suffix = key.partition(".")
        if prefix in joinable_tables and key not in frame:  # a qualified name, such as "articles.country"
            name, tables = suffix, [prefix]
        else:
            name, tables = key, joinable_tables
        if name in key_tables:
            continue
        tables = [table for table in tables if name in frame and name in getattr(frames, table)]
        if len(tables) > 1:
            raise UserError(
                f"The column '{name}' of '{component_name}' is ambiguous: both the articles and the customers have it. "
                f"If it is a value, rename it. If it is a key, list 'articles.{name}' or 'customers.{name}' in the "
                "`keys` of FrameFeature or FrameSource."
            )
        if tables:
            key_tables[name] = tables[0]
        elif keys is not None:
            raise UserError(
                f"The `keys` of '{component_name}' include '{key}'; expected an id column of the frame, or a column "
                f"that it shares with a table whose id it lacks. The frame has: {', '.join(frame.columns)}."
            )
    if keys is None and len(frame):
        _validate_inferred_keys(frame.select(list(key_tables)), frames, component_name, key_tables)
    customer_keys = [key for key, table in key_tables.items() if table == "customers"]
    article_keys = [key for key, table in key_tables.items() if table == "articles"]
    return customer_keys, article_keys


def _validate_inferred_keys(
    key_frame: pl.DataFrame, frames: Frames, component_name: str, key_tables: dict[str, str]
) -> None:
    """Raise for a numeric column of `key_frame` that may be a value. `key_tables` maps each key to its table."""
    names = [name for name in key_tables if name not in _ID_COLUMNS.values() and is_value_type(key_frame[name].dtype)]
    for name in sorted(names, key=_is_code_name):  # codes last: a value column can make a true key look redundant
        if reason := _describe_ambiguity(key_frame, name, frames, key_tables):
            raise UserError(
                f"The column '{name}' of '{component_name}' is ambiguous: the {key_tables[name]} have a column of that "
                f"name, which makes it a join key, but {reason}. If it is a value, rename it. If it is a key, pass "
                f"keys={list(key_tables)} to FrameFeature or FrameSource."
            )


def _describe_ambiguity(key_frame: pl.DataFrame, name: str, frames: Frames, key_tables: dict[str, str]) -> str | None:
    """Return why the column `name` may be a value, or None if it is a key."""
    column = key_frame[name]
    table_column = getattr(frames, key_tables[name])[name]
    other_keys = key_frame.drop(name)
    is_code = _is_code_name(name)
    is_required = not other_keys.width or _has_duplicates(other_keys)  # the other keys do not identify a row
    if is_required and is_code:
        return None
    values = column.drop_nulls().unique().cast(pl.Float64)
    table_values = table_column.cast(pl.Float64, strict=False).unique()
    unmatched_values = values.filter(~values.is_in(table_values.implode()))
    if len(unmatched_values):
        return f"none of them has the value {unmatched_values.min()!r}"
    if is_required:
        return None
    # A true key is redundant too in a period where each customer happens to have one row. In a large frame only
    # a code may be redundant, so a value column is rejected as soon as a period has enough rows.
    may_be_key = column.dtype == table_column.dtype and (
        is_code or (column.dtype.is_integer() and len(column) < _SMALL_FRAME_ROW_COUNT and name not in frames.recent(0))
    )
    if may_be_key and _matches_grouped_transactions(key_frame, name, frames, key_tables):
        return None
    return f"the frame has one row for each {' and '.join(other_keys.columns)} without it"


def _is_code_name(name: str) -> bool:
    return bool(re.fullmatch(_CODE_NAME_PATTERN, name))


def _has_duplicates(frame: pl.DataFrame) -> bool:
    """Return whether `frame` has duplicate rows. Testing its first rows first usually avoids hashing all of them."""
    return any(rows.n_unique() < len(rows) for rows in (frame.head(_PROBE_ROW_COUNT), frame))


def _matches_grouped_transactions(
    key_frame: pl.DataFrame, name: str, frames: Frames, key_tables: dict[str, str]
) -> bool:
    """Return whether grouping the transactions by all keys also gives one value of `name` for the other keys.

    If it gives several, the frame has reduced them to one, as an aggregate such as max or last does. For a code, only
    the shortest window of recent days that covers the frame's rows is compared.
    """
    keys = key_frame.columns
    transactions = frames.log.select(CUSTOMER, ARTICLE, pl.col(DATE).alias(_DATE_COLUMN))
    for table, id_column in _ID_COLUMNS.items():
        columns = [key for key in keys if key_tables[key] == table and key != id_column]
        if columns:
            transactions = transactions.join(getattr(frames, table).select(id_column, *columns), id_column)
    groups = transactions.group_by(keys).agg(pl.max(_DATE_COLUMN))
    key_frame = key_frame.cast(groups.select(keys).schema, strict=False)
    window_start = groups.join(key_frame, keys, "semi", nulls_equal=True)[_DATE_COLUMN].min()
    if window_start is None:
        return False
    if _is_code_name(name):
        groups = groups.filter(pl.col(_DATE_COLUMN) >= window_start)
    omitted_groups = groups.join(key_frame, keys, "anti", nulls_equal=True)
    other_keys = [key for key in keys if key != name]
    return omitted_groups.join(key_frame, other_keys, "semi", nulls_equal=True).is_empty()
