"""An article's popularity, its trend, its age, and indicators that it is out of stock."""

from dataclasses import dataclass

import numpy as np

from hmrec.arrays import Array, divide_or_nan
from hmrec.data.snapshot import Snapshot, compute_first_sale_days
from hmrec.features.base import Featurizer, create_article_featurizer

WINDOW_DAYS = (1, 3, 7, 30, 90)
_TREND_WINDOW_DAYS = ((1, 7), (3, 7), (7, 30))  # (short, long)
_YEAR_DAYS = 364  # whole weeks, so that the weekdays match
_CENSORED_DAYS = 7  # an article that first sold in the input's first days may have been on sale before them


@dataclass(frozen=True)
class Sales:
    """The candidate's sales shares and trends, and the days since its first and its last sale."""

    def fit(self, snapshot: Snapshot) -> Featurizer:
        """Compute the columns for each article of `snapshot`, and return the featurizer."""
        sales = {days: snapshot.sales(days) for days in WINDOW_DAYS}
        columns = {f"sales_{days}d": _compute_shares(units) for days, units in sales.items()}
        columns["sales_week_before"] = _compute_shares(snapshot.sales(7, ago=7))
        last_year_sales = snapshot.sales(snapshot.horizon, ago=_YEAR_DAYS - snapshot.horizon)
        columns["sales_last_year"] = _compute_shares(last_year_sales)
        for short_days, long_days in _TREND_WINDOW_DAYS:
            columns[f"trend_{short_days}d_{long_days}d"] = _compute_trend(sales[short_days], sales[long_days])

        first_sale_days = snapshot.compute_once(compute_first_sale_days)
        last_sale_days = np.full_like(first_sale_days, -1)
        np.maximum.at(last_sale_days, snapshot.log.article, snapshot.log.day)
        # A censored age equals the length of the input, and so would only encode the cutoff.
        columns["days_on_sale"] = np.where(first_sale_days >= _CENSORED_DAYS, snapshot.cutoff - first_sale_days, np.nan)
        columns["days_unsold"] = np.where(last_sale_days >= 0, snapshot.cutoff - last_sale_days, np.nan)
        daily_sales = sales[30] / 30
        columns["missed_sales"] = daily_sales * (columns["days_unsold"] - 1)

        for level, codes in snapshot.articles.get_attribute_codes("product", "type").items():
            week_sales = np.bincount(codes, sales[7])[codes]
            month_sales = np.bincount(codes, sales[30])[codes]
            columns[f"share_of_{level}"] = divide_or_nan(sales[7], week_sales)
            columns[f"{level}_trend"] = _compute_trend(week_sales, month_sales, sales[7].sum(), sales[30].sum())
        return create_article_featurizer(columns)


def _compute_shares(sales: Array) -> Array:
    """Normalize `sales` [articles] to sum to 1. Unlike counts, shares are comparable across weeks of any volume."""
    return divide_or_nan(sales, sales.sum())


def _compute_trend(
    short_sales: Array, long_sales: Array, short_total: float | None = None, long_total: float | None = None
) -> Array:
    """Return [articles]: the log ratio of `short_sales` to the sales expected from `long_sales`.

    `short_total` and `long_total` are the sales of all articles in each window. They default to the arrays' sums.
    """
    expected = long_sales * ((short_total or short_sales.sum()) / max(long_total or long_sales.sum(), 1))
    return np.log((short_sales + 1) / (expected + 1))
