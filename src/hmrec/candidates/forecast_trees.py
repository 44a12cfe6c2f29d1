"""The second model of `Forecast`: boosted trees for the best sellers, trained on many overlapping periods.

A cutoff every few days gives the trees far more launches, peaks and sell-outs to learn from than a ranker's periods do.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from hmrec.arrays import Array, divide_or_nan, find_top_k_positive
from hmrec.candidates.popularity import EPSILON, compute_metric_weights, count_inactive_days
from hmrec.data.snapshot import Snapshot
from hmrec.data.transactions import deduplicate_baskets
from hmrec.runtime.lightgbm import import_lightgbm

_WINDOW_DAYS = 28  # the days before a cutoff that its features read
_MIN_WINDOW_DAYS = 7
_CUTOFF_STRIDE_DAYS = 3  # coprime to 7, so that the cutoffs cover all weekdays
_CUTOFF_COUNT_RANGE = (4, 40)
_MAX_ARTICLE_COUNT = 1000  # per cutoff
_MIN_WEEKLY_SALES = 10  # below it, sampling noise hides any pattern that the regression has missed
_MIN_ROW_COUNT = 500
_DECAY_DAYS = np.array([1, 3, 7, 10, 21])
_DECAY_KERNELS = np.exp(-np.arange(_WINDOW_DAYS)[:, None] / _DECAY_DAYS)  # [days ago, decays]
_LOG_SMOOTHING = 0.5
_MIN_DAY_VOLUME = 0.3  # relative to the mean day; limits the scaling of a day on which the shop was nearly closed
_BOOSTER_PARAMETERS = {
    "objective": "tweedie",
    "num_leaves": 16,
    "learning_rate": 0.1,
    "lambda_l2": 20,
    "feature_fraction": 0.3,
    "min_data_in_leaf": 50,
    "max_bin": 63,
    "num_threads": 1,  # the other sources are fitted at the same time
    "force_col_wise": True,
    "verbose": -1,
}


class _DailySales(NamedTuple):
    """Sums [articles, days ago] over baskets. Column 0 is the last day with a transaction."""

    counts: sparse.csc_array
    metric_weights: sparse.csc_array
    price_counts: sparse.csc_array
    log_prices: sparse.csc_array


def forecast_best_sellers(snapshot: Snapshot, tree_count: int) -> tuple[Array, Array]:
    """Return the best sellers of `snapshot` and their log sales forecast, up to a constant, both [n].

    Both are empty if the transactions are too few to train `tree_count` trees on.
    """
    min_cutoff_count, max_cutoff_count = _CUTOFF_COUNT_RANGE
    horizon = snapshot.horizon
    day_count = min(int(snapshot.log.day[-1]) + 1, horizon + max_cutoff_count * _CUTOFF_STRIDE_DAYS + _WINDOW_DAYS)
    cutoffs = range(horizon, day_count - _MIN_WINDOW_DAYS, _CUTOFF_STRIDE_DAYS)[:max_cutoff_count]  # in days ago
    no_forecast = np.empty(0, dtype=np.int64), np.empty(0)
    if len(cutoffs) < min_cutoff_count:
        return no_forecast
    sales = _sum_by_day(snapshot, day_count)
    groups = list(snapshot.articles.get_attribute_codes("product", "type").values())

    feature_blocks, target_blocks = [], []
    for days_ago in cutoffs:
        articles, features = _compute_features(sales, days_ago, groups)
        demand = sales.metric_weights[:, days_ago - horizon : days_ago].sum(axis=1)[articles]
        if demand.any():
            feature_blocks.append(features)
            # Only the shares are forecast, so each period is scaled to its baseline's total.
            target_blocks.append(demand * np.exp(features[:, 0]).sum() / demand.sum())
    articles, features = _compute_features(sales, 0, groups)
    if sum(map(len, feature_blocks)) < _MIN_ROW_COUNT or not len(articles):
        return no_forecast

    lightgbm = import_lightgbm()
    training_features = np.concatenate(feature_blocks)
    train_set = lightgbm.Dataset(
        training_features, np.concatenate(target_blocks), init_score=training_features[:, 0], params=_BOOSTER_PARAMETERS
    )
    booster = lightgbm.train(_BOOSTER_PARAMETERS, train_set, tree_count)
    return articles, features[:, 0] + booster.predict(features, raw_score=True, num_threads=1)


def _sum_by_day(snapshot: Snapshot, day_count: int) -> _DailySales:
    """Return the sales of the `day_count` days up to the last transaction of `snapshot`."""
    purchases = deduplicate_baskets(snapshot.recent(day_count, ago=count_inactive_days(snapshot)))
    coordinates = purchases.article, (purchases.day[-1] - purchases.day).astype(np.int32)
    has_price = purchases.price > 0
    columns = np.ones(len(purchases)), compute_metric_weights(purchases), has_price
    log_prices = np.log(np.where(has_price, purchases.price, 1))
    shape = len(snapshot.articles), day_count
    return _DailySales(
        *(sparse.csc_array((values.astype(np.float32), coordinates), shape) for values in (*columns, log_prices))
    )


def _compute_features(sales: _DailySales, days_ago: int, groups: list[Array]) -> tuple[Array, Array]:
    """Return the best sellers at the cutoff `days_ago`, [n], and their features from before it, [n, features].

    Feature 0 is the baseline, the log of the current weekly sales. Most others are relative to it. Each of `groups`
    holds a code for every article, such as its product.
    """
    window = _DailySales(*(matrix[:, days_ago : days_ago + _WINDOW_DAYS] for matrix in sales))
    day_volumes = window.counts.sum(axis=0)
    kernels = _DECAY_KERNELS[: len(day_volumes)]
    weekly_volume = max(day_volumes[:7].sum(), 1)

    def compute_weekly_rates(matrix: sparse.csc_array) -> Array:
        """Return the decayed sums of `matrix`, [decays, articles], each scaled to a total of `weekly_volume`."""
        sums = (matrix @ kernels).T
        return sums * weekly_volume / (sums.sum(axis=1, keepdims=True) + EPSILON)

    def compute_log(values: Array) -> Array:
        return np.log(values + _LOG_SMOOTHING)

    rates, weighted_rates = compute_weekly_rates(window.counts), compute_weekly_rates(window.metric_weights)
    articles = find_top_k_positive((rates[1] + rates[3]) / 2 - _MIN_WEEKLY_SALES, _MAX_ARTICLE_COUNT)
    log_rates, log_weighted_rates = compute_log(rates[:, articles]), compute_log(weighted_rates[:, articles])
    baseline = (log_weighted_rates[1] + log_weighted_rates[3]) / 2

    daily = np.zeros((_WINDOW_DAYS, len(articles)))  # each day's sales, scaled to `weekly_volume`
    day_scales = weekly_volume / (np.maximum(day_volumes, _MIN_DAY_VOLUME * day_volumes.mean()) + EPSILON)
    daily[: len(day_volumes)] = (window.counts[articles].toarray() * day_scales).T
    levels = [
        *daily[[0, 1, 2, 3, 6]],
        *daily.reshape(_WINDOW_DAYS // 7, 7, len(articles)).mean(axis=1),
        *(reduce(daily[:days], axis=0) for reduce in (np.median, np.max) for days in (7, _WINDOW_DAYS)),
        *(daily[:days].min(axis=0) for days in (3, 7)),
        np.sqrt(daily[:7]).mean(axis=0) ** 2,
    ]
    log_prices = divide_or_nan(*((matrix @ kernels)[articles].T for matrix in (window.log_prices, window.price_counts)))
    features = [
        baseline,
        baseline - np.log(weekly_volume),
        np.arange(len(articles)),
        *(log_rates - baseline),
        *(log_weighted_rates - log_rates)[[0, 2]],
        *(compute_log(np.array(levels)) - baseline),
        compute_log(daily[0]) - compute_log(daily[1]),
        daily.argmax(axis=0),
        (daily > 0).sum(axis=0),
        _WINDOW_DAYS - (daily[::-1] > 0).argmax(axis=0),  # the days since the first sale in the window
        *(log_prices[:2] - log_prices[[2, 4]]).round(3),
    ]
    for codes in groups:
        short_rate, long_rate = (compute_log(np.bincount(codes, rate)[codes[articles]]) for rate in rates[[1, 4]])
        features += [short_rate - baseline, short_rate - long_rate, long_rate - log_rates[4]]
    return articles, np.stack(features, axis=1, dtype=np.float32)
