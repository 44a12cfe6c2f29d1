"""Assigns buyers to segments by history length, recency, age band and each custom customer attribute."""

import numpy as np
import polars as pl

from hmrec.arrays import Array, find_top_k_positive
from hmrec.data.attributes import CUSTOMER_ATTRIBUTES
from hmrec.data.dataset import Dataset
from hmrec.data.schema import AGE_BAND_COUNT

_MAX_ATTRIBUTE_SEGMENTS = 8
_HISTORY_EDGES = (1, 10, 50)
_RECENCY_EDGES = (1, 8, 31, 91)
# By dimension, the labels in order. They are keys in metrics.json.
SEGMENT_LABELS = {
    "history": ("none", "1-9", "10-49", "50+"),
    "recency": ("never", "1-7 days", "8-30 days", "31-90 days", "over 90 days"),
    "age": (
        "unknown",
        "under 20",
        *(f"{10 * decade}s" for decade in range(2, AGE_BAND_COUNT - 1)),
        f"{10 * (AGE_BAND_COUNT - 1)}+",
    ),
}

Segmentation = tuple[Array, tuple[str, ...]]  # each buyer's segment code, [buyers], and the codes' labels


def segment_buyers(dataset: Dataset, cutoff: int, buyers: Array) -> dict[str, Segmentation]:
    """Return the segmentation of `buyers` by dimension, from the transactions of `dataset` before day `cutoff`."""
    histories = dataset.get_histories(buyers, cutoff)
    recency_codes = np.digitize(histories.nth_last(histories.ago, missing=0), _RECENCY_EDGES)
    segmentations = {
        "history": segment_by_history(histories.lengths),
        "recency": (recency_codes, SEGMENT_LABELS["recency"]),
        "age": (dataset.age_bands[buyers], SEGMENT_LABELS["age"]),
    }
    for name, column in dataset.customers.attributes.items():
        if name not in CUSTOMER_ATTRIBUTES:
            segmentations[name] = _segment_by_attribute(column.codes[buyers], column.labels.ids)
    return segmentations


def segment_by_history(history_lengths: Array) -> Segmentation:
    """Return the segmentation of the buyers with `history_lengths`, [buyers]."""
    return np.digitize(history_lengths, _HISTORY_EDGES), SEGMENT_LABELS["history"]


def _segment_by_attribute(codes: Array, labels: pl.Series) -> Segmentation:
    """Return a segment for each of the most frequent `codes`, and one for the rest. Code 1 is `labels[0]`."""
    label_counts = np.bincount(codes, minlength=len(labels) + 1)[1:]
    frequent_indices = find_top_k_positive(label_counts, _MAX_ATTRIBUTE_SEGMENTS)
    segment_by_code = np.full(len(labels) + 2, len(frequent_indices))
    segment_by_code[frequent_indices + 1] = np.arange(len(frequent_indices))
    return segment_by_code[codes], (*labels.gather(frequent_indices), "other or unknown")
