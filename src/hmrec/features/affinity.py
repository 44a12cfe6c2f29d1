"""The ratio of a customer's purchases of an article to those expected of a typical customer on the same days.

Ten purchases of a best seller are weaker evidence than two of a rare article, and no purchase is no evidence while the
article was not on sale. The ratio is the posterior mean of a gamma-Poisson model.
"""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from hmrec import kernels
from hmrec.arrays import Array, divide_or_nan
from hmrec.data.histories import Histories
from hmrec.data.snapshot import Snapshot
from hmrec.features.base import Columns, Featurizer

# The upper edges of the time bins, in days before the cutoff. An article's sales share is constant within a bin.
_BIN_EDGES = np.array([1, 2, 4, 7, 11, 16, 23, 32, 45, 63, 90, 130, 180, 260, 365, 730])
_DECAY_DAYS = 120
_PRIOR_PURCHASE_COUNT = 0.05


@dataclass(frozen=True)
class Affinity:
    """The expected purchase count and the log ratio of actual to expected, by article and by product."""

    def fit(self, snapshot: Snapshot) -> Featurizer:
        """Compute each article's sales share per time bin of `snapshot`, and return the featurizer."""
        sales = np.stack([snapshot.sales(end - start, ago=start) for start, end in pairwise([0, *_BIN_EDGES])])
        article_shares = np.nan_to_num(divide_or_nan(sales, sales.sum(axis=1, keepdims=True))).T  # [articles, bins]
        codes_by_level = snapshot.articles.get_attribute_codes("article", "product")
        shares_by_level = {  # each [codes, bins]
            level: np.stack([np.bincount(codes, shares) for shares in article_shares.T], axis=1, dtype=np.float32)
            for level, codes in codes_by_level.items()
        }

        def featurize(histories: Histories, candidates: Array) -> Columns:
            bin_indices = np.searchsorted(_BIN_EDGES[:-1], histories.ago)
            weights = histories.decay(_DECAY_DAYS) * histories.first_of_pair
            activity = histories.matrix(weights, len(_BIN_EDGES), bin_indices).toarray()  # [customers, bins]
            columns = {}
            for level, codes in codes_by_level.items():
                shares = shares_by_level[level]
                candidate_codes = codes.take(candidates)
                last_matches, previous_matches = kernels.find_last_matches(
                    histories.offsets, codes[histories.article], candidate_codes, len(shares)
                )
                actual = kernels.accumulate_matches(previous_matches, weights).take(last_matches)
                expected = kernels.compute_dot_products(activity, shares, candidate_codes)
                ratio = (actual + _PRIOR_PURCHASE_COUNT) / (expected + _PRIOR_PURCHASE_COUNT)
                columns[f"{level}_expected"] = expected
                columns[f"{level}_affinity"] = np.log(ratio)
            last_bin_indices = histories.nth_last(bin_indices, missing=0)
            has_history = histories.lengths[:, None] > 0
            columns["sales_at_last_visit"] = np.where(
                has_history, article_shares[candidates, last_bin_indices[:, None]], np.float32("nan")
            )
            return columns

        return featurize
