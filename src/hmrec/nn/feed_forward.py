"""The residual feed-forward layer of the ranking networks."""

from typing import Any

import keras
from keras import layers

from hmrec.nn.losses import Tensor


@keras.saving.register_keras_serializable("hmrec")
class FeedForward(layers.Layer):
    """Two dense layers with a residual connection."""

    def build(self, input_shape: tuple[Any, ...]) -> None:
        """Create both layers, with the width of the last axis of `input_shape`."""
        self.expand = layers.Dense(input_shape[-1], "relu")
        self.contract = layers.Dense(input_shape[-1])
        self.expand.build(input_shape)
        self.contract.build(input_shape)

    def call(self, tokens: Tensor) -> Tensor:
        """Return `tokens` [..., width] plus the output of the two layers, same shape."""
        return tokens + self.contract(self.expand(tokens))
