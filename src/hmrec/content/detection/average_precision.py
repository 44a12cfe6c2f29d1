"""The average precision of detections, as defined by Pascal VOC (Everingham et al., 2010)."""

from collections.abc import Sequence

import numpy as np

from hmrec.content.detection import LABELS
from hmrec.content.detection.annotations import AnnotatedPhoto
from hmrec.content.detection.boxes import compute_iou
from hmrec.content.detection.model import Detection

_MIN_MATCH_IOU = 0.5


def compute_average_precisions(
    photos: Sequence[AnnotatedPhoto], detections_per_photo: Sequence[list[Detection]]
) -> dict[str, float]:
    """Return the average precision of each label that occurs in the ground truth of `photos`.

    `detections_per_photo` has one list for each photo, with at most one detection per label.
    """
    average_precisions = {}
    for label_index, label in enumerate(LABELS):
        true_boxes_per_photo = [photo.boxes[photo.labels == label_index] for photo in photos]
        true_box_count = sum(map(len, true_boxes_per_photo))
        if not true_box_count:
            continue
        confidences, matches = [], []
        for detections, true_boxes in zip(detections_per_photo, true_boxes_per_photo, strict=True):
            for detection in detections:
                if detection.label == label:
                    confidences.append(detection.confidence)
                    matches.append((compute_iou(np.array(detection.box), true_boxes) >= _MIN_MATCH_IOU).any())
        is_true_positive = np.array(matches, dtype=bool)[np.argsort(-np.array(confidences), kind="stable")]
        precisions = is_true_positive.cumsum() / np.arange(1, len(is_true_positive) + 1)
        interpolated_precisions = np.maximum.accumulate(precisions[::-1])[::-1]
        average_precisions[label] = float(interpolated_precisions[is_true_positive].sum() / true_box_count)
    return average_precisions
