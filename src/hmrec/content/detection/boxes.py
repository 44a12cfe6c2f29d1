"""Box geometry, anchors, and the encoding of boxes as offsets from anchors.

Boxes have the shape [..., 4]: x0, y0, x1, y1, in pixels.
"""

from functools import cache

import numpy as np

from hmrec.arrays import Array
from hmrec.content.detection import LABELS

STRIDES = (8, 16, 32)  # of the levels of the feature pyramid
_ANCHOR_SCALES = (3.2, 4.5)  # the square root of the area, in strides
_ANCHOR_ASPECT_RATIOS = (0.8, 1.5, 2.7)  # height / width: a garment is seldom wider than it is tall
# [anchors per cell, 2]: width and height, in strides.
ANCHOR_SHAPES = np.array(
    [(scale / ratio**0.5, scale * ratio**0.5) for scale in _ANCHOR_SCALES for ratio in _ANCHOR_ASPECT_RATIOS]
)

# The classification targets of an anchor.
POSITIVE = 1
NEGATIVE = 0
IGNORED = -1
_MIN_POSITIVE_IOU = 0.5
_MIN_IGNORED_IOU = 0.4
_MAX_LOG_SCALE = 4.0  # keeps the boxes of an untrained network finite


def compute_area(boxes: Array) -> Array:
    """Return the areas [...] of `boxes` [..., 4], with 0 for an inverted box."""
    return (boxes[..., 2:] - boxes[..., :2]).clip(min=0).prod(axis=-1)


def compute_iou(boxes: Array, other_boxes: Array) -> Array:
    """Return the intersection over union [...] of `boxes` and `other_boxes`, which are [..., 4] and broadcast."""
    top_left = np.maximum(boxes[..., :2], other_boxes[..., :2])
    bottom_right = np.minimum(boxes[..., 2:], other_boxes[..., 2:])
    intersection = compute_area(np.concatenate([top_left, bottom_right], axis=-1))
    return intersection / (compute_area(boxes) + compute_area(other_boxes) - intersection)


@cache
def generate_anchors(image_size: tuple[int, int]) -> Array:
    """Return the anchors [anchors, 4] for `image_size` (width, height), ordered by level, row, column and shape."""
    width, height = image_size
    level_anchors = []
    for stride in STRIDES:
        cells = np.stack(np.meshgrid(np.arange(width // stride), np.arange(height // stride)), axis=-1)
        centers = stride * (cells[:, :, None] + 0.5)
        level_anchors.append(_convert_to_corners(centers, stride * ANCHOR_SHAPES).reshape(-1, 4))
    return np.concatenate(level_anchors).astype(np.float32)


def encode_boxes(boxes: Array, anchors: Array) -> Array:
    """Return the offsets [..., 4] of `boxes` from `anchors`.

    They are the x and y shift of the center, relative to the anchor's width and height, then the log ratios of the
    widths and of the heights.
    """
    centers, extents = _convert_to_centers(boxes)
    anchor_centers, anchor_extents = _convert_to_centers(anchors)
    return np.concatenate([(centers - anchor_centers) / anchor_extents, np.log(extents / anchor_extents)], axis=-1)


def decode_boxes(offsets: Array, anchors: Array) -> Array:
    """Return the boxes [..., 4] that have `offsets` from `anchors`: the inverse of `encode_boxes`."""
    anchor_centers, anchor_extents = _convert_to_centers(anchors)
    centers = anchor_centers + offsets[..., :2] * anchor_extents
    extents = anchor_extents * np.exp(offsets[..., 2:].clip(max=_MAX_LOG_SCALE))
    return _convert_to_corners(centers, extents)


def match_anchors(boxes: Array, labels: Array, anchors: Array) -> tuple[Array, Array]:
    """Match `anchors` [anchors, 4] by IoU to the ground-truth `boxes` [boxes, 4] with `labels` [boxes].

    Each label is matched separately, because a coat and the dress under it can have the same box.

    Returns:
        The class targets [anchors, labels], each POSITIVE, NEGATIVE or IGNORED, and the offset targets
        [anchors, labels, 4].
    """
    class_targets = np.full((len(anchors), len(LABELS)), NEGATIVE, dtype=np.float32)
    offset_targets = np.zeros((*class_targets.shape, 4), dtype=np.float32)
    for label in np.unique(labels):
        label_boxes = boxes[labels == label]
        ious = compute_iou(anchors[:, None], label_boxes)
        # The best anchor of each box is positive, even if the box has an unusual shape.
        ious[ious.argmax(axis=0), np.arange(len(label_boxes))] = 1
        max_ious = ious.max(axis=1)
        class_targets[:, label] = np.select(
            [max_ious >= _MIN_POSITIVE_IOU, max_ious >= _MIN_IGNORED_IOU], [POSITIVE, IGNORED], NEGATIVE
        )
        offset_targets[:, label] = encode_boxes(label_boxes[ious.argmax(axis=1)], anchors)
    return class_targets, offset_targets


def flip_boxes(boxes: Array, image_width: int) -> Array:
    """Return `boxes` [..., 4] after a horizontal flip of an image of `image_width`."""
    return boxes[..., [2, 1, 0, 3]] * [-1, 1, -1, 1] + [image_width, 0, image_width, 0]


def _convert_to_centers(boxes: Array) -> tuple[Array, Array]:
    """Return the centers [..., 2] and the extents [..., 2] (width, height) of `boxes`."""
    return (boxes[..., :2] + boxes[..., 2:]) / 2, boxes[..., 2:] - boxes[..., :2]


def _convert_to_corners(centers: Array, extents: Array) -> Array:
    return np.concatenate([centers - extents / 2, centers + extents / 2], axis=-1)
