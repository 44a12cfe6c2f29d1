"""Saves and loads the sample of training crops in a detector's model directory.

The photo search standardises a crop's vector with statistics of this sample. Images are stored instead of vectors,
so that the statistics can be computed for any backbone.
"""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from hmrec.content.detection import LABELS
from hmrec.content.detection.annotations import AnnotatedPhoto
from hmrec.content.detection.crops import crop_boxes
from hmrec.errors import UserError

_EXAMPLES_DIRECTORY = "examples"
_MAX_EXAMPLES_PER_LABEL = 128
_JPEG_QUALITY = 95


def save_example_crops(model_directory: Path, photos: Sequence[AnnotatedPhoto]) -> None:
    """Save crops of each label from a fixed random sample of `photos` in `model_directory`."""
    examples_directory = model_directory / _EXAMPLES_DIRECTORY
    examples_directory.mkdir()
    for label_index, label in enumerate(LABELS):
        label_photos = [photo for photo in photos if label_index in photo.labels]
        for photo_index in np.random.default_rng(0).permutation(len(label_photos))[:_MAX_EXAMPLES_PER_LABEL]:
            photo = label_photos[photo_index]
            (crop,) = crop_boxes(photo.path, photo.boxes[photo.labels == label_index][:1])
            crop.save(examples_directory / f"{label}.{photo_index}.jpg", quality=_JPEG_QUALITY)


def load_example_crops(model_directory: Path, label: str) -> Iterator[Image.Image]:
    """Return an iterator over the crops of `label` in `model_directory`. Raise a UserError if there are none."""
    paths = sorted((model_directory / _EXAMPLES_DIRECTORY).glob(f"{label}.*.jpg"))
    if not paths:
        raise UserError(f"The detector in {model_directory} was fitted without a box of the label '{label}'.")
    return map(Image.open, paths)
