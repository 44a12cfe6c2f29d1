"""The input features of `Forecast`: statistics of each article's recent sales and prices."""

from pathlib import Path

import numpy as np

from hmrec.arrays import Array, divide_or_nan
from hmrec.candidates.popularity import compute_metric_weights, count_inactive_days
from hmrec.data.snapshot import Snapshot
from hmrec.data.transactions import deduplicate_baskets

_WINDOW_DAYS = np.array([1, 2, 3, 5, 7, 14, 28, 84])
_PRICE_WINDOW_PAIRS = ((0, 4), (2, 5), (4, 7))  # indices into `_WINDOW_DAYS`: a short window and its reference
_MAX_LOG_PRICE_CHANGE = 0.7
_SALES_DECAY_DAYS = (1, 3, 21)  # in addition to the horizon
_WEIGHTED_SALES_DECAY_DAYS = (2, 7)
_DAILY_SALES_DECAY_DAYS = np.array([3, 7, 21])
_LOG_SMOOTHING = 0.05  # added to a count before its logarithm
_MEAN_WEIGHT_PSEUDOCOUNT = 10  # shrinks an article's mean metric weight toward 1
_LOG_SALES_KNOTS = (0, 2)  # of the hinge features of log sales, relative to the mean article
_FEATURES_FILE = "signals.npz"


def get_demand_features(snapshot: Snapshot) -> tuple[Array, Array]:
    """Return the recently sold articles of `snapshot`, [sold], and their features, [sold, features].

    Feature 0 is the log of the sales, decayed over one horizon. The result is cached, so later cutoffs reuse it.
    """

    def save_features(directory: Path) -> None:
        articles, features = _compute_demand_features(snapshot)
        np.savez(directory / _FEATURES_FILE, arr_0=articles, arr_1=features)

    with np.load(snapshot.cached("demand", _compute_demand_features, save_features) / _FEATURES_FILE) as arrays:
        return arrays["arr_0"], arrays["arr_1"]


def _compute_demand_features(snapshot: Snapshot) -> tuple[Array, Array]:
    transactions = deduplicate_baskets(snapshot.recent(_WINDOW_DAYS[-1], ago=count_inactive_days(snapshot)))
    days_ago = transactions.day[-1] - transactions.day + 1  # 1 for the last day with a transaction
    day_count = int(days_ago[0])
    articles = np.flatnonzero(snapshot.per_article(transactions))
    sold_indices = np.cumsum(snapshot.per_article(transactions) > 0)[transactions.article] - 1  # into `articles`
    window_count = len(_WINDOW_DAYS)
    # One bin per article and shortest window that contains the transaction.
    bin_indices = sold_indices * window_count + np.searchsorted(_WINDOW_DAYS, np.arange(day_count + 1))[days_ago]

    def sum_by_window(weights: Array | None) -> Array:
        """Return the sums of `weights`, or else the transaction counts, [windows, sold]."""
        bin_sums = np.bincount(bin_indices, weights, minlength=window_count * len(articles))
        return np.tri(window_count) @ bin_sums.reshape(-1, window_count).T

    def compute_log_decayed_sales(decay_days: int, weights: Array | int = 1) -> Array:
        """Return the log of the time-decayed sums of `weights`, [sold]."""
        decay_by_day = np.exp(-np.arange(day_count + 1) / decay_days)
        return np.log(np.bincount(sold_indices, weights * decay_by_day[days_ago]) + _LOG_SMOOTHING)

    # Square roots of daily sales, and counts of days with a sale, separate steady demand from a one-day spike.
    daily_sales: Array = np.bincount(sold_indices * day_count + days_ago - 1, minlength=len(articles) * day_count)
    daily_sales = daily_sales.reshape(-1, day_count)
    time_decays = np.exp(-np.arange(day_count) / _DAILY_SALES_DECAY_DAYS[:, None])
    steady_demand = np.log(
        np.vstack([time_decays @ np.sqrt(daily_sales).T, (daily_sales > 0) @ time_decays[1]]) + _LOG_SMOOTHING
    )

    has_price = transactions.price > 0
    mean_log_prices = divide_or_nan(
        sum_by_window(np.log(np.where(has_price, transactions.price, 1))), sum_by_window(has_price)
    )
    price_changes = np.nan_to_num(
        [mean_log_prices[window] - mean_log_prices[reference] for window, reference in _PRICE_WINDOW_PAIRS]
    ).clip(-_MAX_LOG_PRICE_CHANGE, _MAX_LOG_PRICE_CHANGE)

    window_sales = sum_by_window(None)
    metric_weights = compute_metric_weights(transactions)
    weight_sums = sum_by_window(metric_weights)[-1]
    log_sales = compute_log_decayed_sales(snapshot.horizon)
    relative_log_sales = log_sales - np.log(np.exp(log_sales).mean())
    days_since_first_sale = np.zeros(len(snapshot.articles), dtype=days_ago.dtype)
    np.maximum.at(days_since_first_sale, transactions.article, days_ago)

    features = [
        log_sales,
        *(compute_log_decayed_sales(decay_days) for decay_days in _SALES_DECAY_DAYS),
        *(compute_log_decayed_sales(decay_days, metric_weights) for decay_days in _WEIGHTED_SALES_DECAY_DAYS),
        *steady_demand,
        *np.log1p(window_sales),
        *price_changes,
        *np.abs(price_changes),
        np.log(days_since_first_sale[articles] / day_count),
        np.log((weight_sums + _MEAN_WEIGHT_PSEUDOCOUNT) / (window_sales[-1] + _MEAN_WEIGHT_PSEUDOCOUNT)),
        *(np.maximum(relative_log_sales - knot, 0) for knot in _LOG_SALES_KNOTS),
    ]
    return articles, np.stack(features, axis=1, dtype=np.float32)
