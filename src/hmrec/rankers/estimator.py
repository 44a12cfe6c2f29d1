"""An adapter that makes a ranker of any model with scikit-learn's `fit` and `predict` or `predict_proba`."""

import copy
import inspect
import io
import pickle
import re
from dataclasses import dataclass
from itertools import compress
from pathlib import Path
from typing import Any

import cloudpickle
import numpy as np
from scipy.special import logit

from hmrec.arrays import Array, compute_segment_ids
from hmrec.data.snapshot import Catalogue
from hmrec.errors import UserError
from hmrec.features.table import Model, Table
from hmrec.nn.samplers import sample_gumbel_top_k
from hmrec.rankers.lightgbm.rows import build_feature_matrix
from hmrec.rankers.negatives import EXCLUDE_POSITIVES
from hmrec.rankers.ranker import Training, read_training_report, write_training_report
from hmrec.runtime.experiment_imports import ExperimentImporter, activate_importer, find_importer
from hmrec.settings import Count, Settings

_MODEL_FILE = "estimator.pickle"
_PROBABILITY_EPSILON = 1e-9  # keeps the logit finite


@dataclass(frozen=True)
class Estimator(Settings):
    """Trains a scikit-learn-style model on one row per candidate, with NaN for missing values and a binary label.

    Args:
        estimator: An instance with `fit`, and `predict` or `predict_proba`. It is copied before fitting.
        negatives: The number of negatives per query, sampled uniformly.
        max_rows: The maximum number of training rows, since all must be in memory. The latest queries are used.
    """

    wraps_custom_input = True

    estimator: Any
    negatives: Count = 30
    max_rows: Count = 3_000_000

    def __post_init__(self) -> None:
        super().__post_init__()
        can_score = hasattr(self.estimator, "predict") or hasattr(self.estimator, "predict_proba")
        if isinstance(self.estimator, type) or not (hasattr(self.estimator, "fit") and can_score):
            raise UserError(
                "Estimator takes an object with `fit`, and `predict` or `predict_proba`; "
                f"got estimator={self.estimator!r:.80}."
            )

    @property
    def name(self) -> str:
        """The component name: the estimator's class name in lower case."""
        return re.sub(r"\W", "", type(self.estimator).__name__).lower()

    def fit(self, training: Training, model_directory: Path) -> None:
        """Fit a copy of the estimator on rows sampled from `training`, and pickle it in `model_directory`."""
        table = training.all_lists
        model = copy.deepcopy(self.estimator)
        row_mask = self._sample_rows(table.labels, np.random.default_rng(training.seed))
        rows = _read_rows(table, row_mask)
        has_values = ~np.isnan(np.fmax.reduce(rows, axis=0))  # scikit-learn fails on a column that is all NaN
        group_arguments = _get_group_arguments(model, row_mask.sum(axis=1)[row_mask.any(axis=1)])
        _set_default_seed(model, training.seed)
        labels = table.labels[row_mask].astype(np.int32)
        model.fit(rows if has_values.all() else rows[:, has_values], labels, **group_arguments)
        (model_directory / _MODEL_FILE).write_bytes(cloudpickle.dumps(model))
        write_training_report(model_directory, list(compress(table.names, has_values)))

    def load(self, model_directory: Path, articles: Catalogue) -> Model:
        """Return the model saved in `model_directory`. Its scores are logits if it has `predict_proba`."""
        importer = _find_estimator_importer(self.estimator)
        feature_names = read_training_report(model_directory)["features"]
        model_path = model_directory / _MODEL_FILE
        try:
            with activate_importer(importer):
                model = pickle.loads(model_path.read_bytes())
        except Exception as error:  # unpickling runs arbitrary code
            raise UserError(
                f"{model_path} cannot be loaded ({type(error).__name__}: {error}). "
                "Install the libraries that it was trained with, or run the experiment again."
            ) from error

        @activate_importer(importer)
        def compute_scores(table: Table) -> Array:
            rows = build_feature_matrix(table.select(feature_names), slice(None), {}).T
            if hasattr(model, "predict_proba"):
                probabilities = model.predict_proba(rows)[:, -1].astype(np.float64)
                scores = logit(probabilities.clip(_PROBABILITY_EPSILON, 1 - _PROBABILITY_EPSILON))
            else:
                scores = model.predict(rows)
            return np.reshape(scores, table.candidates.shape)

        return compute_scores

    def _sample_rows(self, labels: Array, rng: np.random.Generator) -> Array:
        """Return a mask [queries, C] of the positives in `labels` and of sampled negatives, within `max_rows`."""
        row_mask = labels.copy()
        indices = sample_gumbel_top_k(np.where(labels, EXCLUDE_POSITIVES, 0.0), self.negatives, rng)[0]
        np.put_along_axis(row_mask, indices, True, axis=1)
        row_counts_from_end = np.cumsum(row_mask.sum(axis=1)[::-1])[::-1]
        row_mask[row_counts_from_end > max(self.max_rows, labels.shape[1])] = False
        return row_mask


def _read_rows(table: Table, row_mask: Array) -> Array:
    """Return the features [rows, features] of the candidates of `table` that `row_mask` [queries, C] selects."""
    rows = np.empty((row_mask.sum(), len(table.names)), dtype=np.float32)
    start = 0
    for query_slice in table.parts():
        if row_count := row_mask[query_slice].sum():
            rows[start : start + row_count] = build_feature_matrix(table, query_slice, {}, row_mask[query_slice]).T
            start += row_count
    return rows


def _get_group_arguments(model: Any, group_sizes: Array) -> dict[str, Array]:
    """Return the keyword argument, if `model.fit` has one, that groups the rows into queries of `group_sizes`."""
    parameters = inspect.signature(model.fit).parameters
    for name in ("group_id", "qid"):  # CatBoost, XGBoost
        if name in parameters:
            return {name: compute_segment_ids(group_sizes)}
    return {"group": group_sizes} if "group" in parameters else {}  # LightGBM


def _find_estimator_importer(estimator: object) -> ExperimentImporter | None:
    """Return the importer of the experiment that defines a class or function in `estimator`, if there is one."""
    importers = []

    class ImporterRecorder(cloudpickle.Pickler):
        def reducer_override(self, value: Any) -> Any:
            importers.append(find_importer(getattr(value, "__module__", None)))
            return super().reducer_override(value)

    ImporterRecorder(io.BytesIO()).dump(estimator)
    return next(filter(None, importers), None)


def _set_default_seed(model: Any, seed: int) -> None:
    """Set the `random_state` of `model` to `seed`, if it has that parameter and the user has set no seed."""
    parameters = model.get_params() if hasattr(model, "get_params") else {}
    accepts_seed = "random_state" in parameters or "random_state" in inspect.signature(type(model)).parameters
    has_seed = any(parameters.get(name) is not None for name in ("random_state", "random_seed"))
    if accepts_seed and hasattr(model, "set_params") and not has_seed:
        model.set_params(random_state=seed)
