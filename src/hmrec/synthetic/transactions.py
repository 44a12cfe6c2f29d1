"""The day-by-day simulation that produces synthetic transactions."""

from collections import deque

import numpy as np

from hmrec.arrays import Array, compute_segment_ids, concatenate_ranges
from hmrec.synthetic.catalogue import DEPARTMENT_COUNT, PRODUCT_TYPES, SyntheticCatalogue
from hmrec.synthetic.customers import PREFERRED_DEPARTMENT_COUNT, SyntheticCustomers

# Visits.
_DAILY_VISITS_PER_CUSTOMER = 0.00985
_WEEKDAY_FACTORS = (1.05, 1.0, 1.1, 0.9, 0.95, 0.95, 1.05)
_OVERSAMPLING_FACTOR = 3  # allows for sampled customers who have not joined yet or have churned
_RETURN_PROBABILITY = 0.1  # that a visit is by a visitor of the last `_RETURN_WINDOW_DAYS` days
_RETURN_WINDOW_DAYS = 10
_MIN_VISITS_PER_SCHEDULED_VISIT = 3
_MEAN_BASKET_SIZE = 3.28

# The demand for an article.
_TREND_PERSISTENCE = 0.95  # the trend is an AR(1) process in log demand
_TREND_NOISE_STD = 0.16
_RAMP_UP_DAYS = 6
_RESIDUAL_DEMAND = 0.025  # does not decay with the article's age
_DISCOUNTS = {2.5: 0.5, 1.5: 0.25}  # the article's age in lifetimes -> the discount after it
_DAYS_PER_YEAR = 365
_PRICE_SCALE = 590  # the competition's prices are amounts of currency divided by this

# The choice of an article.
_AGE_GROUP_CENTRES = np.array([22, 33, 52])
_AGE_AFFINITY_STD = 17  # years
_DISCOUNT_SENSITIVITY = 4  # of price-sensitive customers
_PREFERRED_DEPARTMENT_PROBABILITY = 0.6
_COMPLEMENT_PROBABILITY = 0.2
_GARMENT_TYPE_COUNT = 8  # the first product types; the first half of them complements the second half
_HISTORY_LENGTH = 6  # the number of earlier purchases stored for each customer
_REPURCHASE_PROBABILITY = 0.022
_VARIANT_PROBABILITY = 0.1
_VARIANT_FROM_BASKET_PROBABILITY = 0.5  # as opposed to a variant of an earlier purchase
_EXTRA_UNIT_PROBABILITY = 0.1
_ANY_DEPARTMENT = -1


