"""Combines an article's photo vector and text vector into one content vector, by principal component analysis."""

from pathlib import Path

import numpy as np

from hmrec.arrays import Array
from hmrec.content.normalization import compute_column_statistics, normalize_rows, standardize_columns
from hmrec.content.vectors import embed_catalog_photos, embed_catalog_texts, get_photo_stamp, get_text_stamp
from hmrec.data.article_metadata import DESCRIPTION
from hmrec.data.snapshot import Snapshot
from hmrec.errors import UserError

_COMPONENTS_PER_MODALITY = 64  # the modalities are photos and texts
_MODALITY_WHITENING = 0.5
# Added to each variance before whitening, so that a component without variance is not amplified.
_RELATIVE_VARIANCE_EPSILON = 1e-4  # times the largest variance
_ABSOLUTE_VARIANCE_EPSILON = 1e-9
_CACHE_FILE = "content.npy"


def get_content_stamp(snapshot: Snapshot, photo_model: str | None, text_model: str | None) -> object:
    """Return a cache key that changes whenever `compute_content_vectors` would, for the same arguments."""
    photo_stamp = get_photo_stamp(snapshot.listed, photo_model) if photo_model else None
    text_stamp = get_text_stamp(snapshot.listed, text_model) if text_model else None
    return photo_stamp, text_stamp


def compute_content_vectors(snapshot: Snapshot, photo_model: str | None, text_model: str | None) -> Array:
    """Return the content vectors [articles, components] of `snapshot`, with components by descending variance.

    `photo_model` and `text_model` each name a pretrained model, or are None to omit that modality. An article
    without content gets a zero vector.
    """

    def build_entry(entry_directory: Path) -> None:
        modalities = []
        if photo_model:
            modalities.append(embed_catalog_photos(snapshot, photo_model))
        if text_model:
            modalities.append(embed_catalog_texts(snapshot, text_model))
        modalities = [vectors for vectors in modalities if not np.isnan(vectors[:, 0]).all()]
        if not modalities:
            raise UserError(f"No article has a readable photo or a {DESCRIPTION}, so there is no content to use.")
        concatenated = np.hstack([_reduce_modality(vectors) for vectors in modalities]) / len(modalities) ** 0.5
        component_count = len(modalities) * _COMPONENTS_PER_MODALITY
        np.save(entry_directory / _CACHE_FILE, _project_onto_principal_components(concatenated, component_count))

    cache_key = compute_content_vectors, get_content_stamp(snapshot, photo_model, text_model)
    entry_directory = snapshot.store.cache.get_or_build("content", cache_key, build_entry)
    return snapshot.listed.gather_from_listing(np.load(entry_directory / _CACHE_FILE), 0)


def _reduce_modality(vectors: Array) -> Array:
    """Reduce pretrained `vectors` [rows, width] to partly whitened principal components, with unit row norm."""
    z_scores = standardize_columns(vectors, compute_column_statistics(vectors))
    return normalize_rows(_project_onto_principal_components(z_scores, _COMPONENTS_PER_MODALITY, _MODALITY_WHITENING))


def _project_onto_principal_components(vectors: Array, component_count: int, whitening: float = 0.0) -> Array:
    """Map `vectors` [rows, width] to [rows, at most `component_count`].

    A `whitening` of 0 keeps the variances of the components, and 1 makes them equal.
    """
    eigenvalues, eigenvectors = np.linalg.eigh(vectors.T @ vectors)  # in ascending order
    variances = eigenvalues[::-1][:component_count]
    components = eigenvectors[:, ::-1][:, :component_count]
    variances = variances.clip(min=0) + _RELATIVE_VARIANCE_EPSILON * variances[0] + _ABSOLUTE_VARIANCE_EPSILON
    return vectors @ (components * variances ** (-whitening / 2))
