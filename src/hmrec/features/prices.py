"""An article's price and markdown, and their difference from what the customer pays.

All prices are logarithms, so the columns do not depend on the currency.
"""

from dataclasses import dataclass

import numpy as np

from hmrec import kernels
from hmrec.arrays import Array, divide_or_nan
from hmrec.data.histories import Histories
from hmrec.data.snapshot import Snapshot
from hmrec.features.base import Columns, Featurizer, create_article_featurizer

_REGULAR_PRICE_DAYS = 365


@dataclass(frozen=True)
class Prices:
    """The candidate's current price and recent price cuts, and the customer's mean price and discount."""

    def fit(self, snapshot: Snapshot) -> Featurizer:
        """Estimate the regular and the current price of each article of `snapshot`, and return the featurizer."""
        regular_prices = _compute_mean_log_prices(snapshot, _REGULAR_PRICE_DAYS)
        prices_by_days = {days: _compute_mean_log_prices(snapshot, days) for days in (30, 7, 3, 1)}
        current_prices = regular_prices
        for days in (30, 7, 3):  # the shortest window with a sale sets the price
            current_prices = np.where(np.isnan(prices_by_days[days]), current_prices, prices_by_days[days])
        valid_prices = regular_prices[~np.isnan(regular_prices)]
        median_price = np.median(valid_prices) if len(valid_prices) else 0
        featurize_articles = create_article_featurizer(
            {
                "price": current_prices - median_price,
                "markdown": regular_prices - current_prices,
                "price_cut_1d": prices_by_days[7] - prices_by_days[1],
                "price_cut_7d": prices_by_days[30] - prices_by_days[7],
            }
        )

        def featurize(histories: Histories, candidates: Array) -> Columns:
            columns = featurize_articles(histories, candidates)
            # A price of 0 becomes NaN, since a gift does not show the article's price.
            paid_prices = np.log(np.where(histories.price > 0, histories.price, np.float32("nan")))
            centered_prices = paid_prices - median_price
            customer_prices = histories.mean(centered_prices)[:, None]
            last_matches, _ = kernels.find_last_matches(
                histories.offsets, histories.article, candidates, len(snapshot.articles)
            )
            last_paid_prices = np.append(centered_prices, np.float32("nan")).take(last_matches)
            return columns | {
                "customer_price": customer_prices,
                "customer_discount": histories.mean(regular_prices[histories.article] - paid_prices)[:, None],
                "price_gap": columns["price"] - customer_prices,
                "price_since_bought": columns["price"] - last_paid_prices,
            }

        return featurize


def _compute_mean_log_prices(snapshot: Snapshot, days: int) -> Array:
    """Return [articles]: the mean logarithm of the positive prices in the last `days` days, or NaN without any."""
    transactions = snapshot.recent(days)
    has_price = transactions.price > 0
    sums = snapshot.per_article(transactions, np.log(np.where(has_price, transactions.price, np.float32(1))))
    return divide_or_nan(sums, snapshot.per_article(transactions, has_price))
