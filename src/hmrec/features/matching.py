"""Finds the purchases in a history that share a candidate's article, product or other attribute."""

import numpy as np

from hmrec import kernels
from hmrec.arrays import Array
from hmrec.data.histories import Histories


class AttributeMatcher:
    """Matches articles with equal `codes` [articles]. The unknown code, 0, matches nothing, not even itself."""

    def __init__(self, codes: Array) -> None:
        unused_code = int(codes.max()) + 1
        self._candidate_codes = codes
        self._history_codes = np.where(codes > 0, codes, np.int32(unused_code))
        self._code_count = unused_code + 1

    def find_matches(self, histories: Histories, candidates: Array) -> tuple[Array, Array]:
        """Match `candidates` [customers, C] to the purchases of `histories`.

        Returns:
            The index of each candidate's last matching purchase, [customers, C], and the index of each purchase's
            previous match, [purchases]. Both are -1 where there is none.
        """
        history_codes = self._history_codes[histories.article]
        candidate_codes = self._candidate_codes.take(candidates)
        return kernels.find_last_matches(histories.offsets, history_codes, candidate_codes, self._code_count)


def append_nan(values: Array) -> Array:
    """Return `values` [purchases] in float32 with NaN appended, so that the index -1 selects NaN."""
    return np.append(values, np.nan).astype(np.float32)
