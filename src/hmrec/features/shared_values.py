"""The customer's purchases that share a value of a multi-valued attribute, such as a tag, with the candidate."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from hmrec.arrays import Array, compute_segment_ids, divide_or_nan
from hmrec.data.histories import Histories
from hmrec.data.snapshot import Snapshot
from hmrec.features.base import Columns, Featurizer

_DECAY_DAYS_BY_NAME = {"share": 360, "recent_share": 14}


@dataclass(frozen=True)
class SharedValues:
    """For each multi-valued attribute: the mean and the maximum, over the candidate's values, of the customer's share.

    An input without such an attribute gets no columns.
    """

    def stamp(self, snapshot: Snapshot) -> object:
        """Return the values of each article of `snapshot`, whose key covers only which articles have equal sets."""
        return [(name, matrix.indptr, matrix.indices) for name, matrix in _encode_values(snapshot).items()]

    def fit(self, snapshot: Snapshot) -> Featurizer:
        """Return the featurizer for the multi-valued attributes of `snapshot`."""
        matrices = _encode_values(snapshot)

        def featurize(histories: Histories, candidates: Array) -> Columns:
            columns = Columns()
            for attribute, matrix in matrices.items():
                for name, decay_days in _DECAY_DAYS_BY_NAME.items():
                    means, maxima = _compute_shares(histories, candidates, matrix, decay_days)
                    columns |= {f"{attribute}_values_mean_{name}": means, f"{attribute}_values_max_{name}": maxima}
            return columns

        return featurize


def _encode_values(snapshot: Snapshot) -> dict[str, sparse.csr_array]:
    """Return the indicator matrix [articles, values] of each multi-valued attribute of `snapshot`."""
    matrices = {}
    for name in snapshot.multi_valued_attributes:
        labels, matrix = snapshot.listed.encode_column(name)
        matrices[name] = matrix[:, np.flatnonzero(labels != "")].astype(np.float32)
    return matrices


def _compute_shares(
    histories: Histories, candidates: Array, matrix: sparse.csr_array, decay_days: int
) -> tuple[Array, Array]:
    """Return the mean and the maximum of each candidate's shares, each [customers, C]; NaN if it has no value."""
    weights = histories.first_of_pair * histories.decay(decay_days)
    shares = histories.matrix(weights / (histories.sum(weights) + 1)[histories.owner], matrix.shape[0]) @ matrix
    shares.sum_duplicates()  # sorts each row, so that the lookup below is a binary search
    candidate_values = matrix[candidates.ravel()]
    value_counts = np.diff(candidate_values.indptr)
    pair_indices = compute_segment_ids(value_counts)
    values = shares[pair_indices // candidates.shape[1], candidate_values.indices] if len(pair_indices) else np.zeros(0)
    means = divide_or_nan(np.bincount(pair_indices, values, minlength=candidates.size), value_counts)
    maxima = np.full(candidates.size, np.nan, dtype=np.float32)
    np.fmax.at(maxima, pair_indices, values)
    return means.reshape(candidates.shape), maxima.reshape(candidates.shape)
