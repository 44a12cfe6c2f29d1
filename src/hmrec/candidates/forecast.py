"""The `Forecast` source: each article's share of the next period's sales, by Poisson regression and trees."""

import math
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, NamedTuple

import numpy as np
from pydantic import Field
from scipy.special import softmax

from hmrec.arrays import Array, pad_rows
from hmrec.candidates.forecast_features import get_demand_features
from hmrec.candidates.forecast_trees import forecast_best_sellers
from hmrec.candidates.popularity import compute_metric_weights
from hmrec.candidates.scores import GroupScorer, Scorer, same_for_all
from hmrec.data.snapshot import Snapshot
from hmrec.data.transactions import deduplicate_baskets
from hmrec.settings import Days, Quota, Settings

# The regression uses all of a period's top articles, and a sample of the others.
_TOP_ARTICLE_COUNT = 8000
_SAMPLED_ARTICLE_COUNT = 4000
# The L2 penalty toward the persistence forecast, in which current sales continue. It grows with the purchase count,
# because the purchases of one promotion are not independent evidence.
_BASE_RIDGE = 20.0
_RIDGE_PER_PURCHASE = 0.003
_MAX_NEWTON_STEPS = 8
_MAX_STEP_HALVINGS = 10
_SHARE_EPSILON = 1e-6
_LOG_EPSILON = 1e-300
_TREE_WEIGHT = 0.5  # in the geometric mean with the regression
_SHARES_FILE = "shares.npy"


class _TrainingPeriod(NamedTuple):
    """The regression's data for the sampled articles of one period."""

    features: Array  # [sampled, features], from before the period
    offsets: Array  # [sampled]: the log of the sampling weight
    demand: Array  # [sampled]: the purchases in the period, times the sampling weight


def compute_log_share(shares: Array) -> Array:
    """Return the logarithm of `shares`, smoothed so that it is finite for 0."""
    return np.log(shares + np.float32(_SHARE_EPSILON))


@dataclass(frozen=True)
class Forecast(Settings):
    """Propose the articles with the highest sales forecast, which is based on recent sales and prices.

    Args:
        quota: The relative share of each candidate list.
        periods: The number of latest periods that the regression is fitted on. Each is predicted from the days before.
        trees: The number of boosted trees of a second forecast for the best sellers. The score is the geometric mean
            of both, and the column `correction` is its log ratio to the regression's. 0 means the regression alone.
    """

    quota: Quota = 20
    periods: Days = 8
    trees: Annotated[int, Field(ge=0, le=10_000)] = 60

    def fit(self, snapshot: Snapshot) -> Scorer:
        """Fit the models on `snapshot`, and return a scorer that gives all customers their forecast."""
        shares = self.get_shares(snapshot)
        if not self.trees:
            return same_for_all(shares)
        correction = compute_log_share(shares) - compute_log_share(replace(self, trees=0).get_shares(snapshot))
        return GroupScorer(shares[None], article_columns={"correction": correction})

    def get_shares(self, snapshot: Snapshot) -> Array:
        """Return the forecast sales shares for the period after `snapshot`, [articles]. They are cached."""
        stage, compute = ("forecast_trees", self._add_trees) if self.trees else ("forecast", self._compute_shares)

        def save_shares(directory: Path) -> None:
            np.save(directory / _SHARES_FILE, compute(snapshot.sold_snapshot))

        directory = snapshot.sold_snapshot.cached(stage, replace(self, quota=0), save_shares)
        return pad_rows(np.load(directory / _SHARES_FILE), len(snapshot.articles))

    def _add_trees(self, snapshot: Snapshot) -> Array:
        """Return the regression's shares, with the best sellers' total redistributed with the trees' forecast."""
        shares = replace(self, trees=0).get_shares(snapshot)
        articles, log_sales = forecast_best_sellers(snapshot, self.trees)
        if len(articles):
            logits = _TREE_WEIGHT * log_sales + (1 - _TREE_WEIGHT) * compute_log_share(shares[articles])
            shares[articles] = softmax(logits) * shares[articles].sum()
        return shares

    def _compute_shares(self, snapshot: Snapshot) -> Array:
        training_periods = []
        for days_ago in range(0, self.periods * snapshot.horizon, snapshot.horizon):
            earlier_snapshot = snapshot.earlier(days_ago + snapshot.horizon)
            if earlier_snapshot.cutoff < snapshot.horizon or not len(earlier_snapshot.log):
                break
            articles, features = get_demand_features(earlier_snapshot)
            purchases = deduplicate_baskets(snapshot.recent(snapshot.horizon, days_ago))
            indices, weights = _subsample_articles(features[:, 0])
            demand = snapshot.per_article(purchases, compute_metric_weights(purchases))[articles[indices]]
            training_periods.append(
                _TrainingPeriod(features[indices].astype(np.float64), np.log(weights), weights * demand)
            )
        # `earlier(0)` has the same data, but its cache entries are not saved with the result.
        articles, features = get_demand_features(snapshot.earlier(0))
        shares = np.zeros(len(snapshot.articles), dtype=np.float32)
        shares[articles] = softmax(features @ _fit_coefficients(training_periods, features.shape[1]))
        return shares


def _subsample_articles(sales: Array) -> tuple[Array, Array]:
    """Return the indices of the top articles by `sales` and of a systematic sample of the others, and their weights.

    A weight is the number of articles that the sampled article represents.
    """
    order = np.argsort(-sales, kind="stable")
    stride = max(math.ceil((len(sales) - _TOP_ARTICLE_COUNT) / _SAMPLED_ARTICLE_COUNT), 1)
    indices = np.append(order[:_TOP_ARTICLE_COUNT], order[_TOP_ARTICLE_COUNT::stride])
    return indices, np.where(np.arange(len(indices)) < _TOP_ARTICLE_COUNT, 1, stride)


def _fit_coefficients(periods: list[_TrainingPeriod], feature_count: int) -> Array:
    """Return the coefficients, [features], that maximise the penalised likelihood of the shares in `periods`.

    Uses Newton's method with backtracking. Without data, the result is the persistence forecast.
    """
    prior = np.eye(feature_count)[0]  # feature 0 is the log of the current sales
    ridge = _BASE_RIDGE + _RIDGE_PER_PURCHASE * sum(period.demand.sum() for period in periods)

    def compute_loss(coefficients: Array) -> float:
        negative_log_likelihood = sum(
            -demand @ np.log(softmax(features @ coefficients + offsets) + _LOG_EPSILON)
            for features, offsets, demand in periods
        )
        return float(negative_log_likelihood + ridge / 2 * np.sum((coefficients - prior) ** 2))

    coefficients = prior
    best_loss = compute_loss(prior)
    for _ in range(_MAX_NEWTON_STEPS):
        gradient = ridge * (coefficients - prior)
        hessian = ridge * np.eye(feature_count)
        for features, offsets, demand in periods:
            shares = softmax(features @ coefficients + offsets)
            centred_features = features - shares @ features
            gradient -= demand @ centred_features
            hessian += demand.sum() * (centred_features.T * shares) @ centred_features
        step = np.linalg.solve(hessian, gradient)
        for halving_count in range(_MAX_STEP_HALVINGS):
            trial_coefficients = coefficients - step / 2**halving_count
            trial_loss = compute_loss(trial_coefficients)
            if trial_loss < best_loss:
                coefficients, best_loss = trial_coefficients, trial_loss
                break
        else:
            break  # converged: no step size lowers the loss
    return coefficients
