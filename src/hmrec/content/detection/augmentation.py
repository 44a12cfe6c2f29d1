"""Random augmentation of the detector's training photos and their boxes."""

import numpy as np
from PIL import Image, ImageEnhance

from hmrec.arrays import Array
from hmrec.content.backbone import INPUT_SIZE, INPUT_WIDTH
from hmrec.content.detection.boxes import flip_boxes
from hmrec.content.detection.transform import InputTransform
from hmrec.data.photos import Photo

_ZOOM_RANGE = 0.75, 1.2
# A strong zoom out imitates a distant person in a wide photo.
_ZOOM_OUT_PROBABILITY = 0.1
_ZOOM_OUT_RANGE = 0.4, 0.75
_MAX_STRETCH = 0.1  # relative, along each axis
_MAX_SHIFT = 0.1  # as a fraction of the input size
_MAX_COLOR_JITTER = 0.3  # relative, of each of brightness, contrast and saturation
_FLIP_PROBABILITY = 0.5
# Without samples of only background, the detector would learn that every image has a garment.
_BACKGROUND_PROBABILITY = 0.08
_BACKGROUND_CROP_RANGE = 0.3, 1  # as fractions of the margin's width and height


def augment_photo(photo: Photo, boxes: Array, labels: Array, rng: np.random.Generator) -> tuple[Array, Array, Array]:
    """Randomly zoom, stretch, shift, recolor and flip `photo`, with its `boxes` [boxes, 4] and `labels` [boxes].

    Returns:
        The pixels [height, width, 3], and the boxes and labels that are still visible, in input coordinates.
    """
    if rng.random() < _BACKGROUND_PROBABILITY:
        photo = _crop_background(photo, boxes, rng)
        boxes, labels = boxes[:0], labels[:0]

    zoom_range = _ZOOM_OUT_RANGE if rng.random() < _ZOOM_OUT_PROBABILITY else _ZOOM_RANGE
    zoom = rng.uniform(*zoom_range)
    stretch = rng.uniform(-_MAX_STRETCH, _MAX_STRETCH, 2)
    shift = rng.uniform(-_MAX_SHIFT, _MAX_SHIFT, 2)
    transform = InputTransform.from_photo_size(photo.size, zoom * (1 + stretch), shift)
    image = transform.render_photo(photo)
    boxes = transform.map_boxes_to_input(boxes).clip(0, np.tile(INPUT_SIZE, 2))

    for enhancer_class in (ImageEnhance.Brightness, ImageEnhance.Contrast, ImageEnhance.Color):
        image = enhancer_class(image).enhance(1 + rng.uniform(-_MAX_COLOR_JITTER, _MAX_COLOR_JITTER))
    pixels = np.asarray(image)
    if rng.random() < _FLIP_PROBABILITY:
        pixels = pixels[:, ::-1]
        boxes = flip_boxes(boxes, INPUT_WIDTH)
    is_visible = (boxes[:, 2:] - boxes[:, :2] >= 1).all(axis=1)
    return pixels, boxes[is_visible], labels[is_visible]


def _crop_background(photo: Photo, boxes: Array, rng: np.random.Generator) -> Photo:
    """Return a random crop of `photo` from one of the four margins around `boxes`, resized to the input size.

    An empty margin gives an image of one random color.
    """
    width, height = photo.size
    left, top = boxes[:, :2].min(axis=0)
    right, bottom = boxes[:, 2:].max(axis=0)
    margins = [(0, 0, left, height), (right, 0, width, height), (0, 0, width, top), (0, bottom, width, height)]
    margin_start, margin_end = np.reshape(margins[rng.integers(len(margins))], (2, 2))
    margin_size = margin_end - margin_start
    if margin_size.min() < 1:
        return Photo(Image.new("RGB", INPUT_SIZE, tuple(rng.integers(256, size=3))), INPUT_SIZE)
    crop_size = margin_size * rng.uniform(*_BACKGROUND_CROP_RANGE, 2)
    crop_start = margin_start + (margin_size - crop_size) * rng.random(2)
    return Photo(photo.crop([*crop_start, *(crop_start + crop_size)]).resize(INPUT_SIZE), INPUT_SIZE)
