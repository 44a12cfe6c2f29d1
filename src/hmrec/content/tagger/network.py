"""The tagger's multi-task network, after Cenk Bircanoglu's account of Adevinta's car classifier."""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
from keras import layers, ops

from hmrec.arrays import Array
from hmrec.nn.list_network import build_layer
from hmrec.nn.losses import MASKED_LOGIT, Tensor
from hmrec.nn.resnet import ResNet

_HIDDEN_UNITS = 512
_DROPOUT_RATE = 0.2
_LABEL_SMOOTHING = 0.05
# The indices of the two hierarchical heads: a product type is conditional on its product group.
_GROUP_HEAD = 0
_TYPE_HEAD = 1


class TaggerNetwork(layers.Layer):
    """A ResNet with one classification head per attribute.

    Args:
        backbone: The ResNet.
        class_counts: The number of classes of each head, starting with the group and the type.
        is_valid_pair: [groups, types], true where the type occurs in the group.
    """

    def __init__(self, backbone: ResNet, class_counts: Sequence[int], is_valid_pair: Array, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.backbone = backbone
        self.class_counts = tuple(class_counts)
        self.type_mask = np.where(is_valid_pair, 0, MASKED_LOGIT).astype(np.float32)  # added to the type logits
        self.norm = build_layer(layers.BatchNormalization(momentum=0.9), backbone.width)
        self.hidden = build_layer(layers.Dense(_HIDDEN_UNITS, "gelu"), backbone.width)
        self.dropout = layers.Dropout(_DROPOUT_RATE)
        self.heads = build_layer(
            layers.Dense(sum(class_counts), kernel_initializer=keras.initializers.RandomNormal(stddev=0.005)),
            backbone.width + _HIDDEN_UNITS,
        )
        self.built = True

    @property
    def head_weights(self) -> dict[str, Any]:
        """The variables outside the backbone, by their keys in head.safetensors."""
        layer_by_prefix = {"norm": self.norm, "hidden": self.hidden, "heads": self.heads}
        return {
            f"{prefix}.{weight.name}": weight for prefix, layer in layer_by_prefix.items() for weight in layer.weights
        }

    def call(self, pixels: Tensor, training: bool = False) -> list[Tensor]:
        """Map `pixels` [photos, height, width, 3] to the logits [photos, classes] of each head."""
        features = self.norm(self.backbone(pixels, training=training), training=training)
        features = ops.concatenate([features, self.hidden(self.dropout(features, training=training))], axis=1)
        logits = self.heads(self.dropout(features, training=training))
        return ops.split(logits, np.cumsum(self.class_counts)[:-1].tolist(), axis=1)

    def compute_head_losses(self, pixels: Tensor, labels: Tensor) -> Tensor:
        """Return the label-smoothed cross-entropy [heads] for `pixels` and `labels` [photos, heads], -1 if missing."""
        head_logits = self(pixels, training=True)
        has_label = ops.cast(labels >= 0, "float32")
        # The softmax of the type covers only the types of the true group.
        true_group_mask = ops.take(self.type_mask, ops.maximum(labels[:, _GROUP_HEAD], 0), axis=0)
        head_logits[_TYPE_HEAD] += true_group_mask * has_label[:, _GROUP_HEAD, None]
        losses = []
        for head_index, logits in enumerate(head_logits):
            is_unmasked = ops.cast(logits > MASKED_LOGIT / 2, "float32")
            uniform_targets = is_unmasked / ops.maximum(ops.sum(is_unmasked, axis=1, keepdims=True), 1.0)
            one_hot_targets = ops.one_hot(labels[:, head_index], self.class_counts[head_index])
            targets = (1 - _LABEL_SMOOTHING) * one_hot_targets + _LABEL_SMOOTHING * uniform_targets
            losses.append(-ops.sum(targets * ops.log_softmax(logits), axis=1))
        return ops.mean(ops.stack(losses, axis=1) * has_label, axis=0)

    def predict_classes(self, pixels: Tensor) -> Tensor:
        """Map `pixels` [photos, height, width, 3] to [photos, 2 * heads]: class indices, then their probabilities.

        The logits are averaged over each photo and its horizontal flip. The group and the type are those of the valid
        pair with the highest joint probability.
        """
        head_logits = [
            (logits + flipped_logits) / 2
            for logits, flipped_logits in zip(self(pixels), self(ops.flip(pixels, axis=2)), strict=True)
        ]
        head_probabilities = [ops.softmax(logits) for logits in head_logits]

        # Both are [photos, groups, types].
        type_given_group = ops.softmax(head_logits[_TYPE_HEAD][:, None, :] + self.type_mask)
        joint_probabilities = head_probabilities[_GROUP_HEAD][:, :, None] * type_given_group * (self.type_mask == 0)
        head_probabilities[_TYPE_HEAD] = ops.sum(joint_probabilities, axis=1)
        pair_indices = ops.argmax(ops.reshape(joint_probabilities, (joint_probabilities.shape[0], -1)), axis=1)

        type_count = self.class_counts[_TYPE_HEAD]
        head_classes = [pair_indices // type_count, pair_indices % type_count]
        head_classes += [ops.argmax(probabilities, axis=1) for probabilities in head_probabilities[_TYPE_HEAD + 1 :]]
        confidences = [
            ops.take_along_axis(probabilities, classes[:, None], axis=1)[:, 0]
            for probabilities, classes in zip(head_probabilities, head_classes, strict=True)
        ]
        return ops.stack([*(ops.cast(classes, "float32") for classes in head_classes), *confidences], axis=1)
