"""Extracts positive training pairs from worn looks: photos of dressed people."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image

from hmrec.arrays import Array
from hmrec.content.backbone import load_resnet
from hmrec.content.detection import MIN_GARMENT_CONFIDENCE
from hmrec.content.detection.crops import crop_boxes, embed_crops
from hmrec.content.detection.model import Detector, suppress_overlapping_detections
from hmrec.data.photos import list_photos, report_skipped_photos
from hmrec.errors import UserError
from hmrec.runtime.progress import logger, show_progress

_PAIR_LABELS = ("top", "bottom")


def embed_worn_pairs(photo_directory: Path, detector: Detector, backbone_path: Path) -> Array:
    """Embed the top and the bottom of each photo under `photo_directory` in which `detector` finds both.

    Returns:
        The vectors [pairs, 2, width] from the ResNet at `backbone_path`.
    """
    paths = list_photos(photo_directory)
    is_readable = []

    def generate_crops() -> Iterator[Image.Image]:
        detections_per_photo = detector.detect_garments(paths, MIN_GARMENT_CONFIDENCE)
        for path, detections in zip(paths, show_progress(detections_per_photo, "worn looks", len(paths)), strict=True):
            is_readable.append(detections is not None)
            garments = suppress_overlapping_detections(detections or [])
            boxes = [garment.box for garment in garments if garment.label in _PAIR_LABELS]
            if len(boxes) == len(_PAIR_LABELS):
                yield from crop_boxes(path, boxes)

    vectors = embed_crops(generate_crops(), load_resnet(backbone_path))
    report_skipped_photos(np.array(is_readable))
    if not len(vectors):
        raise UserError(f"No photo in {photo_directory} shows both a top and a bottom.")
    logger.info(f"{len(vectors) // 2:,} of the {len(paths):,} worn looks show a top and a bottom.")
    return vectors.reshape(-1, 2, vectors.shape[1])
