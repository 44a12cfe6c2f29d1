"""The residual blocks that transform the candidate vectors of a query, after they have attended to the history."""

from typing import Any

import keras
from keras import layers, ops

from hmrec.nn.losses import Tensor

_ATTENTION_WIDTH = 16


@keras.saving.register_keras_serializable("hmrec")
class ResidualBlock(layers.Layer):
    """Layer normalization and two dense layers with a GELU, added to the input (Xiong et al., 2020)."""

    def build(self, input_shape: tuple[Any, ...]) -> None:
        """Create the weights for inputs of `input_shape`, [queries, C, width]."""
        self.normalization = layers.LayerNormalization()
        self.expand = layers.Dense(input_shape[-1])
        self.contract = layers.Dense(input_shape[-1])
        for layer in (self.normalization, self.expand, self.contract):
            layer.build(input_shape)

    def call(self, candidates: Tensor) -> Tensor:
        """Return the updated `candidates` [queries, C, width], same shape."""
        return candidates + self.contract(ops.gelu(self.expand(self.normalization(candidates)), approximate=True))


@keras.saving.register_keras_serializable("hmrec")
class CandidateAttention(layers.Layer):
    """Self-attention among the candidates of a query (Pei et al., 2019), with one narrow head."""

    def build(self, input_shape: tuple[Any, ...]) -> None:
        """Create the weights for inputs of `input_shape`, [queries, C, width]."""
        self.normalization = layers.LayerNormalization()
        self.projection = layers.Dense(3 * _ATTENTION_WIDTH)
        self.contract = layers.Dense(input_shape[-1], use_bias=False)
        self.normalization.build(input_shape)
        self.projection.build(input_shape)
        self.contract.build((*input_shape[:-1], _ATTENTION_WIDTH))

    def call(self, candidates: Tensor) -> Tensor:
        """Return the updated `candidates` [queries, C, width], same shape."""
        queries, keys, values = ops.split(self.projection(self.normalization(candidates)), 3, axis=-1)
        weights = ops.softmax(ops.einsum("bqd,bkd->bqk", queries, keys) * _ATTENTION_WIDTH**-0.5)
        return candidates + self.contract(ops.matmul(weights, values))
