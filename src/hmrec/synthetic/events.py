"""Synthetic views, favourites, carts and returns around the purchases of a `TransactionSimulator`."""

from collections import defaultdict

import numpy as np

from hmrec.arrays import Array
from hmrec.data.schema import RETURN_EVENT
from hmrec.synthetic.catalogue import SyntheticCatalogue

PURCHASE_EVENT = "purchase"
EVENT_TYPES = ("view", "favourite", "cart", RETURN_EVENT)
MAX_LEAD_DAYS = 14  # an event precedes its purchase by at most this many days
_VIEW, _FAVOURITE, _CART, _RETURN = range(len(EVENT_TYPES))

# Mean counts for each purchase. They sum to about 25.
_BOUGHT_ARTICLE_COUNTS = {_VIEW: 1.5, _FAVOURITE: 0.08, _CART: 0.5}
_OTHER_ARTICLE_COUNTS = {_VIEW: 22.0, _FAVOURITE: 0.3, _CART: 0.4}
_SAME_DAY_PROBABILITY = 0.7
_MEAN_LEAD_DAYS = 5
_NON_BUYER_PROBABILITY = 0.4  # that an event on another article is by any customer, not by the buyer
_RETURN_BETA_PARAMETERS = (2, 10)  # of each article's return rate
_RETURN_DELAY_DAYS = (2, 15)


class EventSimulator:
    """Schedules the events of each day's purchases. A day is complete `MAX_LEAD_DAYS` days of purchases later."""

    def __init__(self, catalogue: SyntheticCatalogue, customer_count: int, rng: np.random.Generator) -> None:
        self._launch_days = catalogue.launch_day
        self._customer_count = customer_count
        self._rng = rng
        self._return_rates = rng.beta(*_RETURN_BETA_PARAMETERS, len(catalogue.price))
        self._scheduled_rows: defaultdict[int, list[Array]] = defaultdict(list)  # day -> arrays [3, events]

    def add_purchases(self, day: int, buyers: Array, articles: Array) -> None:
        """Schedule the events that lead to or follow the purchases of `articles` by `buyers` on `day`."""
        rng = self._rng
        for type_index in _BOUGHT_ARTICLE_COUNTS:
            rows = self._repeat_rows(len(buyers), _BOUGHT_ARTICLE_COUNTS[type_index])
            self._schedule(day - self._sample_lead_days(len(rows)), buyers[rows], articles[rows], type_index)
            rows = self._repeat_rows(len(buyers), _OTHER_ARTICLE_COUNTS[type_index])
            is_non_buyer = rng.random(len(rows)) < _NON_BUYER_PROBABILITY
            customers = np.where(is_non_buyer, rng.integers(self._customer_count, size=len(rows)), buyers[rows])
            other_articles = rng.choice(articles, len(rows))  # follows the day's demand
            self._schedule(day - self._sample_lead_days(len(rows)), customers, other_articles, type_index)
        rows = np.flatnonzero(rng.random(len(buyers)) < self._return_rates[articles])
        self._schedule(day + rng.integers(*_RETURN_DELAY_DAYS, len(rows)), buyers[rows], articles[rows], _RETURN)

    def pop_day(self, day: int) -> Array:
        """Return the customer, article and type indices of the events of `day`, shape [3, events], and forget them."""
        return np.hstack([np.empty((3, 0), dtype=np.int64), *self._scheduled_rows.pop(day, [])])

    def _repeat_rows(self, row_count: int, mean_count: float) -> Array:
        return np.repeat(np.arange(row_count), self._rng.poisson(mean_count, row_count))

    def _sample_lead_days(self, count: int) -> Array:
        lead_days = np.minimum(self._rng.geometric(1 / _MEAN_LEAD_DAYS, count), MAX_LEAD_DAYS)
        return np.where(self._rng.random(count) < _SAME_DAY_PROBABILITY, 0, lead_days)

    def _schedule(self, days: Array, customers: Array, articles: Array, type_index: int) -> None:
        days = np.maximum(days, self._launch_days[articles]).astype(np.int64)
        rows = np.stack([customers, articles, np.full(len(days), type_index)])
        for day in np.unique(days[days >= 0]).tolist():
            self._scheduled_rows[day].append(rows[:, days == day])
