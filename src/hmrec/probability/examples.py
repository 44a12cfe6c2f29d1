"""Samples the training rows of the probability models from one period."""

import numpy as np

from hmrec import kernels
from hmrec.arrays import Array, compute_offsets, concatenate_ranges
from hmrec.candidates.repurchase import Repurchase, Siblings
from hmrec.data.snapshot import Snapshot
from hmrec.data.transactions import deduplicate_baskets
from hmrec.evaluation.metrics import GroundTruth
from hmrec.probability.features import ProbabilityFeatures
from hmrec.probability.trees import Examples
from hmrec.rankers.subsampling import subsample_queries

BUYER_PRIOR_LOGIT = -3.0
_ACTIVITY_PERIODS = 8
_MAX_POSITIVE_COUNT = 12  # for each buyer
_PROPOSAL_COUNT = 6  # for each buyer and source
_RANDOM_NEGATIVE_COUNT = 24  # for each buyer
_POPULARITY_EXPONENT = 0.9


def find_active_customers(snapshot: Snapshot) -> Array:
    """Return the mask [customers] of those with a purchase or an event in `snapshot`."""
    mask = np.zeros(len(snapshot.customers.age), dtype=bool)
    mask[snapshot.log.customer] = True
    mask[snapshot.recent_events(np.iinfo(np.int32).max).customer] = True
    return mask


def sample_customers(snapshot: Snapshot, customers: Array, count: int) -> tuple[Array, Array]:
    """Return about `count` of `customers`, and the number that each represents. Recent buyers are oversampled."""
    if len(customers) <= count:
        return customers, np.ones(len(customers))
    purchases = deduplicate_baskets(snapshot.recent(_ACTIVITY_PERIODS * snapshot.horizon))
    importance = np.sqrt(np.bincount(purchases.customer, minlength=len(snapshot.customers.age))[customers] + 1)
    indices, weights = subsample_queries(importance, len(customers) / count, np.random.default_rng(snapshot.cutoff))
    return customers[indices], weights[indices] / importance[indices]


def sample_customer_examples(features: ProbabilityFeatures, ground_truth: GroundTruth, count: int) -> Examples:
    """Return about `count` customers who were active before the period, labelled by whether they bought in it."""
    snapshot = features.snapshot
    customers, weights = sample_customers(snapshot, np.flatnonzero(find_active_customers(snapshot)), count)
    return Examples(
        features.compute_customer_features(snapshot.histories(customers)),
        np.full(len(customers), BUYER_PRIOR_LOGIT),
        np.isin(customers, ground_truth.customers),
        weights / weights.mean(),
    )


def sample_pair_examples(features: ProbabilityFeatures, ground_truth: GroundTruth, buyer_count: int) -> Examples:
    """Return the purchases of at most `buyer_count` buyers of `ground_truth`, and a sample of what they did not buy.

    Each row's logit includes the correction for that sampling, so the model is calibrated over all articles.
    """
    snapshot = features.snapshot
    rng = np.random.default_rng(snapshot.cutoff)
    buyer_indices = np.sort(rng.permutation(len(ground_truth.customers))[:buyer_count])
    histories = snapshot.histories(ground_truth.customers[buyer_indices])
    article_count = len(snapshot.articles)

    positives, positive_weights = _sample_positives(ground_truth, buyer_indices, rng)
    positives[positives >= article_count] = -1  # first sold in the period
    scorers = Repurchase().fit(snapshot), Siblings().fit(snapshot), *features.neighbour_scorers[:1]
    proposals = np.hstack([scorer(histories).top(_PROPOSAL_COUNT) for scorer in scorers])
    draw_probabilities = features.shares**_POPULARITY_EXPONENT
    draw_probabilities /= draw_probabilities.sum()
    draws = rng.choice(article_count, (len(histories), _RANDOM_NEGATIVE_COUNT), p=draw_probabilities)
    negatives = np.hstack([proposals, draws])
    negatives[ground_truth.compute_labels(histories.customers, negatives)] = -1
    queue = np.hstack([positives, negatives], dtype=np.int32)
    articles = kernels.take_first_distinct(queue, queue.shape[1], article_count)[:, ::-1]

    is_valid = articles >= 0
    articles = articles.clip(min=0)
    is_proposed = (articles[:, :, None] == proposals[:, None]).any(axis=2)
    inclusion_probabilities = np.where(is_proposed, 1, 1 - (1 - draw_probabilities[articles]) ** _RANDOM_NEGATIVE_COUNT)
    values, prior = features.compute_pair_features(histories, features.compute_customer_features(histories), articles)
    labels = ground_truth.compute_labels(histories.customers, articles)
    return Examples(
        values[:, is_valid],
        (prior - np.log(inclusion_probabilities))[is_valid],
        labels[is_valid],
        np.where(labels, positive_weights[:, None], 1)[is_valid],
    )


def _sample_positives(ground_truth: GroundTruth, buyer_indices: Array, rng: np.random.Generator) -> tuple[Array, Array]:
    """Return a sample of each buyer's articles, [buyers, n] padded with -1, and its inverse sampling rate, [buyers]."""
    counts = ground_truth.relevant_counts[buyer_indices]
    pair_indices = concatenate_ranges(compute_offsets(ground_truth.relevant_counts)[buyer_indices], counts)
    heaps = kernels.create_heaps(len(buyer_indices), _MAX_POSITIVE_COUNT)
    random_scores = rng.random(len(pair_indices), dtype=np.float32)
    kernels.push_top_k_ragged(heaps, compute_offsets(counts), ground_truth.articles[pair_indices], random_scores)
    return kernels.get_sorted_articles(heaps), np.maximum(counts / _MAX_POSITIVE_COUNT, 1)
