"""Compares the probabilities of a fold's top 12 with the purchases of its period."""

from typing import Any

import numpy as np

from hmrec.arrays import Array
from hmrec.data.schema import K
from hmrec.pipeline.fold import compute_sample_mask
from hmrec.pipeline.prediction import Predictor
from hmrec.probability.examples import sample_customers
from hmrec.probability.model import ProbabilityModel

_NON_BUYER_SAMPLE_SIZE = 4096
_BIN_COUNT = 10


def compute_probability_metrics(
    predictor: Predictor, buyer_recommendations: Array, non_buyer_count: int = _NON_BUYER_SAMPLE_SIZE
) -> dict[str, Any]:
    """Return the expected and the actual hits in the top 12 of all customers, in total and in ascending bins.

    Args:
        predictor: Predicts a period that the input has.
        buyer_recommendations: Its lists for the buyers of that period, [buyers, at least 12].
        non_buyer_count: The size of the weighted sample that represents the other customers.
    """
    fold = predictor.fold
    ground_truth = fold.ground_truth
    model = ProbabilityModel.from_fold(fold)
    population = np.flatnonzero(model.population)
    population = population[compute_sample_mask(population, fold.experiment.sample)]
    non_buyers = np.setdiff1d(population, ground_truth.customers, assume_unique=True).astype(np.int32)
    non_buyers, non_buyer_weights = sample_customers(model.snapshot, non_buyers, non_buyer_count)
    is_included = model.population[ground_truth.customers]
    customers = np.append(ground_truth.customers[is_included], non_buyers)
    articles = buyer_recommendations[is_included, :K]
    if len(non_buyers):
        articles = np.vstack([articles, predictor.predict_articles(non_buyers)[:, :K]])
    if not len(customers):
        return {"expected_hits": 0.0, "actual_hits": 0, "bins": []}
    weights = np.append(np.ones(is_included.sum()), non_buyer_weights).repeat(K)
    hits = ground_truth.compute_labels(customers, articles).ravel()
    return summarize_calibration(model.predict(customers, articles).ravel(), hits, weights)


def summarize_calibration(probabilities: Array, hits: Array, weights: Array) -> dict[str, Any]:
    """Return the entry "probability" of metrics.json for `probabilities`, `hits` and `weights`, all [pairs].

    The bins have about equal expected hits, so that each actual rate has a similar relative error.
    """
    expected_hits = weights * probabilities
    values, value_indices = np.unique(probabilities, return_inverse=True)
    mass = np.bincount(value_indices, expected_hits, len(values))
    bin_indices = ((np.cumsum(mass) - mass / 2) / mass.sum() * _BIN_COUNT).astype(int)[value_indices]
    totals = (np.bincount(bin_indices, terms).tolist() for terms in (weights, expected_hits, weights * hits))
    return {
        "expected_hits": float(expected_hits.sum()),
        "actual_hits": round(float(weights @ hits)),
        "bins": [
            {"count": round(count), "predicted": expected / count, "actual": actual / count}
            for count, expected, actual in zip(*totals, strict=True)
            if count
        ],
    }
