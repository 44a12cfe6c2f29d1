"""Samples positive pairs from baskets, and weights the in-batch negatives of the triplet loss."""

import numpy as np

from hmrec.arrays import Array, mark_group_starts
from hmrec.content.looks.garments import Garments
from hmrec.data.transactions import Transactions, deduplicate_baskets

_MAX_TRANSACTIONS = 2_000_000  # the most recent ones
# A fixed number of samples makes a basket's weight linear in its size, where all pairs would make it quadratic.
_PAIRS_PER_TRANSACTION = 4
# The training progress at which the curriculum moves to the next, harder class of negatives.
_CURRICULUM_BOUNDARIES = np.array([0.05, 0.2, 0.8])
_OFF_CURRICULUM_WEIGHT = 0.05
_WEIGHT_SUM_EPSILON = 1e-9


def sample_basket_pairs(
    transactions: Transactions, garments: Garments, has_photo: Array, rng: np.random.Generator
) -> Array:
    """Sample article pairs [pairs, 2] from the baskets (one customer on one day) in `transactions`.

    Both articles have a photo by the mask `has_photo` [articles]. By `garments`, they are not substitutes, and their
    wearers do not conflict.
    """
    transactions = deduplicate_baskets(transactions[-_MAX_TRANSACTIONS:])
    # An article index beyond `has_photo` is clipped to the appended False.
    transactions = transactions[np.append(has_photo, False).take(transactions.article, mode="clip")]
    is_basket_start = mark_group_starts(transactions.day, transactions.customer)
    basket_indices = np.cumsum(is_basket_start) - 1
    basket_starts = np.flatnonzero(is_basket_start)[basket_indices]  # [transactions], like the sizes
    basket_sizes = np.bincount(basket_indices)[basket_indices]
    sample_shape = _PAIRS_PER_TRANSACTION, len(transactions)
    other_articles = transactions.article[basket_starts + rng.integers(basket_sizes, size=sample_shape)]
    pairs = np.stack(np.broadcast_arrays(transactions.article, other_articles), axis=-1).reshape(-1, 2)
    return pairs[~garments.are_substitutes(*pairs.T) & ~garments.have_conflicting_wearers(*pairs.T)]


def compute_negative_weights(anchors: Array, positives: Array, garments: Garments, progress: float) -> Array:
    """Return the weight [anchors, positives] of each positive as a negative of each anchor. Rows sum to 1.

    In-batch negatives have the same popularity distribution as positives, so the head cannot learn popularity.

    Args:
        anchors: Article indices [batch].
        positives: Article indices [batch].
        garments: The classification of the articles.
        progress: The completed fraction of the training, which selects the curriculum phase.
    """
    anchor_column = anchors[:, None]
    positive_column = positives[:, None]
    negative_row = positives[None, :]
    has_wearer_conflict = garments.have_conflicting_wearers(anchor_column, negative_row)
    curriculum_masks = (  # from easy to hard
        has_wearer_conflict,
        ~has_wearer_conflict,
        garments.category[positive_column] == garments.category[negative_row],
        garments.product_type[positive_column] == garments.product_type[negative_row],
    )
    phase = np.searchsorted(_CURRICULUM_BOUNDARIES, progress)
    weights = np.where(curriculum_masks[phase], np.float32(1), np.float32(_OFF_CURRICULUM_WEIGHT))
    # False negatives: the pair's own positive, its anchor, and the positive of any pair with the same anchor.
    is_false_negative = (positive_column == negative_row) | (anchor_column == negative_row) | (anchor_column == anchors)
    weights[is_false_negative] = 0
    return weights / (weights.sum(axis=1, keepdims=True) + _WEIGHT_SUM_EPSILON)
