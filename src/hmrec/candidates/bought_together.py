"""The `BoughtTogether` source: item-to-item cosine similarity (Sarwar et al., 2001; Linden et al., 2003)."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from scipy import sparse

from hmrec.arrays import mark_group_starts
from hmrec.candidates.neighbours import MAX_HISTORY, NeighbourScorer, create_decay_weighting, get_neighbour_matrix
from hmrec.candidates.popularity import compute_availability
from hmrec.candidates.scores import Scorer
from hmrec.candidates.sparse_top_k import keep_row_top_k, multiply_top_k
from hmrec.data.snapshot import Snapshot
from hmrec.data.transactions import deduplicate_baskets
from hmrec.settings import Count, DecayDays, Quota, Settings, SmallCount

# An article is paired with at most this many articles of its group, the most recent by time-decayed count.
# Without a limit, the run time would be quadratic in the group size.
_MAX_PAIRED_ARTICLES = 64
_PAIRING_DECAY_DAYS = 90
_SHRINKAGE = 5.0  # added to each article's count, so that one co-occurrence of two rare articles has a low similarity
_GROUP_SIZE_EXPONENT = -0.25  # a pair in a large group is weaker evidence


@dataclass(frozen=True)
class BoughtTogether(Settings):
    """Propose articles that co-occur with the customer's purchases.

    Args:
        quota: The relative share of each candidate list.
        within: The group in which two articles co-occur: a basket, or all purchases of a customer.
        neighbours: The number of neighbours to store for each article.
        decay_days: The time constant of a history purchase's weight.
        max_rows: The number of latest transactions to count.
    """

    quota: Quota = 10
    within: Literal["basket", "customer"] = "basket"
    neighbours: SmallCount = 50
    decay_days: DecayDays = 60.0
    max_rows: Count = 2_000_000

    @property
    def name(self) -> str:
        """The component name, which depends on `within`."""
        return "bought_together" if self.within == "basket" else "same_buyers"

    def fit(self, snapshot: Snapshot) -> Scorer:
        """Compute the article similarities on `snapshot`, and return a scorer that sums them over a history."""
        articles = np.arange(len(snapshot.articles))
        matrix = get_neighbour_matrix(snapshot, replace(self, quota=0), self._compute_similarities, len(articles))
        return NeighbourScorer(matrix, articles, create_decay_weighting(self.decay_days), MAX_HISTORY)

    def _compute_similarities(self, snapshot: Snapshot) -> sparse.csr_array:
        """Return the similarities, [articles, articles], with at most `neighbours` entries per row."""
        transactions = deduplicate_baskets(snapshot.log[-self.max_rows :])
        if self.within == "basket":
            group_ids = np.cumsum(mark_group_starts(transactions.day, transactions.customer)) - 1
        else:
            group_ids = np.unique(transactions.customer, return_inverse=True)[1]
        coordinates = group_ids.astype(np.int32), transactions.article
        shape = group_ids.max() + 1, len(snapshot.articles)
        incidence = sparse.csr_array((np.ones(len(transactions), np.float32), coordinates), shape=shape).sign()
        incidence = sparse.diags_array(incidence.sum(axis=1) ** _GROUP_SIZE_EXPONENT) @ incidence
        inverse_norms = (incidence.power(2).sum(axis=0) + _SHRINKAGE) ** -0.5
        left = (incidence @ sparse.diags_array(inverse_norms)).T.tocsr()
        right = incidence @ sparse.diags_array(inverse_norms * snapshot.compute_once(compute_availability))
        time_decay = np.exp((transactions.day - snapshot.log.day[-1]) / _PAIRING_DECAY_DAYS, dtype=np.float32)
        most_recent = keep_row_top_k(sparse.csr_array((time_decay, coordinates), shape=shape), _MAX_PAIRED_ARTICLES)
        right = right.multiply(most_recent.sign()).tocsr()
        return multiply_top_k(left, right, self.neighbours, include_diagonal=False)
