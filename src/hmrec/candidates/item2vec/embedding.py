"""Embeddings that sum one table row per attribute, trained by row-wise Adagrad on only the rows that a batch uses."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from hmrec.arrays import Array, pad_rows
from hmrec.candidates.item2vec.sparse_products import drop_empty_columns, multiply_sparse, multiply_sparse_transposed
from hmrec.kernels import jit_vectorised

_INITIAL_RANGE = 0.1  # the width of the uniform distribution of new rows
_ADAGRAD_EPSILON = 0.1  # keeps the first updates of a rarely used row small


@dataclass
class Weights:
    """A trainable matrix with its Adagrad state."""

    values: Array  # [rows, width]
    accumulator: Array  # [rows]: the sum over steps of each row's mean squared gradient

    @classmethod
    def create(cls, values: Array) -> Self:
        """Return weights with the initial `values`, [rows, width], and a zero accumulator."""
        return cls(values.astype(np.float32), np.zeros(len(values), dtype=np.float32))

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array], prefix: str) -> Self:
        """Return the weights that `to_arrays(prefix)` stored in `arrays`."""
        return cls(arrays[f"{prefix}.values"], arrays[f"{prefix}.accumulator"])

    def to_arrays(self, prefix: str) -> dict[str, Array]:
        """Return the arrays by their stored keys, which start with `prefix`."""
        return {f"{prefix}.values": self.values, f"{prefix}.accumulator": self.accumulator}

    def apply_gradient(self, gradient: Array, learning_rate: float, rows: Array | None = None) -> None:
        """Take an Adagrad step with `gradient`, [len(rows), width], on `rows`, or on all rows for None."""
        if rows is None:
            rows = np.arange(len(gradient))
        _apply_adagrad(self.values, self.accumulator, rows, gradient.astype(np.float32, copy=False), learning_rate)


class EmbeddingInput(NamedTuple):
    """The input of an `Embedding` for a batch of entities, which are articles or customers."""

    row_weights: sparse.csr_array  # [entities, table rows]
    content: Array  # [entities, content_dim]


@dataclass
class Embedding:
    """Embeds an entity as the sum of one table row per attribute code and a linear projection of its content."""

    table: Weights  # [codes, dim]: the tables of all attributes, concatenated
    content_projection: Weights  # [content_dim, dim]
    code_counts: Array  # [attributes]: the number of rows of each attribute

    @classmethod
    def create(cls, dim: int, content_dim: int) -> Self:
        """Return an embedding of dimension `dim` with an empty table, for content of dimension `content_dim`.

        The projection starts as the identity, so an article without sales is already close to those of similar content.
        """
        table = Weights.create(np.empty((0, dim)))
        return cls(table, Weights.create(np.eye(content_dim, dim)), np.empty(0, dtype=np.int64))

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array], prefix: str) -> Self:
        """Return the embedding that `to_arrays(prefix)` stored in `arrays`."""
        return cls(
            Weights.from_arrays(arrays, f"{prefix}.table"),
            Weights.from_arrays(arrays, f"{prefix}.from_content"),
            arrays[f"{prefix}.sizes"],
        )

    def to_arrays(self, prefix: str) -> dict[str, Array]:
        """Return the arrays by their stored keys, which start with `prefix`."""
        return {
            **self.table.to_arrays(f"{prefix}.table"),
            **self.content_projection.to_arrays(f"{prefix}.from_content"),
            f"{prefix}.sizes": self.code_counts,
        }

    def extend_table(self, codes: Array, rng: np.random.Generator) -> None:
        """Add rows drawn from `rng`, so that the table covers all of `codes`, [entities, attributes]."""
        previous_counts = pad_rows(self.code_counts, codes.shape[1])
        self.code_counts = np.maximum(previous_counts, codes.max(axis=0, initial=0) + 1)
        insert_indices = np.repeat(np.cumsum(previous_counts), self.code_counts - previous_counts)
        dim = self.table.values.shape[1]
        new_rows = (rng.random((len(insert_indices), dim), dtype=np.float32) - 0.5) * _INITIAL_RANGE
        self.table = Weights(
            np.insert(self.table.values, insert_indices, new_rows, axis=0),
            np.insert(self.table.accumulator, insert_indices, 0, axis=0),
        )

    def build_input(self, codes: Array, content: Array | None = None, weights: Array | float = 1.0) -> EmbeddingInput:
        """Return the input for a batch of entities.

        Args:
            codes: The attribute codes, [entities, attributes]. A code that is not in the table contributes nothing.
            content: The content vectors, [entities, content_dim].
            weights: The weight of each code, broadcast to the shape of `codes`.
        """
        entity_count, attribute_count = codes.shape
        rows = np.minimum(codes, self.code_counts - 1) + (np.cumsum(self.code_counts) - self.code_counts)
        values = (codes < self.code_counts) * np.float32(weights)
        offsets = np.arange(entity_count + 1) * attribute_count
        row_weights = sparse.csr_array((values.ravel(), rows.ravel(), offsets), (entity_count, self.code_counts.sum()))
        return EmbeddingInput(row_weights, np.empty((entity_count, 0), np.float32) if content is None else content)

    def __call__(self, inputs: EmbeddingInput) -> Array:
        """Return the vectors of `inputs`, [entities, dim]."""
        vectors = multiply_sparse(inputs.row_weights, self.table.values)
        return vectors + inputs.content @ self.content_projection.values if inputs.content.size else vectors

    def apply_gradient(self, inputs: EmbeddingInput, gradient: Array, learning_rate: float) -> None:
        """Take an Adagrad step, given the `gradient` with respect to the vectors of `inputs`, [entities, dim]."""
        rows, row_weights = drop_empty_columns(inputs.row_weights)
        self.table.apply_gradient(multiply_sparse_transposed(row_weights, gradient), learning_rate, rows)
        self.content_projection.apply_gradient(inputs.content.T @ gradient, learning_rate)


@jit_vectorised
def _apply_adagrad(values: Array, accumulator: Array, rows: Array, gradient: Array, learning_rate: float) -> None:
    """Update `rows` of `values`, [all rows, width], and of `accumulator` in place. `gradient` is [rows, width]."""
    for index, row in enumerate(rows):
        row_values, row_gradient = values[row], gradient[index]
        squared_norm = np.float32(0)
        for column in range(len(row_values)):
            squared_norm += row_gradient[column] * row_gradient[column]
        accumulator[row] += squared_norm / len(row_values)
        step_size = np.float32(learning_rate / np.sqrt(accumulator[row] + _ADAGRAD_EPSILON))
        for column in range(len(row_values)):
            row_values[column] -= step_size * row_gradient[column]
