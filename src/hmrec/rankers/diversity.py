"""Reranking for diversity, based on maximal marginal relevance (Carbonell and Goldstein, 1998)."""

import numpy as np

from hmrec.arrays import Array
from hmrec.data.schema import K

_STD_EPSILON = 1e-12
_INELIGIBLE_UTILITY = -1e30  # below every eligible article, but above the -inf of those already selected


def rerank_for_diversity(scores: Array, categories: Array, strength: float, is_eligible: Array | bool = True) -> Array:
    """Select the top K greedily, and return the indices [queries, n] in their new order.

    Args:
        scores: [queries, n], in descending order.
        categories: [queries, n], the category of each article, such as its product type.
        strength: The penalty for each selected article of the same category, in standard deviations of the query's
            scores.
        is_eligible: [queries, n]. An article marked False is selected only when no other remains.
    """
    query_indices = np.arange(len(scores))
    utilities = scores / (scores.std(axis=1, keepdims=True) + _STD_EPSILON)
    utilities = np.where(is_eligible, utilities, _INELIGIBLE_UTILITY)
    new_ranks = np.full(scores.shape, K)
    for rank in range(K):
        best_indices = utilities.argmax(axis=1)
        is_same_category = categories == categories[query_indices, best_indices, None]
        utilities = utilities - np.where(is_same_category, np.float64(strength), 0)
        new_ranks[query_indices, best_indices] = rank
        utilities[query_indices, best_indices] = -np.inf
    return np.argsort(new_ranks, axis=1, kind="stable")
