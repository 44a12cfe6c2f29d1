"""Fine-tunes a ResNet as a tagger."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from hmrec.arrays import Array
from hmrec.content.backbone import INPUT_SIZE, read_photos
from hmrec.content.fine_tuning import sample_batch_indices, train_network
from hmrec.content.tagger.augmentation import augment_pixels
from hmrec.content.tagger.labels import ATTRIBUTES, LOSS_WEIGHT_BY_ATTRIBUTE, AttributeLabels
from hmrec.content.tagger.model import Tagger
from hmrec.content.weights import resolve_backbone_path
from hmrec.data.article_metadata import ArticleMetadata
from hmrec.data.photos import open_photo, report_skipped_photos
from hmrec.data.schema import ARTICLE_ATTRIBUTES
from hmrec.errors import UserError
from hmrec.runtime.backend import DEVICE, keras
from hmrec.runtime.progress import logger, show_progress
from hmrec.runtime.threads import iter_in_threads

# isort: split
from hmrec.nn.losses import Tensor
from hmrec.nn.training import set_keras_seed

_BATCH_SIZE = 64
_LEARNING_RATE = 0.003
_WEIGHT_DECAY = 0.05
_FROZEN_STAGE_COUNT = 1
_DEFAULT_EPOCHS = 12
_DEFAULT_MAX_SAMPLES = 120_000
# Progressive resizing, in phases of equal length. Small images are cheap, and the last phases match inference.
_IMAGE_SIZE_SCHEDULE = ((64, 96), (96, 144), (96, 144), INPUT_SIZE, INPUT_SIZE)
_PROBE_SIZE = 8, 8  # a JPEG decodes fastest at a small size


@set_keras_seed(0)
def fit_tagger(
    article_metadata: ArticleMetadata,
    backbone_name: str,
    model_directory: Path,
    epochs: float | None = None,
    hold_out: int | None = None,
) -> dict[str, Any]:
    """Train a tagger, save it in `model_directory`, and return its report for model.json.

    Args:
        article_metadata: The articles, with their attributes and photo paths.
        backbone_name: The initial ResNet: a directory or a Hugging Face model.
        model_directory: An existing empty directory.
        epochs: By default 12, limited to 120,000 training samples in total.
        hold_out: If given, product codes divisible by it are excluded from training and used for evaluation.
    """
    labels = AttributeLabels.from_metadata(article_metadata)
    is_held_out = _compute_hold_out_mask(article_metadata, hold_out)
    backbone_path = resolve_backbone_path(backbone_name)
    photo_paths = article_metadata.photos
    is_readable = _compute_readable_mask(photo_paths)
    report_skipped_photos(is_readable, required=True)
    training_articles = np.flatnonzero(is_readable & ~is_held_out)
    held_out_articles = np.flatnonzero(is_readable & is_held_out)
    photo_count = len(training_articles)
    if not photo_count or (hold_out and not len(held_out_articles)):
        raise UserError(
            f"--hold-out {hold_out} leaves {photo_count:,} photos for training and {len(held_out_articles):,} for "
            "evaluation; expected at least 1 of each."
        )

    tagger = Tagger.from_backbone(backbone_path, labels.class_names, labels.group_type_pairs)
    tagger.network.backbone.freeze(_FROZEN_STAGE_COUNT)
    sample_count = epochs * photo_count if epochs else min(_DEFAULT_EPOCHS * photo_count, _DEFAULT_MAX_SAMPLES)
    step_count = max(round(sample_count / _BATCH_SIZE), len(_IMAGE_SIZE_SCHEDULE))
    actual_epochs = step_count * _BATCH_SIZE / photo_count
    logger.info(f"Training on {photo_count:,} photos for {actual_epochs:.1f} epochs, on {DEVICE}")

    def compute_loss(pixels: Tensor, class_indices: Tensor) -> Tensor:
        head_losses = tagger.network.compute_head_losses(pixels, class_indices)
        return keras.ops.dot(head_losses, list(LOSS_WEIGHT_BY_ATTRIBUTE.values()))

    training_paths = [photo_paths[article] for article in training_articles]
    batches = _generate_batches(training_paths, labels.class_indices[training_articles], step_count)
    losses = train_network(tagger.network, compute_loss, batches, step_count, _LEARNING_RATE, _WEIGHT_DECAY)

    report: dict[str, Any] = {"weights": backbone_name, "photos": photo_count, "loss": losses}
    if len(held_out_articles):
        held_out_paths = [photo_paths[article] for article in held_out_articles]
        report["held_out_photos"] = len(held_out_articles)
        report["accuracy"] = _compute_accuracies(tagger, held_out_paths, labels.class_indices[held_out_articles])
    return report | tagger.save(model_directory)


def _compute_hold_out_mask(article_metadata: ArticleMetadata, divisor: int | None) -> Array:
    """Return the mask [articles] of the product codes that are divisible by `divisor`.

    Whole products are held out, because the photos of a product's color variants are near-duplicates.
    """
    if not divisor:
        return np.zeros(len(article_metadata.ids), dtype=bool)
    product_column = article_metadata.column(ARTICLE_ATTRIBUTES["product"].column)
    product_codes = product_column.str.strip_suffix(".0").str.to_integer(strict=False)
    return (product_codes % divisor == 0).fill_null(False).to_numpy()


def _compute_readable_mask(photo_paths: Sequence[Path]) -> Array:
    readable_flags = iter_in_threads(lambda path: open_photo(path, _PROBE_SIZE) is not None, photo_paths)
    return np.array(list(show_progress(readable_flags, "checking photos", len(photo_paths))))


def _generate_batches(
    photo_paths: Sequence[Path], class_indices: Array, step_count: int
) -> Iterator[tuple[Array, Array]]:
    """Yield `step_count` batches of augmented pixels [batch, height, width, 3] and labels [batch, attributes]."""
    rng = np.random.default_rng(0)
    for step, photo_indices in enumerate(sample_batch_indices(len(photo_paths), step_count, _BATCH_SIZE, rng)):
        image_size = _IMAGE_SIZE_SCHEDULE[step * len(_IMAGE_SIZE_SCHEDULE) // step_count]
        batch_pixels, _ = read_photos([photo_paths[index] for index in photo_indices], image_size)
        yield np.stack([augment_pixels(pixels, rng) for pixels in batch_pixels]), class_indices[photo_indices]


def _compute_accuracies(tagger: Tagger, photo_paths: Sequence[Path], true_classes: Array) -> dict[str, float]:
    """Return the accuracy of `tagger` by attribute. `true_classes` [photos, attributes] is -1 for a missing label."""
    predicted_classes = np.array([class_indices for class_indices, _ in tagger.predict_classes(photo_paths)])
    accuracies = (predicted_classes == true_classes).sum(axis=0) / (true_classes >= 0).sum(axis=0).clip(min=1)
    return dict(zip(ATTRIBUTES, accuracies.tolist(), strict=True))
