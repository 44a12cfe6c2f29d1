"""Rescoring of a shortlist: a cheap model scores all candidates, and a costly one only their top."""

import numpy as np

from hmrec.arrays import Array

_SHORTLIST_MARGIN = 1e-3  # the minimum score gap between the shortlist and the other candidates


def merge_shortlist_scores(first_scores: Array, shortlist_indices: Array, shortlist_scores: Array) -> Array:
    """Return `first_scores` [queries, C], with `shortlist_scores` [queries, S] at `shortlist_indices` [queries, S].

    The indices are in descending order of `first_scores`. The other candidates are shifted to just below the shortlist.
    """
    last_first_scores = np.take_along_axis(first_scores, shortlist_indices[:, -1:], axis=1).astype(np.float32)
    scores = first_scores - last_first_scores + np.min(shortlist_scores, axis=1, keepdims=True) - _SHORTLIST_MARGIN
    np.put_along_axis(scores, shortlist_indices, shortlist_scores, axis=1)
    return scores
