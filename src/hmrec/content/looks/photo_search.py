"""Finds the articles that are most similar to each garment in a photo of a dressed person."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from hmrec.arrays import Array
from hmrec.content.backbone import load_resnet
from hmrec.content.detection.crops import crop_boxes, embed_crops
from hmrec.content.detection.example_crops import load_example_crops
from hmrec.content.detection.model import Detection, Detector, suppress_overlapping_detections
from hmrec.content.looks.garments import assign_detector_labels
from hmrec.content.looks.model import LooksModel, Suggestion
from hmrec.content.normalization import compute_column_statistics, normalize_rows, standardize_columns
from hmrec.content.weights import BACKBONE_FILE, HEAD_FILE
from hmrec.data.article_metadata import GROUP, TYPE
from hmrec.io.checksums import compute_checksum
from hmrec.runtime.progress import logger

_CACHE_FILE = "worn.npy"


@dataclass(frozen=True)
class GarmentMatch:
    """A detected garment, its crop, and the most similar articles by descending similarity."""

    detection: Detection
    crop: Image.Image
    articles: list[Suggestion]


def find_similar_articles(
    photo_path: Path, model: LooksModel, detector_directory: Path, article_count: int, min_confidence: float
) -> list[GarmentMatch]:
    """Return one match for each garment that is detected in the photo at `photo_path`.

    Args:
        photo_path: A photo of a dressed person.
        model: Provides the backbone and the articles to search.
        detector_directory: The detector's model directory.
        article_count: The maximum number of articles per garment.
        min_confidence: The threshold for detections.
    """
    (detections,) = Detector.load(detector_directory).detect_garments([photo_path], min_confidence)
    detections = suppress_overlapping_detections(detections or [])
    crops = crop_boxes(photo_path, [detection.box for detection in detections])
    backbone_path = model.model_directory / BACKBONE_FILE
    backbone = load_resnet(backbone_path)
    article_labels = assign_detector_labels(model.article_metadata)

    def get_crop_statistics(label: str) -> Array:
        def build_entry(entry_directory: Path) -> None:
            example_vectors = embed_crops(load_example_crops(detector_directory, label), backbone)
            np.save(entry_directory / _CACHE_FILE, compute_column_statistics(example_vectors))

        checksums = compute_checksum(detector_directory / HEAD_FILE), compute_checksum(backbone_path)
        cache_key = find_similar_articles, label, *checksums
        return np.load(model.snapshot.store.cache.get_or_build("worn_statistics", cache_key, build_entry) / _CACHE_FILE)

    matches = []
    for detection, crop, crop_vector in zip(detections, crops, embed_crops(iter(crops), backbone), strict=True):
        candidates = np.flatnonzero((article_labels == detection.label) & model.index.has_photo)
        if len(candidates):
            similarities = _compute_similarities(
                crop_vector,
                get_crop_statistics(detection.label),
                model.index.photo_vectors[candidates],
                backbone.widths,
            )
            top_indices = np.argsort(-similarities, kind="stable")[:article_count]
            articles = model.create_suggestions(candidates[top_indices], similarities[top_indices])
        else:
            logger.info(f"No article with a photo has a {GROUP} or {TYPE} that matches the label '{detection.label}'.")
            articles = []
        matches.append(GarmentMatch(detection, crop, articles))
    return matches


def _compute_similarities(
    crop_vector: Array, crop_statistics: Array, article_vectors: Array, stage_widths: list[int]
) -> Array:
    """Return the cosine similarities [articles] of `crop_vector` [width] to `article_vectors` [articles, width].

    The crop is standardised with `crop_statistics`, and the articles with their own statistics. With shared
    statistics, every crop is nearest to the same few close-up photos. The columns are weighted so that each of the
    backbone's stages, of `stage_widths`, contributes equally; otherwise the wide last stage would outweigh color.
    """
    column_weights = np.repeat(stage_widths, stage_widths).astype(np.float32) ** -0.5
    (normalized_crop,) = normalize_rows(column_weights * standardize_columns(crop_vector[None], crop_statistics))
    article_statistics = compute_column_statistics(article_vectors)
    return normalize_rows(column_weights * standardize_columns(article_vectors, article_statistics)) @ normalized_crop
