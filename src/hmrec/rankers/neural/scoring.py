"""Scoring of queries with a trained network."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from hmrec.arrays import Array
from hmrec.data.snapshot import Catalogue
from hmrec.features.table import QUERIES_PER_PARTITION, Table, get_queries_per_batch
from hmrec.nn.blocks import BatchShape, iter_scoring_batches
from hmrec.rankers.neural.batches import BatchBuilder
from hmrec.rankers.neural.compiled import CompiledNetwork, Weights, copy_weights, get_compiled_network
from hmrec.rankers.neural.inputs import NetworkInputs
from hmrec.rankers.neural.settings import NetworkSettings
from hmrec.rankers.ranker import read_training_report
from hmrec.rankers.source_mixture import SourceMixture
from hmrec.rankers.surge import compute_surge_offsets
from hmrec.runtime.backend import GPU, keras

# isort: split
from hmrec.nn import transformer, unified  # noqa: F401  (the import registers the network classes with Keras)
from hmrec.nn.training import KERAS_LOCK

MODEL_FILE = "model.keras"
_MAX_CPU_BATCH_SIZE = 128  # queries
_ROUNDING_TOLERANCE = 1e-5  # scores that differ by more keep their order at any batch size


def get_scoring_batch_size(candidate_count: int, on_gpu: bool = bool(GPU)) -> int:
    """Return the number of queries per batch, for queries of `candidate_count` candidates.

    With `on_gpu`, a batch is a whole table partition. Otherwise it is limited to fit the CPU cache.
    """
    return min(get_queries_per_batch(candidate_count), QUERIES_PER_PARTITION if on_gpu else _MAX_CPU_BATCH_SIZE)


@dataclass(frozen=True)
class NetworkModel:
    """A fitted `NeuralRanker`: its weights, and the shared compiled functions that apply them."""

    compiled_network: CompiledNetwork
    weights: Weights
    batch_builder: BatchBuilder
    feature_names: Sequence[str]
    mixture: SourceMixture

    @classmethod
    def load(cls, settings: NetworkSettings, model_directory: Path, articles: Catalogue) -> Self:
        """Load the network that was trained with `settings` from `model_directory`, for scoring `articles`."""
        with KERAS_LOCK:
            network = keras.saving.load_model(model_directory / MODEL_FILE, compile=False)
        feature_names = read_training_report(model_directory)["features"]
        batch_builder = BatchBuilder(articles, settings.max_history, NetworkInputs.load(model_directory))
        compiled_network = get_compiled_network(network, settings.precision)
        mixture = SourceMixture.load(model_directory)
        return cls(compiled_network, copy_weights(network), batch_builder, feature_names, mixture)

    def __call__(self, table: Table) -> Array:
        """Return the scores [queries, C] of `table`."""
        table = table.select(self.feature_names)
        if table.low_latency:
            # A batch of one query rounds differently, so its scores are used only if that cannot change the order.
            scores = self._compute_scores(table, batch_size=1)
            if (np.diff(np.sort(scores)) > _ROUNDING_TOLERANCE).all():
                return scores
        return self._compute_scores(table, get_scoring_batch_size(table.candidates.shape[1]))

    def _compute_scores(self, table: Table, batch_size: int) -> Array:
        """Return the scores [queries, C] of `table`, computed in batches of at most `batch_size` queries."""
        scores = np.empty(table.candidates.shape, dtype=np.float32)
        for shape, query_indices in iter_scoring_batches(self.batch_builder.get_history_lengths(table), batch_size):
            batch = self.batch_builder.build_batch(table, query_indices, shape)
            padded_scores = np.asarray(self.compiled_network.compute_scores(self.weights, batch))
            scores[query_indices] = padded_scores[: len(query_indices)]
        return scores + self.mixture(table) + compute_surge_offsets(table, self.batch_builder.inputs.surge_threshold)

    def attention(self, table: Table) -> Array | None:
        """Return the attention weights [C, purchases] for the first query of `table`, with 0 beyond `max_history`."""
        shape = BatchShape(1, 1, self.batch_builder.max_history)
        batch = self.batch_builder.build_batch(table.select(self.feature_names), np.array([0]), shape)
        token_weights = self.compiled_network.compute_outputs(self.weights, batch).attention
        if token_weights is None:
            return None
        recent_weights = np.asarray(token_weights)[batch["token_mask"]]
        history_length = table.histories.lengths[0]
        attention_weights = np.zeros((table.candidates.shape[1], history_length))
        attention_weights[:, history_length - len(recent_weights) :] = recent_weights.T
        return attention_weights
