"""The scores that a ranker's training starts from: a weighted sum of the sources' scores, as a log probability.

It has about a dozen parameters, so a few hundred queries fit it well. The ranker then learns only a correction.
"""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Self

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax

from hmrec.arrays import Array
from hmrec.candidates.retrieval import FUSED_SCORE, compute_reciprocal_ranks
from hmrec.features.table import LabelledTable, Table

_MIXTURE_FILE = "source_mixture.json"
_MAX_QUERY_COUNT = 4096
_MAX_ITERATIONS = 40
_RIDGE = 0.02  # on the log weights of the components, which are scaled to a mean of 1
_LOG_WEIGHT_BOUNDS = (-10.0, 10.0)
_POWER_BOUNDS = (0.0, 3.0)
_MIN_MIXTURE = 1e-3  # keeps the log finite for a candidate that no source has scored
_MAX_COMPONENT = 1e20  # replaces an infinite score


@dataclass(frozen=True)
class SourceMixture:
    """A `Model` with the scores `power * log(sum of weight * component)`. Without weights, they are 0.

    Attributes:
        weights: By column. The component of a score column is its positive part, and that of a rank its reciprocal.
        power: The exponent of the mixture.
    """

    weights: dict[str, float] = field(default_factory=dict)
    power: float = 0.0

    @classmethod
    def fit(cls, table: LabelledTable) -> Self:
        """Return the mixture of the sources in `table` that minimizes its softmax loss."""
        table = table.take_labelled(table.get_spaced_indices(_MAX_QUERY_COUNT))
        names = _select_columns(table)
        components = _read_components(table, names).astype(np.float64)
        means = components.mean(axis=(1, 2))
        if not means.any():
            return cls()
        names = [name for name, mean in zip(names, means, strict=True) if mean]
        components, means = components[means > 0], means[means > 0]
        log_weights, power = _minimize_loss(components / means[:, None, None], table.targets)
        return cls(dict(zip(names, (np.exp(log_weights) / means).tolist(), strict=True)), power)

    @classmethod
    def load(cls, model_directory: Path) -> Self:
        """Return the mixture saved in `model_directory`. A model of result format 1 or 2 has none."""
        path = model_directory / _MIXTURE_FILE
        return cls(**json.loads(path.read_bytes())) if path.is_file() else cls()

    def save(self, model_directory: Path) -> None:
        """Save the mixture in `model_directory`."""
        (model_directory / _MIXTURE_FILE).write_text(json.dumps(asdict(self), indent=1))

    def __call__(self, table: Table) -> Array:
        """Return the scores [queries, C] of `table`."""
        mixture = np.full(table.candidates.shape, _MIN_MIXTURE)
        # Unlike a matrix product, this sum rounds a query's scores in the same way in any batch.
        for weight, values in zip(self.weights.values(), _read_components(table, list(self.weights)), strict=True):
            mixture += np.float64(weight) * values
        return (self.power * np.log(mixture)).astype(np.float32)


def _select_columns(table: Table) -> list[str]:
    """Return one column of `table` for each source: its score, or its rank if that score is negative on average."""
    score_names = [name for name in table.names if name.endswith("_score") and name != FUSED_SCORE]
    rank_names = {name: name.removesuffix("score") + "rank" for name in score_names}
    score_names = [name for name in score_names if rank_names[name] in table.names]  # a feature has no rank
    columns = zip(score_names, table.read_columns(score_names), strict=True)
    return [rank_names[name] if np.nansum(values) < 0 else name for name, values in columns]


def _read_components(table: Table, names: list[str]) -> Array:
    """Return the non-negative components [names, queries, C] for the columns `names` of `table`."""
    components = table.read_columns(names)
    for name, values in zip(names, components, strict=True):
        if name.endswith("_rank"):
            values[:] = compute_reciprocal_ranks(values)
    return np.fmin(np.fmax(components, 0), _MAX_COMPONENT)  # `fmax` replaces NaN by 0


def _minimize_loss(components: Array, targets: Array) -> tuple[Array, float]:
    """Return the log weights [sources] and the power for `components` [sources, queries, C] and `targets`."""
    query_weights = targets.sum(axis=1, keepdims=True)

    def compute_loss_and_gradient(parameters: Array) -> tuple[float, Array]:
        log_weights, power = parameters[:-1], parameters[-1]
        mixture = np.einsum("s,sqc->qc", np.exp(log_weights), components) + _MIN_MIXTURE
        log_mixture = np.log(mixture)
        log_probabilities = log_softmax(power * log_mixture, axis=1)
        score_gradients = np.exp(log_probabilities) * query_weights - targets
        weight_gradients = np.einsum("qc,sqc->s", score_gradients * power / mixture, components) * np.exp(log_weights)
        loss = _RIDGE * (log_weights**2).sum() - (targets * log_probabilities).sum()
        return loss, np.append(weight_gradients + 2 * _RIDGE * log_weights, (score_gradients * log_mixture).sum())

    source_count = len(components)
    parameters = minimize(
        compute_loss_and_gradient,
        np.append(np.zeros(source_count), 1),
        jac=True,
        method="L-BFGS-B",
        bounds=[*[_LOG_WEIGHT_BOUNDS] * source_count, _POWER_BOUNDS],
        options={"maxiter": _MAX_ITERATIONS},
    ).x
    return parameters[:-1], float(parameters[-1])
