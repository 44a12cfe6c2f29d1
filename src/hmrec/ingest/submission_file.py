"""The reader of prediction files in Kaggle's submission format."""

from pathlib import Path

import polars as pl

from hmrec.data.id_matching import get_id_column
from hmrec.data.schema import CUSTOMER, PREDICTION
from hmrec.io.table_files import read_table
from hmrec.io.table_spec import TableSpec

PREDICTIONS_SPEC = TableSpec("predictions", (CUSTOMER, PREDICTION), nullable_columns=(PREDICTION,))
_WRONG_SEPARATOR_PATTERN = r"^\[|[,;] ?[^\s%]\S*[,;]"  # a list literal, or commas or semicolons between ids


def read_predictions(path: Path) -> pl.DataFrame:
    """Return the string columns customer_id and prediction of the table at `path`, with "" for a blank prediction.

    Raises a UserError if a customer is duplicated, or the article ids are not separated by spaces.
    """
    table = read_table(path, PREDICTIONS_SPEC)
    customer_ids = get_id_column(table, CUSTOMER).decode()
    if customer_ids.n_unique() < len(customer_ids):
        duplicate_row = (~customer_ids.is_first_distinct()).arg_true()[0]
        raise table.create_error(duplicate_row, f"{CUSTOMER} '{customer_ids[duplicate_row]}' is listed twice.")
    prediction_column = table.columns[PREDICTION]
    has_wrong_separator = prediction_column.texts.str.contains(_WRONG_SEPARATOR_PATTERN)
    table.reject_values(prediction_column, has_wrong_separator, "must be article ids with spaces between them.")
    return pl.DataFrame({CUSTOMER: customer_ids, PREDICTION: prediction_column.decode().fill_null("")})
