"""The ground truth and average precision. Recommendations are arrays of article indices, padded with -1."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from hmrec.arrays import Array, compute_segment_ids, mark_group_starts
from hmrec.data.dataset import Dataset
from hmrec.data.id_matching import find_indices
from hmrec.data.schema import K

_ARTICLE_BITS = 32


def _encode_pairs(customers: Array, articles: Array) -> Array:
    """Return int64 keys with `customers` in the high bits and `articles` in the low bits."""
    return customers.astype(np.int64) << _ARTICLE_BITS | articles.astype(np.uint32)


@dataclass(frozen=True)
class GroundTruth:
    """The purchases of one period. Every buyer counts, with or without a history or a prediction."""

    customers: Array  # [buyers], sorted
    relevant_counts: Array  # [buyers]: the number of distinct purchased articles
    unit_counts: Array  # [buyers]: the number of purchases, including repeats
    pairs: Array  # [pairs]: the sorted keys of the distinct (customer, article) pairs

    @classmethod
    def from_transactions(cls, customers: Array, articles: Array) -> Self:
        """Return the ground truth of the transactions with `customers` and `articles`, both [transactions]."""
        transaction_keys = np.sort(_encode_pairs(customers, articles))
        pairs = transaction_keys[mark_group_starts(transaction_keys)]
        buyers, relevant_counts = np.unique(pairs >> _ARTICLE_BITS, return_counts=True)
        _, unit_counts = np.unique(transaction_keys >> _ARTICLE_BITS, return_counts=True)
        return cls(buyers.astype(np.int32), relevant_counts, unit_counts, pairs)

    @property
    def buyer_indices(self) -> Array:
        """The index in `customers` of each pair's customer, [pairs]."""
        return compute_segment_ids(self.relevant_counts)

    @property
    def articles(self) -> Array:
        """The article of each pair, [pairs]."""
        return self.pairs.astype(np.int32)

    def compute_labels(self, customers: Array, articles: Array) -> Array:
        """Return whether each of `customers`, [customers], bought each of its `articles`, [customers, length]."""
        keys = _encode_pairs(customers[:, None], articles)
        return self.pairs[np.searchsorted(self.pairs, keys).clip(max=len(self.pairs) - 1)] == keys

    def find_ranks(self, buyer_slice: slice, recommendations: Array) -> Array:
        """Return the rank of each pair of the buyers in `buyer_slice`, in their `recommendations`, [buyers, length].

        A rank is the index of the article's first occurrence, or -1 if it does not occur.
        """
        relevant_counts = self.relevant_counts[buyer_slice]
        first_pair = self.relevant_counts[: buyer_slice.start or 0].sum()
        relevant_articles = self.pairs[first_pair : first_pair + relevant_counts.sum()].astype(np.int32)
        matches = recommendations[compute_segment_ids(relevant_counts)] == relevant_articles[:, None]
        return np.where(matches.any(axis=1), matches.argmax(axis=1), -1).astype(np.int16)

    def compute_hits(self, recommendations: Array) -> Array:
        """Return which of all buyers' `recommendations`, [buyers, length], were bought. A duplicate is not a hit."""
        order = np.argsort(recommendations, axis=1, kind="stable")
        differs_from_previous = np.diff(np.take_along_axis(recommendations, order, axis=1), prepend=-1) != 0
        is_first_occurrence = np.empty(recommendations.shape, dtype=bool)
        np.put_along_axis(is_first_occurrence, order, differs_from_previous, axis=1)
        return self.compute_labels(self.customers, recommendations) & is_first_occurrence

    def compute_average_precision(self, recommendations: Array) -> Array:
        """Return the AP@12, [buyers], of `recommendations`, [buyers, length]."""
        return compute_average_precision(self.compute_hits(recommendations[:, :K]), self.relevant_counts)


def compute_average_precision(hits: Array, relevant_counts: Array, k: int = K) -> Array:
    """Return the AP@k, [queries], from `hits` in rank order, [queries, length], and `relevant_counts`, [queries].

    >>> compute_average_precision(np.array([[True, False, True]]), np.array([4]))  # (1/1 + 2/3) / 4
    array([0.41666667])
    """
    hits = hits[:, :k]
    precision = np.cumsum(hits, axis=1) / np.arange(1, hits.shape[1] + 1)
    return (precision * hits).sum(axis=1) / np.minimum(relevant_counts, k)


def compute_ideal_average_precision(retrieved_counts: Array, relevant_counts: Array) -> Array:
    """Return the AP@12 of a perfect ranker whose candidates include `retrieved_counts` of `relevant_counts` articles.

    All three arrays are [queries].
    """
    return np.minimum(retrieved_counts, K) / np.minimum(relevant_counts, K)


def build_last_period_ground_truth(dataset: Dataset, horizon: int, customer_ids: pl.Series) -> GroundTruth:
    """Return the ground truth of the last `horizon` days of `dataset`, restricted to `customer_ids`."""
    transactions = dataset.get_transactions(dataset.day_count - horizon, dataset.day_count)
    transactions = transactions[np.isin(transactions.customer, find_indices(customer_ids, dataset.customer_ids))]
    return GroundTruth.from_transactions(transactions.customer, transactions.article)
