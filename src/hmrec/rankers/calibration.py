"""The setting `follow_surges`: score offsets that move each best seller's implied demand toward its forecast.

A ranker's bets on single best sellers are noisy, and it cannot extrapolate to a surge. The sum of its softmax over
customers is the demand that it implies for an article. This requires the candidate source `Forecast`.
"""

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax, softmax

from hmrec.arrays import Array
from hmrec.candidates.forecast import Forecast
from hmrec.features.table import LabelledTable
from hmrec.settings import get_component_name

FORECAST_SOURCE = get_component_name(Forecast())
FORECAST_COLUMN = f"{FORECAST_SOURCE}_score"
_STEP = 0.5  # the fraction of the log ratio of forecast to implied demand that is corrected
_HALF_STEP_BUYER_COUNT = 50  # a forecast of few buyers is mostly sampling noise, so its step is shrunk
_MIN_COVERAGE = 0.5  # an article in a smaller fraction of the queries has an incomplete implied demand
_MAX_LOG_RATIO = 4.0
_LOG_SCALE_BOUNDS = (-3.0, 3.0)
_EPSILON = 1e-12


def fit_logit_scale(table: LabelledTable, scores: Array) -> float:
    """Return the multiplier of `scores` [queries, C] that minimizes the softmax loss on `table`.

    Only a ranker with that loss has scores that are logits already.
    """
    targets = table.targets
    inverse_std = 1 / (float(scores.std(axis=1).mean()) + _EPSILON)

    def compute_loss(log_scale: float) -> float:
        return -(targets * log_softmax(scores * inverse_std * np.exp(log_scale), axis=1)).sum()

    return float(inverse_std * np.exp(minimize_scalar(compute_loss, bounds=_LOG_SCALE_BOUNDS).x))


def compute_demand_offsets(
    candidates: Array, logits: Array, forecasts: Array, query_weights: Array
) -> tuple[Array, Array]:
    """Return the articles that most queries contain, and the offsets to add to their logits, both [n].

    Args:
        candidates: The article indices [queries, C] of a sample of the period's likely buyers.
        logits: Their logits [queries, C].
        forecasts: Their forecast sales shares [queries, C].
        query_weights: The expected number of buyers that each query represents, [queries].
    """

    def average_by_article(values: Array) -> Array:
        return np.bincount(candidates.ravel(), (query_weights[:, None] * values).ravel()) / query_weights.sum()

    coverage = average_by_article(np.ones(candidates.shape))
    articles = np.flatnonzero((coverage >= _MIN_COVERAGE) & (average_by_article(forecasts) > 0))
    forecast_demand = average_by_article(forecasts)[articles] / coverage[articles]
    implied_demand = average_by_article(softmax(logits, axis=1))[articles] + _EPSILON
    log_ratios = np.log(forecast_demand / forecast_demand.sum()) - np.log(implied_demand / implied_demand.sum())
    buyer_counts = np.maximum(forecast_demand, implied_demand) * query_weights.sum()
    steps = _STEP * buyer_counts / (buyer_counts + _HALF_STEP_BUYER_COUNT)
    return articles, steps * log_ratios.clip(-_MAX_LOG_RATIO, _MAX_LOG_RATIO)
