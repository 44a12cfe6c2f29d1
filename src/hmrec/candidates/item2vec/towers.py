"""Item2Vec's two towers (Covington, Adams and Sargin, 2016): their weights, file format and training step.

The candidate tower sums the embeddings of an article's attributes and id. The query tower passes three means of the
history, in a separate article embedding, and the customer's attribute embedding through one hidden layer.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

from hmrec.arrays import Array, multiply_tiled
from hmrec.candidates.item2vec.embedding import Embedding, EmbeddingInput, Weights
from hmrec.candidates.item2vec.inputs import HISTORY_MEAN_COUNT, Batch
from hmrec.candidates.item2vec.loss import compute_sampled_softmax
from hmrec.candidates.item2vec.sparse_products import multiply_sparse, multiply_sparse_transposed

_WEIGHTS_FILE = "towers.npz"
_DENSE_LEARNING_RATE_FACTOR = 0.2  # for the dense layers, which every basket updates
_ACCUMULATOR_DECAY = 0.7  # per period, so that Adagrad's step size does not vanish for old rows


@dataclass
class QueryTower:
    """Maps a customer's history means and attributes to a query vector."""

    customer_embedding: Embedding
    input_layer: Weights  # [(HISTORY_MEAN_COUNT + 1) * dim, 2 * dim]: to the linear term and the hidden layer
    output_layer: Weights  # [dim, dim]: from the hidden layer

    def __call__(self, history_means: Array, customers: EmbeddingInput) -> tuple[Array, Array, Array]:
        """Run the forward pass on `history_means`, [HISTORY_MEAN_COUNT * customers, dim], and `customers`.

        Returns the queries and the hidden activations, both [customers, dim], and the input of `input_layer`.
        """
        inputs = np.hstack([*np.split(history_means, HISTORY_MEAN_COUNT), self.customer_embedding(customers)])
        linear_term, hidden = np.hsplit(multiply_tiled(inputs, self.input_layer.values), 2)
        hidden = np.maximum(hidden, 0)
        return linear_term + multiply_tiled(hidden, self.output_layer.values), hidden, inputs


@dataclass
class Towers:
    """All of Item2Vec's weights, with their optimiser state."""

    history_embedding: Embedding
    candidate_embedding: Embedding
    query_tower: QueryTower

    @classmethod
    def create(cls, dim: int, content_dim: int, rng: np.random.Generator) -> Self:
        """Return towers of dimension `dim` for content of dimension `content_dim`, initialised from `rng`."""
        linear_weights = np.tile(np.eye(dim) / HISTORY_MEAN_COUNT, (HISTORY_MEAN_COUNT + 1, 1))
        hidden_weights = rng.normal(0, len(linear_weights) ** -0.5, linear_weights.shape)
        query_tower = QueryTower(
            customer_embedding=Embedding.create(dim, 0),
            input_layer=Weights.create(np.hstack([linear_weights, hidden_weights])),
            output_layer=Weights.create(np.zeros((dim, dim))),
        )
        return cls(Embedding.create(dim, content_dim), Embedding.create(dim, content_dim), query_tower)

    @classmethod
    def load(cls, directory: Path) -> Self:
        """Return the towers that `save` wrote to `directory`."""
        with np.load(directory / _WEIGHTS_FILE) as arrays:
            return cls(
                history_embedding=Embedding.from_arrays(arrays, "history"),
                candidate_embedding=Embedding.from_arrays(arrays, "candidate"),
                query_tower=QueryTower(
                    customer_embedding=Embedding.from_arrays(arrays, "query.customer"),
                    input_layer=Weights.from_arrays(arrays, "query.expand"),
                    output_layer=Weights.from_arrays(arrays, "query.contract"),
                ),
            )

    def save(self, directory: Path) -> None:
        """Write the towers to `directory`. The keys are part of the result format, and must not change."""
        arrays: dict[str, Any] = {
            **self.history_embedding.to_arrays("history"),
            **self.candidate_embedding.to_arrays("candidate"),
            **self.query_tower.customer_embedding.to_arrays("query.customer"),
            **self.query_tower.input_layer.to_arrays("query.expand"),
            **self.query_tower.output_layer.to_arrays("query.contract"),
        }
        np.savez(directory / _WEIGHTS_FILE, **arrays)

    def start_period(self, article_codes: Array, customer_codes: Array, rng: np.random.Generator) -> None:
        """Extend the embeddings with rows from `rng`, and decay the Adagrad accumulators.

        Args:
            article_codes: The codes of all articles, [articles, attributes].
            customer_codes: The codes of the period's buyers, [buyers, attributes].
        """
        tower = self.query_tower
        self.history_embedding.extend_table(article_codes, rng)
        self.candidate_embedding.extend_table(article_codes, rng)
        tower.customer_embedding.extend_table(customer_codes, rng)
        all_weights = [tower.input_layer, tower.output_layer]
        for embedding in (self.history_embedding, self.candidate_embedding, tower.customer_embedding):
            all_weights += [embedding.table, embedding.content_projection]
        for weights in all_weights:
            weights.accumulator *= _ACCUMULATOR_DECAY

    def train_batch(self, batch: Batch, learning_rate: float) -> float:
        """Take one Adagrad step with `learning_rate` on `batch`, and return the loss before the step."""
        tower = self.query_tower
        history_means = multiply_sparse(batch.history_weights, self.history_embedding(batch.history_articles))
        queries, hidden, inputs = tower(history_means, batch.customers)
        loss, query_gradient, candidate_gradient = compute_sampled_softmax(
            queries, self.candidate_embedding(batch.candidates), batch
        )

        # The gradient with respect to the output of `input_layer`: the linear term and the hidden pre-activations.
        layer_gradient = np.hstack([query_gradient, query_gradient @ tower.output_layer.values.T * (hidden > 0)])
        *mean_gradients, customer_gradient = np.hsplit(
            layer_gradient @ tower.input_layer.values.T, HISTORY_MEAN_COUNT + 1
        )
        history_gradient = multiply_sparse_transposed(batch.history_weights, np.vstack(mean_gradients))

        dense_learning_rate = learning_rate * _DENSE_LEARNING_RATE_FACTOR
        tower.output_layer.apply_gradient(hidden.T @ query_gradient, dense_learning_rate)
        tower.input_layer.apply_gradient(inputs.T @ layer_gradient, dense_learning_rate)
        tower.customer_embedding.apply_gradient(batch.customers, customer_gradient, learning_rate)
        self.history_embedding.apply_gradient(batch.history_articles, history_gradient, learning_rate)
        self.candidate_embedding.apply_gradient(batch.candidates, candidate_gradient, learning_rate)
        return loss
