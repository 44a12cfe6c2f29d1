"""The garment detector: saving, loading, inference and post-processing."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
from scipy.special import expit

from hmrec.arrays import Array, split_range
from hmrec.content.backbone import INFERENCE_BATCH_SIZE, INPUT_SIZE, INPUT_WIDTH, create_pixel_predictor, load_resnet
from hmrec.content.detection import LABELS, MIN_DETECTION_CONFIDENCE
from hmrec.content.detection.boxes import compute_iou, decode_boxes, flip_boxes, generate_anchors
from hmrec.content.detection.network import RetinaNet
from hmrec.content.detection.transform import InputTransform
from hmrec.content.weights import BACKBONE_FILE, HEAD_FILE, pack_weights, read_weights, unpack_weights, write_weights
from hmrec.data.photos import Photo, read_photo
from hmrec.runtime.threads import map_in_threads, prefetch

_MIN_VOTING_IOU = 0.6
_VOTE_EXPONENT = 4  # favours the most confident boxes in the average
_VOTE_EPSILON = 1e-30  # keeps the sum of the weights positive
_SUPPRESSION_IOU = 0.5
_CONFIDENCE_DECIMALS = 4


@dataclass(frozen=True)
class Detection:
    """A detected garment. The field names are keys in the JSON output of `split predict` and `look find`."""

    label: str
    box: list[int]  # x0, y0, x1, y1, in pixels after EXIF rotation
    confidence: float


class Detector:
    """Detects at most one garment of each label in a photo."""

    def __init__(self, backbone_path: Path) -> None:
        """Create a detector with the ResNet weights at `backbone_path` and an untrained head."""
        self.network = RetinaNet(load_resnet(backbone_path))
        self._predict_from_pixels = create_pixel_predictor(self.network)

    @classmethod
    def load(cls, model_directory: Path) -> Self:
        """Return the detector that `save` wrote to `model_directory`."""
        detector = cls(model_directory / BACKBONE_FILE)
        head_weights = read_weights(model_directory / HEAD_FILE)
        detector.network.head.set_weights(unpack_weights(head_weights, len(head_weights)))
        return detector

    def save(self, model_directory: Path) -> None:
        """Write the weights of the backbone and of the head to `model_directory`."""
        write_weights(model_directory / BACKBONE_FILE, self.network.backbone.get_state_dict())
        write_weights(model_directory / HEAD_FILE, pack_weights(self.network.head.get_weights()))

    def detect_garments(
        self, paths: Sequence[Path], min_confidence: float = MIN_DETECTION_CONFIDENCE
    ) -> Iterator[list[Detection] | None]:
        """Yield the detections of at least `min_confidence` for each of `paths`, or None for an unreadable photo."""

        def read_batch(batch_slice: slice) -> list[Photo | None]:
            return map_in_threads(lambda path: read_photo(path, INPUT_SIZE), paths[batch_slice])

        batch_slices = split_range(len(paths), INFERENCE_BATCH_SIZE // 2)  # the flipped copies fill the other half
        for photos in prefetch(read_batch(batch_slice) for batch_slice in batch_slices):
            images = [InputTransform.from_photo_size(photo.size).render_photo(photo) for photo in photos if photo]
            outputs = iter(self._predict_with_flip(np.array(images, dtype=np.uint8)) if images else ())
            for photo in photos:
                if photo is None:
                    yield None
                else:
                    detections = _decode_detections(next(outputs), photo)
                    yield [detection for detection in detections if detection.confidence >= min_confidence]

    def _predict_with_flip(self, pixels: Array) -> Array:
        """Map `pixels` [photos, height, width, 3] to [photos, 2, anchors, labels, 5]: unflipped, then flipped."""
        outputs = self._predict_from_pixels(np.concatenate([pixels, pixels[:, :, ::-1]]))
        return np.stack(np.split(outputs, 2), axis=1)


def suppress_overlapping_detections(detections: Sequence[Detection]) -> list[Detection]:
    """Return the `detections` that do not overlap a more confident one: non-maximum suppression across labels.

    A skirt is often detected both as "bottom" and as "full".
    """

    def is_suppressed(detection: Detection) -> bool:
        return any(
            other.confidence > detection.confidence
            and compute_iou(np.array(detection.box), np.array(other.box)) > _SUPPRESSION_IOU
            for other in detections
        )

    return [detection for detection in detections if not is_suppressed(detection)]


def _decode_detections(outputs: Array, photo: Photo) -> Iterator[Detection]:
    """Yield at most one detection per label from the `outputs` [2, anchors, labels, 5] for `photo` and its flip.

    This is box voting: the result is a weighted average of the boxes that overlap the most probable one.
    """
    probabilities = expit(outputs[..., 0])
    boxes = decode_boxes(outputs[..., 1:], generate_anchors(INPUT_SIZE)[:, None])
    boxes[1] = flip_boxes(boxes[1], INPUT_WIDTH)
    transform = InputTransform.from_photo_size(photo.size)
    for label_index, label in enumerate(LABELS):
        label_boxes = boxes[:, :, label_index].reshape(-1, 4)
        label_probabilities = probabilities[:, :, label_index].ravel()
        ious = compute_iou(label_boxes, label_boxes[label_probabilities.argmax()])
        votes = np.where(ious >= _MIN_VOTING_IOU, label_probabilities, 0)
        average_box = np.average(label_boxes, axis=0, weights=votes**_VOTE_EXPONENT + _VOTE_EPSILON)
        box = np.rint(transform.map_boxes_to_photo(average_box)).clip(0, np.tile(photo.size, 2)).astype(int)
        if (box[2:] > box[:2]).all():
            confidence = float(votes.reshape(2, -1).max(axis=1).mean())  # the mean over the photo and its flip
            yield Detection(label, box.tolist(), round(confidence, _CONFIDENCE_DECIMALS))
