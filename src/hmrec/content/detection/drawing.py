"""Draws detections on photos, and saves images without overwriting a file."""

from collections.abc import Sequence
from pathlib import Path

from PIL import Image, ImageDraw

from hmrec.content.detection import LABELS
from hmrec.content.detection.model import Detection

_COLOR_BY_LABEL = dict(zip(LABELS, ("red", "blue", "green"), strict=True))
_IMAGE_TO_LINE_WIDTH_RATIO = 200
_FONT_TO_LINE_WIDTH_RATIO = 10
_JPEG_QUALITY = 95


def draw_detections(image: Image.Image, detections: Sequence[Detection]) -> Image.Image:
    """Return a copy of `image` with the box, label and confidence of each of `detections`."""
    annotated_image = image.copy()
    line_width = max(max(image.size) // _IMAGE_TO_LINE_WIDTH_RATIO, 1)
    draw = ImageDraw.Draw(annotated_image)
    for detection in detections:
        color = _COLOR_BY_LABEL[detection.label]
        left, top = detection.box[:2]
        draw.rectangle(detection.box, outline=color, width=line_width)
        draw.text(
            (left + 2 * line_width, top + line_width),
            f"{detection.label} {detection.confidence:.2f}",
            "white",
            font_size=_FONT_TO_LINE_WIDTH_RATIO * line_width,
            stroke_width=line_width,
            stroke_fill=color,
        )
    return annotated_image


def save_unique_jpeg(image: Image.Image, directory: Path, stem: str) -> str:
    """Save `image` in `directory` under the first unused name of `stem`.jpg, `stem`.2.jpg, ..., and return its path."""
    directory.mkdir(parents=True, exist_ok=True)
    path = directory / f"{stem}.jpg"
    copy_number = 1
    while path.exists():
        copy_number += 1
        path = directory / f"{stem}.{copy_number}.jpg"
    with path.open("xb") as file:
        image.save(file, "JPEG", quality=_JPEG_QUALITY)
    return str(path)
