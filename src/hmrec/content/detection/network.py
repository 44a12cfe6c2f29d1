"""RetinaNet (Lin et al., 2017): a feature pyramid on the ResNet, a head shared by its levels, and the focal loss."""

from typing import Any

import keras
import numpy as np
from keras import layers, ops

from hmrec.content.detection import LABELS
from hmrec.content.detection.boxes import ANCHOR_SHAPES, IGNORED, POSITIVE, STRIDES
from hmrec.nn.losses import Tensor
from hmrec.nn.resnet import ResNet

_CHANNEL_COUNT = 64
_HIDDEN_LAYER_COUNT = 2
_OUTPUTS_PER_LABEL = 5  # a logit and four offsets
# The initial confidence of every anchor. It is low, or the many negative anchors would dominate the first steps.
_PRIOR_PROBABILITY = 0.01
_FOCAL_ALPHA = 0.25
_FOCAL_GAMMA = 2.0
_BOX_LOSS_WEIGHT = 1.0


class RetinaNet(layers.Layer):
    """A one-stage detection network on the ResNet `backbone`."""

    def __init__(self, backbone: ResNet, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.backbone = backbone
        self.head = _build_head(backbone.widths[-len(STRIDES) :])
        self.built = True

    def call(self, pixels: Tensor, training: bool = False) -> Tensor:
        """Map `pixels` [photos, height, width, 3] to [photos, anchors, labels, 5]: a logit, then four box offsets."""
        return self.head(self.backbone.compute_feature_maps(pixels, training)[-len(STRIDES) :], training=training)

    def compute_training_loss(self, pixels: Tensor, class_targets: Tensor, offset_targets: Tensor) -> Tensor:
        """Run the network on `pixels` in training mode, and return `compute_detection_loss` for the targets."""
        return compute_detection_loss(self(pixels, training=True), class_targets, offset_targets)


def _build_head(channel_counts: list[int]) -> keras.Model:
    """Build the feature pyramid and the shared head for feature maps with `channel_counts`, finest map first."""
    feature_maps = [keras.Input((None, None, channel_count)) for channel_count in channel_counts]
    levels = [
        layers.BatchNormalization(momentum=0.9)(layers.Conv2D(_CHANNEL_COUNT, 1, use_bias=False)(feature_map))
        for feature_map in feature_maps
    ]
    # Global context: local features cannot tell the hem of a skirt from that of a dress.
    levels[-1] += layers.Dense(_CHANNEL_COUNT)(layers.GlobalAveragePooling2D(keepdims=True)(feature_maps[-1]))
    for level_index in reversed(range(len(levels) - 1)):
        levels[level_index] += layers.UpSampling2D()(levels[level_index + 1])

    prior_logit = np.log(_PRIOR_PROBABILITY / (1 - _PRIOR_PROBABILITY))
    output_bias = np.tile([prior_logit, 0, 0, 0, 0], len(ANCHOR_SHAPES) * len(LABELS))
    output_layer = layers.Conv2D(
        len(output_bias),
        3,
        padding="same",
        kernel_initializer=keras.initializers.RandomNormal(stddev=0.01),
        bias_initializer=keras.initializers.Constant(output_bias),
    )
    hidden_layers = [
        layers.Conv2D(_CHANNEL_COUNT, 3, padding="same", activation="relu") for _ in range(_HIDDEN_LAYER_COUNT)
    ]
    shared_head = keras.Sequential(
        [*hidden_layers, output_layer, layers.Reshape((-1, len(LABELS), _OUTPUTS_PER_LABEL))]
    )
    return keras.Model(feature_maps, ops.concatenate([shared_head(level) for level in levels], axis=1))


def compute_detection_loss(outputs: Tensor, class_targets: Tensor, offset_targets: Tensor) -> Tensor:
    """Return the sum of the focal loss and the L1 box loss, divided by the number of positive anchors.

    Args:
        outputs: [..., 5], a logit and four offsets.
        class_targets: [...], each POSITIVE, NEGATIVE or IGNORED.
        offset_targets: [..., 4]. Only those of positive anchors count.
    """
    is_positive = ops.cast(class_targets == POSITIVE, "float32")
    is_included = ops.cast(class_targets != IGNORED, "float32")
    box_losses = ops.sum(ops.abs(outputs[..., 1:] - offset_targets), axis=-1)
    class_losses = compute_focal_loss(outputs[..., 0], is_positive)
    total_loss = ops.sum(is_included * class_losses + _BOX_LOSS_WEIGHT * is_positive * box_losses)
    return total_loss / ops.maximum(ops.sum(is_positive), 1.0)


def compute_focal_loss(logits: Tensor, targets: Tensor) -> Tensor:
    """Return the elementwise cross-entropy of `logits` for binary `targets`, down-weighted for easy examples."""
    error_logits = logits * (1 - 2 * targets)  # the log-odds of the incorrect class
    class_weights = _FOCAL_ALPHA * targets + (1 - _FOCAL_ALPHA) * (1 - targets)
    return class_weights * ops.sigmoid(error_logits) ** _FOCAL_GAMMA * ops.softplus(error_logits)
