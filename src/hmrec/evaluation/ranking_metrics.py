"""Top-k ranking metrics with binary relevance: MAP, recall, precision, NDCG, MRR and hit rate."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from hmrec.arrays import Array
from hmrec.data.schema import K
from hmrec.errors import UserError
from hmrec.evaluation.metrics import compute_average_precision

MAX_K = 50  # the length of the lists that a result stores


def _compute_ndcg(hits: Array, relevant_counts: Array, k: int) -> Array:
    discounts = 1 / np.log2(np.arange(k) + 2)
    ideal_gains = np.cumsum(discounts)[np.minimum(relevant_counts, k) - 1]
    return (hits * discounts[: hits.shape[1]]).sum(axis=1) / ideal_gains


# By name, the label and a function of `hits` [buyers, at most k], `relevant_counts` [buyers] and `k`.
_DEFINITIONS: dict[str, tuple[str, Callable[[Array, Array, int], Array]]] = {
    "map": ("MAP", compute_average_precision),
    "recall": ("recall", lambda hits, relevant_counts, k: hits.sum(axis=1) / relevant_counts),
    "precision": ("precision", lambda hits, relevant_counts, k: hits.sum(axis=1) / k),
    "ndcg": ("NDCG", _compute_ndcg),
    "mrr": ("MRR", lambda hits, relevant_counts, k: hits.any(axis=1) / (hits.argmax(axis=1) + 1)),
    "hit_rate": ("hit rate", lambda hits, relevant_counts, k: hits.any(axis=1).astype(np.float64)),
}
METRIC_LABELS = {name: label for name, (label, _) in _DEFINITIONS.items()}


@dataclass(frozen=True)
class Metric:
    """The metric `name`, a key of `METRIC_LABELS`, of the first `k` articles of each list."""

    name: str = "map"
    k: int = K

    @classmethod
    def parse(cls, text: str) -> Self:
        """Return the metric that `text` names, such as "recall@20". Case is ignored, and k defaults to 12."""
        name, separator, k_text = text.lower().partition("@")
        name = re.sub(r"[ -]", "_", name.strip())
        if name not in METRIC_LABELS:
            raise UserError(f"--metric is '{text}'; expected NAME@K, with one of the names {', '.join(METRIC_LABELS)}.")
        if separator and k_text.strip() not in map(str, range(1, MAX_K + 1)):
            raise UserError(f"--metric is '{text}'; expected a k from 1 to {MAX_K}, as in {name}@20.")
        return cls(name, int(k_text or K))

    @property
    def key(self) -> str:
        """The name in JSON and on the command line, such as "hit_rate@12"."""
        return f"{self.name}@{self.k}"

    @property
    def label(self) -> str:
        """The name for display, such as "MAP@12"."""
        return f"{METRIC_LABELS[self.name]}@{self.k}"

    def compute_values(self, hits: Array, relevant_counts: Array) -> Array:
        """Return each buyer's value, [buyers], from `hits` in rank order, [buyers, length], and `relevant_counts`.

        The ranks beyond `length` are misses.
        """
        _, compute = _DEFINITIONS[self.name]
        return compute(hits[:, : self.k], relevant_counts, self.k)


DEFAULT_METRIC = Metric()


def compute_ranking_metrics(hits: Array, relevant_counts: Array) -> dict[str, float]:
    """Return the mean over buyers of each metric at each k up to `MAX_K`, by `Metric.key`.

    The arguments are those of `Metric.compute_values`.
    """
    has_hit = hits.any(axis=1)  # the other buyers score 0 in every metric
    arguments = hits[has_hit], relevant_counts[has_hit]
    metrics = (Metric(name, k) for name in METRIC_LABELS for k in range(1, MAX_K + 1))
    return {metric.key: float(metric.compute_values(*arguments).sum() / len(hits)) for metric in metrics}
