"""The detector's box geometry, losses, metric and augmentation, against precomputed values."""

import math

import numpy as np
import pytest
from PIL import Image

from hmrec.content.detection.annotations import AnnotatedPhoto
from hmrec.content.detection.augmentation import augment_photo
from hmrec.content.detection.average_precision import compute_average_precisions
from hmrec.content.detection.boxes import (
    IGNORED,
    NEGATIVE,
    POSITIVE,
    compute_iou,
    decode_boxes,
    encode_boxes,
    match_anchors,
)
from hmrec.content.detection.model import Detection, suppress_overlapping_detections
from hmrec.content.detection.network import compute_detection_loss, compute_focal_loss
from hmrec.data.photos import Photo


def test_box_encoding_decoding_and_iou():
    anchor = np.array([10.0, 20, 30, 60])  # centered at (20, 40)
    box = np.array([5.0, 20, 45, 40])  # centered at (25, 30)
    offsets = np.array([5 / 20, -10 / 40, math.log(40 / 20), math.log(20 / 40)])
    assert encode_boxes(box, anchor) == pytest.approx(offsets)
    assert decode_boxes(offsets, anchor) == pytest.approx(box)
    assert compute_iou(box, np.array([anchor, anchor + 100])) == pytest.approx([400 / 1200, 0])


def test_focal_loss_matches_formula():
    logits = np.float32([math.log(9), math.log(9), 0, -200])  # the logit log(9) is the probability 0.9
    targets = np.float32([1, 0, 1, 1])
    expected = [
        0.25 * 0.1**2 * -math.log(0.9),
        0.75 * 0.9**2 * -math.log(0.1),
        0.25 * 0.5**2 * math.log(2),
        0.25 * 200,
    ]
    assert np.array(compute_focal_loss(logits, targets)) == pytest.approx(expected, rel=1e-4)


def test_detection_loss_skips_ignored_anchors_and_offsets_of_negative_anchors():
    class_targets = np.float32([POSITIVE, POSITIVE, NEGATIVE, IGNORED])
    offset_targets = np.full((4, 4), 0.5, np.float32)
    expected_focal_loss = (0.25 + 0.25 + 0.75) * 0.5**2 * math.log(2)
    expected_box_loss = 2 * 4 * 0.5  # two positive anchors with four offsets each
    loss = compute_detection_loss(np.zeros((4, 5), np.float32), class_targets, offset_targets)
    assert float(loss) == pytest.approx((expected_focal_loss + expected_box_loss) / 2)


def test_match_anchors_uses_iou_thresholds_and_matches_every_box():
    anchors = np.array([[0.0, 0, 10, height] for height in (10, 19, 22, 30)])
    boxes = np.array([[0.0, 0, 10, 10], [0, 0, 10, 90]])
    class_targets, offset_targets = match_anchors(boxes, np.array([0, 2]), anchors)
    assert class_targets.T.tolist() == [
        [POSITIVE, POSITIVE, IGNORED, NEGATIVE],
        [NEGATIVE, NEGATIVE, NEGATIVE, NEGATIVE],
        [NEGATIVE, NEGATIVE, NEGATIVE, POSITIVE],
    ]
    assert offset_targets[3, 2] == pytest.approx([0, 1, 0, math.log(3)])


def test_average_precision_is_interpolated_and_counts_missed_boxes():
    true_box = [0, 0, 10, 10]
    low_iou_box = [0, 0, 10, 21]
    photos = [AnnotatedPhoto(None, np.array([0]), np.array([true_box]))] * 5
    detections_per_photo = [
        [Detection("top", true_box, 0.6)],
        [Detection("top", low_iou_box, 0.8)],
        [Detection("top", true_box, 0.9)],
        [Detection("top", true_box, 0.7)],
        [],
    ]
    assert compute_average_precisions(photos, detections_per_photo) == {"top": pytest.approx((1 + 3 / 4 + 3 / 4) / 5)}


def test_suppression_keeps_most_confident_of_overlapping_detections():
    top = Detection("top", [0, 0, 9, 9], 0.4)
    skirt = Detection("bottom", [0, 7, 9, 20], 0.6)
    skirt_as_dress = Detection("full", [0, 5, 9, 20], 0.5)
    assert suppress_overlapping_detections([top, skirt, skirt_as_dress]) == [top, skirt]


def test_augmentation_transforms_boxes_with_pixels():
    image = Image.new("RGB", (150, 200), "white")
    image.paste("black", (20, 50, 70, 120))
    photo = Photo(image, (300, 400))  # decoded at half its size
    rng = np.random.default_rng(0)
    background_sample_count = 0
    for _ in range(60):
        pixels, boxes, _ = augment_photo(photo, np.array([[40, 100, 140, 240]]), np.zeros(1), rng)
        dark_region = Image.fromarray(pixels[..., 0] < 110).getbbox()
        if len(boxes):
            assert boxes[0] == pytest.approx(dark_region, abs=1.5)
        elif dark_region is None:
            background_sample_count += 1
    assert background_sample_count > 0