class TransactionSimulator:
    """Simulates the purchases of `customers` from `catalogue`. It is stateful, so days must be simulated in order."""

    def __init__(self, catalogue: SyntheticCatalogue, customers: SyntheticCustomers, rng: np.random.Generator) -> None:
        self._catalogue = catalogue
        self._customers = customers
        self._rng = rng
        self._cumulative_visit_rates = np.cumsum(customers.visit_rate)
        self._department_offsets = np.searchsorted(catalogue.department, np.arange(DEPARTMENT_COUNT + 1))
        age_differences = catalogue.target_age - _AGE_GROUP_CENTRES[:, None]  # [age groups, articles]
        self._age_affinities = np.exp(-0.5 * (age_differences / _AGE_AFFINITY_STD) ** 2)
        self._age_groups = np.abs(customers.age[:, None] - _AGE_GROUP_CENTRES).argmin(axis=1)
        self._scheduled_visitors = np.argsort(customers.scheduled_visit_day, kind="stable")
        self._scheduled_days = customers.scheduled_visit_day[self._scheduled_visitors]

        self._trends = np.zeros(len(catalogue.price))
        self._histories = np.full((len(customers.age), _HISTORY_LENGTH), -1, dtype=np.int32)  # -1 is an empty slot
        self._recent_visitors: deque[Array] = deque(maxlen=_RETURN_WINDOW_DAYS)

    def simulate_day(self, day: int) -> tuple[Array, Array, Array, Array]:
        """Return the customer indices, article indices, prices and channels of `day`, each of shape [transactions]."""
        rng = self._rng
        demand, discounts = self._advance_demand(day)
        visitors = self._sample_visitors(day)
        basket_sizes = rng.geometric(1 / _MEAN_BASKET_SIZE, len(visitors))
        buyers = np.repeat(visitors, basket_sizes)
        continues_basket = concatenate_ranges(0, basket_sizes) > 0  # the previous row is in the same basket

        articles = self._fill_baskets(demand, discounts, buyers, continues_basket)
        articles = self._add_repeat_purchases(demand, buyers, continues_basket, articles)
        self._histories[buyers, rng.integers(_HISTORY_LENGTH, size=len(buyers))] = articles

        is_online = rng.random(len(visitors)) < self._customers.online_probability[visitors]
        channels = 1 + is_online[compute_segment_ids(basket_sizes)].astype(np.int8)  # 1 is a store, 2 is online
        prices = (self._catalogue.price[articles] * (1 - discounts[articles]) * _PRICE_SCALE).round(1) / _PRICE_SCALE
        return buyers, articles, prices, channels

    def _advance_demand(self, day: int) -> tuple[Array, Array]:
        """Advance the trends by one day. Return the relative demand and the discount on `day`, each [articles]."""
        catalogue = self._catalogue
        noise = _TREND_NOISE_STD * self._rng.standard_normal(len(self._trends))
        self._trends = _TREND_PERSISTENCE * self._trends + noise
        days_on_sale = np.maximum(day - catalogue.launch_day + 1, 0)
        relative_age = days_on_sale / catalogue.lifetime_days
        discounts = np.select([relative_age > threshold for threshold in _DISCOUNTS], list(_DISCOUNTS.values()), 0.0)
        seasonal_effect = catalogue.seasonality * np.cos(2 * np.pi * (day - catalogue.peak_day) / _DAYS_PER_YEAR)
        life_cycle = np.minimum(days_on_sale / _RAMP_UP_DAYS, 1) * (np.exp(-relative_age) + _RESIDUAL_DEMAND)
        life_cycle = np.where(day < catalogue.sell_out_day, life_cycle, 0.0)
        return catalogue.popularity * life_cycle * np.exp(seasonal_effect + self._trends + discounts), discounts

    def _sample_visitors(self, day: int) -> Array:
        """Return the sorted, distinct indices of the customers who buy on `day`."""
        rng = self._rng
        customers = self._customers
        cumulative_rates = self._cumulative_visit_rates
        weekday_factor = _WEEKDAY_FACTORS[day % len(_WEEKDAY_FACTORS)]
        expected_count = _DAILY_VISITS_PER_CUSTOMER * len(cumulative_rates) * weekday_factor * rng.lognormal(0, 0.08)
        visit_count = 1 + rng.poisson(expected_count)
        sampled = np.searchsorted(
            cumulative_rates, rng.random(_OVERSAMPLING_FACTOR * visit_count) * cumulative_rates[-1]
        )
        is_active = (customers.join_day[sampled] <= day) & (day < customers.churn_day[sampled])
        random_visitors = sampled[is_active][:visit_count]
        if self._recent_visitors:
            return_count = rng.binomial(len(random_visitors), _RETURN_PROBABILITY)
            random_visitors[:return_count] = rng.choice(np.concatenate(self._recent_visitors), return_count)
        start, stop = np.searchsorted(self._scheduled_days, [day, day + 1])
        scheduled_visitors = self._scheduled_visitors[start:stop][: visit_count // _MIN_VISITS_PER_SCHEDULED_VISIT]
        visitors = np.union1d(random_visitors[len(scheduled_visitors) :], scheduled_visitors)
        self._recent_visitors.append(visitors)
        return visitors

    def _fill_baskets(self, demand: Array, discounts: Array, buyers: Array, continues_basket: Array) -> Array:
        """Return an article for each row of `buyers`: from a preferred department, a complementary one, or any."""
        rng = self._rng
        row_count = len(buyers)
        preference_indices = rng.integers(PREFERRED_DEPARTMENT_COUNT, size=row_count)
        preferred_departments = self._customers.preferred_departments[buyers, preference_indices]
        is_preferred = rng.random(row_count) < _PREFERRED_DEPARTMENT_PROBABILITY
        departments = np.where(is_preferred, preferred_departments, _ANY_DEPARTMENT)
        articles = self._sample_articles(demand, discounts, buyers, departments)

        # A complement has the section of the previous row's article, and the product type that is paired with its type.
        sections, product_types = np.divmod(self._catalogue.department[np.roll(articles, 1)], len(PRODUCT_TYPES))
        complement_types = (product_types + _GARMENT_TYPE_COUNT // 2) % _GARMENT_TYPE_COUNT
        complement_departments = sections * len(PRODUCT_TYPES) + complement_types
        is_complement = continues_basket & (rng.random(row_count) < _COMPLEMENT_PROBABILITY)
        articles[is_complement] = self._sample_articles(
            demand, discounts, buyers[is_complement], complement_departments[is_complement]
        )
        return articles

    def _add_repeat_purchases(self, demand: Array, buyers: Array, continues_basket: Array, articles: Array) -> Array:
        """Replace some `articles` with a repurchase, another variant of a purchase, or an extra unit."""
        rng = self._rng
        catalogue = self._catalogue
        row_count = len(buyers)
        earlier_articles = self._histories[buyers, rng.integers(_HISTORY_LENGTH, size=row_count)]
        is_from_basket = continues_basket & (rng.random(row_count) < _VARIANT_FROM_BASKET_PROBABILITY)
        base_articles = np.where(is_from_basket, np.roll(articles, 1), earlier_articles)
        variants = catalogue.first_variant[base_articles] + rng.integers(catalogue.variant_count[base_articles])

        uniform = rng.random(row_count)  # one draw for both, so that they are mutually exclusive
        is_repurchase = (uniform < _REPURCHASE_PROBABILITY) & (earlier_articles >= 0) & (demand[earlier_articles] > 0)
        is_variant = (uniform > 1 - _VARIANT_PROBABILITY) & (base_articles >= 0) & (demand[variants] > 0)
        articles = np.where(is_repurchase, earlier_articles, articles)
        articles = np.where(is_variant, variants, articles)
        is_extra_unit = continues_basket & (rng.random(row_count) < _EXTRA_UNIT_PROBABILITY)
        return np.where(is_extra_unit, np.roll(articles, 1), articles)

    def _sample_articles(self, demand: Array, discounts: Array, buyers: Array, departments: Array) -> Array:
        """Sample an article for each row of `buyers` from its row of `departments`, weighted by `demand` and age.

        All articles are eligible if the department is `_ANY_DEPARTMENT` or has no article on sale.
        """
        articles = np.empty(len(buyers), dtype=np.int64)
        # The buyers of one segment, an (age group, price sensitivity) pair, share their article weights.
        segments = 2 * self._age_groups[buyers] + self._customers.is_price_sensitive[buyers]
        for segment in np.unique(segments):
            rows = np.flatnonzero(segments == segment)
            age_group, is_price_sensitive = divmod(segment, 2)
            weights = demand * self._age_affinities[age_group]
            if is_price_sensitive:
                weights = weights * (1 + _DISCOUNT_SENSITIVITY * discounts)
            # Inverse transform sampling: a department is a contiguous range of the cumulative weights.
            cumulative_weights = np.concatenate([[0], np.cumsum(weights)])
            low = cumulative_weights[self._department_offsets[departments[rows]]]
            high = cumulative_weights[self._department_offsets[departments[rows] + 1]]
            is_unrestricted = (departments[rows] == _ANY_DEPARTMENT) | (high <= low)
            low = np.where(is_unrestricted, 0, low)
            high = np.where(is_unrestricted, cumulative_weights[-1], high)
            articles[rows] = np.searchsorted(cumulative_weights[1:-1], self._rng.uniform(low, high), side="right")
        return articles
