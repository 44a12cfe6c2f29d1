"""The protocols of a ranker and of its training data, and the functions that rankers share.

A query is one customer's list of C candidates at one cutoff.
"""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Protocol, runtime_checkable

import numpy as np

from hmrec.arrays import Array
from hmrec.data.snapshot import Catalogue, Customers
from hmrec.features.table import LabelledTable, Model, Table

TRAINING_REPORT_FILE = "training.json"  # the file with the feature names in the model's order, and the loss curve
_FLOAT32_MAGNITUDE_MASK = 0x7FFFFFFF


class Training(Protocol):
    """The data of the training periods. It contains only queries with at least one positive candidate."""

    @property
    def articles(self) -> Catalogue:
        """The articles and their attributes."""

    @property
    def customers(self) -> Customers:
        """The customers and their attributes."""

    @property
    def seed(self) -> int:
        """The random seed for the ranker."""

    @property
    def all_lists(self) -> LabelledTable:
        """The queries of all training periods, oldest first."""

    @property
    def lists(self) -> LabelledTable:
        """The queries that are not in `held_out`, for a ranker that validates on it."""

    @property
    def held_out(self) -> LabelledTable | None:
        """The queries of the latest period, or None if it is the only period.

        The split is by time: other customers of the same days would share their best sellers with the training set,
        and so reward a model that memorizes them.
        """

    def fit_ranker(self, ranker: "Ranker", variant: int = 0) -> Path:
        """Fit `ranker` on this data, or find it in the cache, and return its model directory.

        Each value of `variant` uses a different seed.
        """


@runtime_checkable
class Ranker(Protocol):
    """A trainable scorer of candidates. Predictions always come from `load`, so the saved model is the scored one."""

    def fit(self, training: Training, model_directory: Path, /) -> None:
        """Train on `training`, and save the model in the empty `model_directory`."""

    def load(self, model_directory: Path, articles: Catalogue, /) -> Model:
        """Return the model saved in `model_directory`, which maps a table of `articles` to scores [queries, C]."""


@runtime_checkable
class AttentionModel(Protocol):
    """A `Model` that exposes its attention weights."""

    def attention(self, table: Table) -> Array | None:
        """Return the weights [C, purchases] from each candidate to each purchase, for the first query of `table`."""


def get_attention(model: Model, table: Table) -> Array | None:
    """Return the attention weights [C, purchases] of `model` for the first query of `table`, or None if it has none."""
    return model.attention(table) if isinstance(model, AttentionModel) else None


def write_training_report(model_directory: Path, feature_names: Sequence[str], **metadata: object) -> None:
    """Write `feature_names` and `metadata` to the training report in `model_directory`."""
    report = {"features": list(feature_names)} | metadata
    (model_directory / TRAINING_REPORT_FILE).write_text(json.dumps(report, indent=1))


def read_training_report(model_directory: Path) -> dict[str, Any]:
    """Return the training report in `model_directory`."""
    return json.loads((model_directory / TRAINING_REPORT_FILE).read_bytes())


def rank_candidates(scores: Array, candidates: Array) -> Array:
    """Return the indices [queries, C] that sort each query's `candidates` by descending `scores`, with NaN last.

    Ties go to the lower article index, so the result is independent of the order of `candidates`.
    """
    # Adding 0 turns -0.0 into 0.0, so that the two tie.
    bits = (np.nan_to_num(-scores.astype(np.float32), nan=np.inf) + np.float32(0)).view(np.int32).astype(np.int64)
    # With the magnitude bits of negative floats inverted, the integers sort as the floats do.
    bits ^= (bits >> 63) & _FLOAT32_MAGNITUDE_MASK
    return np.argsort((bits << 32) | candidates, axis=1)
