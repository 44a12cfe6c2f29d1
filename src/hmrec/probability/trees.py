"""Gradient-boosted trees that correct a prior logit, with the logistic loss."""

import json
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit

from hmrec.arrays import Array
from hmrec.rankers.lightgbm.forest import Forest
from hmrec.runtime.lightgbm import import_lightgbm
from hmrec.runtime.threads import get_core_count

_MAX_TREE_COUNT = 60
_MIN_TREE_COUNT = 15
_POSITIVES_PER_TREE = 50
_PARAMETERS = {
    "objective": "binary",
    "learning_rate": 0.2,
    "num_leaves": 16,
    "max_bin": 63,
    "min_sum_hessian_in_leaf": 10,
    "lambda_l2": 10,
    "max_delta_step": 2,
    "feature_fraction": 0.7,
    "deterministic": True,
    "force_col_wise": True,
    "verbosity": -1,
}


class Examples(NamedTuple):
    """The training rows of `LogitTrees`."""

    features: Array  # [features, rows]
    logits: Array  # [rows]: the prior, plus the log of the inverse of the probability that a negative is sampled
    labels: Array  # [rows]
    weights: Array  # [rows]


def fit_trees(periods: list[Examples], path: Path) -> None:
    """Train on the rows of all `periods`, and save the trees as `path`. Without a positive label, save nothing."""
    positive_count = sum(int(examples.labels.sum()) for examples in periods)
    if not positive_count:
        return
    lightgbm = import_lightgbm()
    features, logits, labels, weights = (np.concatenate(arrays, axis=-1) for arrays in zip(*periods, strict=True))
    # With `max_delta_step`, trees cannot correct a large common error. The extra half label keeps the root finite.
    intercept = brentq(lambda value: weights @ (expit(logits + value) - labels) + 0.5 * np.tanh(value), -50, 50)
    dataset = lightgbm.Dataset(features.T, labels.astype(np.float32), weight=weights, init_score=logits + intercept)
    tree_count = int(np.clip(positive_count // _POSITIVES_PER_TREE, _MIN_TREE_COUNT, _MAX_TREE_COUNT))
    booster = lightgbm.train(_PARAMETERS | {"num_threads": get_core_count()}, dataset, tree_count)
    path.write_text(json.dumps({"intercept": intercept, "booster": booster.model_to_string()}))


class LogitTrees(NamedTuple):
    """The trees that `fit_trees` saved. Without a `forest`, the prior is not corrected."""

    forest: Forest | None = None
    intercept: float = 0.0

    @classmethod
    def load(cls, path: Path) -> Self:
        """Return the trees in the file `path`, which need not exist."""
        if not path.is_file():
            return cls()
        saved = json.loads(path.read_bytes())
        return cls(Forest(import_lightgbm().Booster(model_str=saved["booster"])), saved["intercept"])

    def predict(self, features: Array, prior_logits: Array) -> Array:
        """Return the probabilities for `features` [features, ...] and `prior_logits` [...]."""
        if not self.forest:
            return expit(prior_logits)
        corrections = self.forest(features.reshape(len(features), -1)).reshape(prior_logits.shape)
        return expit(prior_logits + self.intercept + corrections)
