"""Synthetic photos of dressed people with ground-truth boxes, for the tests and the benchmark."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw

from hmrec.content.detection.annotations import ANNOTATION_TABLE


class _GarmentDistribution(NamedTuple):
    """The colors of a garment's rectangle, and its (low, high) ranges as fractions of the image's width or height."""

    colors: tuple[str, ...]
    half_width: tuple[float, float]
    top: tuple[float, float]
    bottom: tuple[float, float]


_DISTRIBUTION_BY_LABEL = {
    "top": _GarmentDistribution(("red", "orange"), half_width=(0.2, 0.28), top=(0.17, 0.23), bottom=(0.45, 0.52)),
    "bottom": _GarmentDistribution(("blue", "black"), half_width=(0.13, 0.19), top=(0.5, 0.54), bottom=(0.78, 0.92)),
    "full": _GarmentDistribution(("green",), half_width=(0.18, 0.26), top=(0.17, 0.23), bottom=(0.7, 0.85)),
}
_FULL_BODY_INTERVAL = 3
_CENTER_X_RANGE = 0.3, 0.7  # of the person, as fractions of the image's width
_HEAD_CENTER_Y = 0.11  # as a fraction of the image's height, like the radius
_HEAD_RADIUS = 0.05
# The background is upscaled light noise.
_BACKGROUND_NOISE_SHAPE = 6, 4, 3
_BACKGROUND_VALUE_RANGE = 190, 256


def draw_worn_looks(directory: Path, photo_count: int, image_size: tuple[int, int], seed: int = 0) -> Path:
    """Write `photo_count` photos of `image_size` (width, height) to `directory`, as 0.jpg, 1.jpg and so on.

    Every third photo has a full-body garment, and the others have a top and a bottom.

    Returns:
        The path of the annotation table.
    """
    rng = np.random.default_rng(seed)
    width, height = image_size
    csv_lines = [",".join(ANNOTATION_TABLE.required)]
    directory.mkdir(parents=True, exist_ok=True)
    for photo_index in range(photo_count):
        file_name = f"{photo_index}.jpg"
        noise = rng.integers(*_BACKGROUND_VALUE_RANGE, _BACKGROUND_NOISE_SHAPE, dtype=np.uint8)
        image = Image.fromarray(noise).resize(image_size)
        draw = ImageDraw.Draw(image)
        center_x = rng.uniform(*_CENTER_X_RANGE)
        draw.circle((center_x * width, _HEAD_CENTER_Y * height), _HEAD_RADIUS * height, "tan")
        labels = ("full",) if photo_index % _FULL_BODY_INTERVAL == 0 else ("top", "bottom")
        for label in labels:
            distribution = _DISTRIBUTION_BY_LABEL[label]
            half_width = rng.uniform(*distribution.half_width)
            top = rng.uniform(*distribution.top)
            bottom = rng.uniform(*distribution.bottom)
            relative_box = np.array([center_x - half_width, top, center_x + half_width, bottom])
            box = (relative_box * np.tile(image_size, 2)).astype(int).tolist()
            draw.rectangle(box, distribution.colors[rng.integers(len(distribution.colors))])
            csv_lines.append(",".join([file_name, label, *map(str, box)]))
        image.save(directory / file_name)
    annotations_path = directory / "boxes.csv"
    annotations_path.write_text("\n".join(csv_lines) + "\n")
    return annotations_path
