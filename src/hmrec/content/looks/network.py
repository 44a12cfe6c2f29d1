"""The Siamese head and its triplet loss (Schroff, Kalenichenko and Philbin, 2015)."""

import keras
from keras import layers, ops

from hmrec.nn.losses import Tensor

_HIDDEN_UNITS = 512
_EMBEDDING_DIM = 128
_DROPOUT_RATE = 0.4
_TEMPERATURE = 0.15


def build_siamese_head(input_width: int) -> keras.Model:
    """Build a model that maps standardised photo vectors [photos, `input_width`] to unit embeddings [photos, dim]."""
    return keras.Sequential(
        [
            keras.Input((input_width,)),
            layers.Dropout(_DROPOUT_RATE),
            layers.Dense(_HIDDEN_UNITS, "relu"),
            layers.Dense(_EMBEDDING_DIM),
            layers.UnitNormalization(),
        ]
    )


def compute_triplet_loss(anchors: Tensor, positives: Tensor, negative_weights: Tensor) -> Tensor:
    """Return the mean soft-margin triplet loss (Hermans, Beyer and Leibe, 2017), with in-batch negatives.

    Args:
        anchors: Unit embeddings [batch, dim].
        positives: Unit embeddings [batch, dim]. Each is also a negative for the other anchors.
        negative_weights: [batch, batch], the weight of each positive as a negative of each anchor. Rows sum to 1.
    """
    similarities = ops.matmul(anchors, ops.transpose(positives))
    positive_similarities = ops.sum(anchors * positives, axis=1, keepdims=True)
    losses = ops.softplus((similarities - positive_similarities) / _TEMPERATURE)
    return ops.mean(ops.sum(losses * negative_weights, axis=1))
