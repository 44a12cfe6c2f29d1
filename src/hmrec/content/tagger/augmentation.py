"""Random augmentation of the tagger's training photos."""

import numpy as np
from PIL import Image

from hmrec.arrays import Array

# As fractions of the photo's width and height.
_MAX_ZOOM_IN = 0.15
_MAX_ZOOM_OUT = _MAX_ZOOM_IN / 2
_MAX_SHIFT = 0.06
_ERASED_FRACTION = 0.35

_ERASE_PROBABILITY = 0.3
_HEIGHT_TO_PADDING_RATIO = 5  # the padding must cover the largest zoom out plus the largest shift


def augment_pixels(pixels: Array, rng: np.random.Generator) -> Array:
    """Randomly zoom, shift, partly erase and flip `pixels` [height, width, 3], and return the same shape.

    There is no color jitter, because the color is one of the predicted attributes.
    """
    height, width = pixels.shape[:2]
    image_size = np.array([width, height])
    padding = height // _HEIGHT_TO_PADDING_RATIO
    padded_image = Image.fromarray(np.pad(pixels, [(padding, padding), (padding, padding), (0, 0)], mode="edge"))

    crop_scale = 1 + rng.uniform(-_MAX_ZOOM_IN, _MAX_ZOOM_OUT)
    crop_start = padding + np.rint(image_size * ((1 - crop_scale) / 2 + rng.uniform(-_MAX_SHIFT, _MAX_SHIFT, 2)))
    crop_box = (*crop_start, *(crop_start + image_size * crop_scale))
    augmented = np.array(padded_image.resize((width, height), Image.Resampling.BICUBIC, crop_box))

    if rng.random() < _ERASE_PROBABILITY:
        left, top = rng.integers(image_size)
        erased_width, erased_height = (image_size * _ERASED_FRACTION).astype(int)
        background_color = pixels[0, 0]
        augmented[top : top + erased_height, left : left + erased_width] = background_color
    column_step = rng.choice([1, -1])  # -1 flips horizontally
    return augmented[:, ::column_step]
