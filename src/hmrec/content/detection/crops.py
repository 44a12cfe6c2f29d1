"""Crops garments from photos, and embeds the crops with the backbone in the same way as article photos."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import batched
from pathlib import Path

import numpy as np
from PIL import Image

from hmrec.arrays import Array
from hmrec.content.backbone import (
    INFERENCE_BATCH_SIZE,
    INPUT_HEIGHT,
    INPUT_SIZE,
    INPUT_WIDTH,
    create_pixel_predictor,
)
from hmrec.data.photos import read_photo, resize_with_padding
from hmrec.errors import UserError
from hmrec.nn.resnet import ResNet

# A crop of a quarter of the photo's height then still has the backbone's input resolution.
_DECODE_SIZE = 4 * INPUT_WIDTH, 4 * INPUT_HEIGHT


def crop_boxes(photo_path: Path, boxes: Iterable[Sequence[float]]) -> list[Image.Image]:
    """Crop each of `boxes` from the photo at `photo_path`, resized and padded to the backbone's input size."""
    photo = read_photo(photo_path, _DECODE_SIZE)
    if not photo:
        raise UserError(f"The photo {photo_path} is missing or corrupt.")
    return [resize_with_padding(photo.crop(box), INPUT_SIZE) for box in boxes]


def embed_crops(crops: Iterator[Image.Image], backbone: ResNet) -> Array:
    """Embed `crops` with `backbone`, one batch at a time, and return float16 vectors [crops, width]."""
    embed_pixels = create_pixel_predictor(backbone)
    batches = batched(crops, INFERENCE_BATCH_SIZE)
    return np.array([vector for batch in batches for vector in embed_pixels(np.array(batch))], dtype=np.float16)
