"""Fine-tunes a ResNet as a garment detector."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from hmrec.arrays import Array
from hmrec.content.backbone import INPUT_SIZE
from hmrec.content.detection.annotations import AnnotatedPhoto
from hmrec.content.detection.augmentation import augment_photo
from hmrec.content.detection.average_precision import compute_average_precisions
from hmrec.content.detection.boxes import generate_anchors, match_anchors
from hmrec.content.detection.example_crops import save_example_crops
from hmrec.content.detection.model import Detector
from hmrec.content.fine_tuning import sample_batch_indices, train_network
from hmrec.content.weights import resolve_backbone_path
from hmrec.data.photos import read_photo
from hmrec.errors import UserError
from hmrec.nn.training import set_keras_seed
from hmrec.runtime.backend import DEVICE
from hmrec.runtime.progress import logger
from hmrec.runtime.threads import map_in_threads

_BATCH_SIZE = 16
_LEARNING_RATE = 0.002
_WEIGHT_DECAY = 0.05
_FROZEN_STAGE_COUNT = 1
_DEFAULT_EPOCHS = 40
_DEFAULT_MAX_SAMPLES = 40_000


@set_keras_seed(0)
def fit_detector(
    photos: Sequence[AnnotatedPhoto],
    backbone_name: str,
    model_directory: Path,
    epochs: float | None = None,
    hold_out: int | None = None,
) -> dict[str, Any]:
    """Train a detector on `photos`, save it in `model_directory`, and return its report for model.json.

    Args:
        photos: The photos with their ground-truth boxes.
        backbone_name: The initial ResNet: a directory or a Hugging Face model.
        model_directory: An existing empty directory.
        epochs: By default 40, limited to 40,000 training samples in total.
        hold_out: If given, every `hold_out`th photo is excluded from training and used for evaluation.
    """
    if hold_out and len(photos) < hold_out:
        raise UserError(f"--hold-out {hold_out} selects no photo for evaluation; expected at most {len(photos):,}.")
    training_photos = [photo for index, photo in enumerate(photos) if not hold_out or (index + 1) % hold_out != 0]
    photo_count = len(training_photos)

    detector = Detector(resolve_backbone_path(backbone_name))
    network = detector.network
    network.backbone.freeze(_FROZEN_STAGE_COUNT)
    sample_count = epochs * photo_count if epochs else min(_DEFAULT_EPOCHS * photo_count, _DEFAULT_MAX_SAMPLES)
    step_count = max(round(sample_count / _BATCH_SIZE), 1)
    actual_epochs = step_count * _BATCH_SIZE / photo_count
    logger.info(f"Training on {photo_count:,} photos for {actual_epochs:.1f} epochs, on {DEVICE}")
    batches = _generate_batches(training_photos, step_count)
    losses = train_network(network, network.compute_training_loss, batches, step_count, _LEARNING_RATE, _WEIGHT_DECAY)
    detector.save(model_directory)
    save_example_crops(model_directory, training_photos)

    report: dict[str, Any] = {"weights": backbone_name, "photos": photo_count, "loss": losses}
    if hold_out:
        held_out_photos = photos[hold_out - 1 :: hold_out]
        held_out_paths = [photo.path for photo in held_out_photos]
        detections_per_photo = [detections or [] for detections in detector.detect_garments(held_out_paths)]
        report["held_out_photos"] = len(held_out_photos)
        report["average_precision"] = compute_average_precisions(held_out_photos, detections_per_photo)
    return report


def _generate_batches(photos: Sequence[AnnotatedPhoto], step_count: int) -> Iterator[tuple[Array, ...]]:
    """Yield `step_count` augmented batches of `photos`.

    Each has the pixels [batch, height, width, 3], the class targets [batch, anchors, labels] and the offset targets
    [batch, anchors, labels, 4].
    """

    def create_sample(index_and_rng: tuple[int, np.random.Generator]) -> tuple[Array, ...]:
        photo_index, sample_rng = index_and_rng
        annotation = photos[photo_index]
        photo = read_photo(annotation.path, INPUT_SIZE)
        if not photo:
            raise UserError(f"The photo {annotation.path} became unreadable during training.")
        pixels, boxes, labels = augment_photo(photo, annotation.boxes, annotation.labels, sample_rng)
        return pixels, *match_anchors(boxes, labels, generate_anchors(INPUT_SIZE))

    rng = np.random.default_rng(0)
    for photo_indices in sample_batch_indices(len(photos), step_count, _BATCH_SIZE, rng):
        # One generator per sample makes the result independent of thread scheduling.
        samples = map_in_threads(create_sample, zip(photo_indices, rng.spawn(_BATCH_SIZE), strict=True))
        yield tuple(np.stack(arrays) for arrays in zip(*samples, strict=True))
