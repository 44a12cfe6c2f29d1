"""Converts a user's polars or pandas frame to a polars DataFrame. It does not need pyarrow."""

import sys
from typing import Any

import numpy as np
import polars as pl

from hmrec.errors import UserError


def is_frame(value: object) -> bool:
    """Return whether `convert_frame` accepts the type of `value`."""
    pandas = sys.modules.get("pandas")
    return isinstance(value, pl.DataFrame | pl.LazyFrame) or bool(pandas and isinstance(value, pandas.DataFrame))


def convert_frame(frame: Any, description: str) -> pl.DataFrame:
    """Return `frame` as a polars DataFrame. A named pandas index becomes columns. Errors start with `description`."""
    if not is_frame(frame):
        raise UserError(f"{description} must be a polars or pandas DataFrame, not {type(frame).__name__}.")
    if isinstance(frame, pl.DataFrame | pl.LazyFrame):
        return frame.lazy().select(pl.exclude(pl.Object)).collect()
    if index_names := [name for name in frame.index.names if name is not None and name not in frame.columns]:
        frame = frame.reset_index(index_names)
    if frame.columns.has_duplicates:
        name = frame.columns[frame.columns.duplicated()][0]
        raise UserError(f"{description} has the column {name} twice. Remove or rename the duplicate.")
    return pl.DataFrame({str(name): _convert_column(column) for name, column in frame.items()})


def _convert_column(column: Any) -> pl.Series:
    """Convert the pandas Series `column`. Values without a NumPy type become their text, as in a CSV file."""
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "biuf":
        return pl.Series(column.to_numpy(), nan_to_null=True)
    try:
        codes, values = column.factorize()
    except TypeError:  # unhashable: the lists of a multi-valued column
        lists = [list(map(str, value)) if isinstance(value, list | tuple | np.ndarray) else None for value in column]
        return pl.Series(lists, dtype=pl.List(pl.String))
    return pl.Series([*map(str, values), None], dtype=pl.String).gather(codes)  # the code -1 selects the None
