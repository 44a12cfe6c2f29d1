"""Standardises and normalises pretrained vectors. A row of NaN stands for an article without a photo or text."""

import numpy as np

from hmrec.arrays import Array

_STANDARD_DEVIATION_EPSILON = 1e-3
_NORM_EPSILON = 1e-9


def compute_column_statistics(vectors: Array) -> Array:
    """Return the column means and standard deviations [2, width] of `vectors` [rows, width], ignoring rows of NaN."""
    valid_vectors = vectors[~np.isnan(vectors[:, 0])].astype(np.float32)
    return np.stack([valid_vectors.mean(axis=0), valid_vectors.std(axis=0) + _STANDARD_DEVIATION_EPSILON])


def standardize_columns(vectors: Array, statistics: Array) -> Array:
    """Return the float32 z-scores of `vectors` [rows, width] under `statistics` [2, width]. Rows of NaN become 0."""
    means, standard_deviations = statistics
    z_scores = vectors - means
    z_scores /= standard_deviations
    z_scores[np.isnan(vectors[:, 0])] = 0
    return z_scores


def normalize_rows(vectors: Array) -> Array:
    """Scale each row of `vectors` [rows, width] to an L2 norm of 1. Rows of zeros stay zero."""
    return vectors / (np.linalg.norm(vectors, axis=1, keepdims=True) + _NORM_EPSILON)
