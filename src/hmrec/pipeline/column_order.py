"""Gives a custom ranker its columns in the order that it was trained on, since it may read them by index."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from hmrec.arrays import Array
from hmrec.data.snapshot import Catalogue
from hmrec.features.table import Model, Table
from hmrec.rankers.ranker import Ranker, get_attention

_COLUMN_ORDER_FILE = "column_order.json"


def save_column_order(names: Sequence[str], model_directory: Path) -> None:
    """Record that the model in `model_directory` was trained on the columns `names`."""
    (model_directory / _COLUMN_ORDER_FILE).write_text(json.dumps(list(names)))


def load_model(ranker: Ranker, model_directory: Path, articles: Catalogue) -> Model:
    """Load the model of `ranker` from `model_directory`, for the catalogue `articles`.

    If the directory records a column order, the model gets its columns in that order.
    """
    model = ranker.load(model_directory, articles)
    path = model_directory / _COLUMN_ORDER_FILE
    return _OrderedModel(model, json.loads(path.read_bytes())) if path.is_file() else model


@dataclass(frozen=True)
class _OrderedModel:
    """Selects the columns `names` of each table before it calls `model`."""

    model: Model
    names: list[str]

    def __call__(self, table: Table) -> Array:
        return self.model(table.select(self.names))

    def attention(self, table: Table) -> Array | None:
        """Return the attention weights of `model` for `table`, as `AttentionModel` specifies, or None."""
        return get_attention(self.model, table.select(self.names))
