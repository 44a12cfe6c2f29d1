"""Synthetic customers, each with an age, a visit rate and preferred departments."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from hmrec.arrays import Array
from hmrec.synthetic.catalogue import SyntheticCatalogue

PREFERRED_DEPARTMENT_COUNT = 4

_YOUNG_PROBABILITY = 0.62  # the weight of the younger mode of the bimodal age distribution
_MIN_AGE = 16
_MAX_AGE = 95
_MISSING_AGE_PROBABILITY = 0.012
_CUSTOMERS_PER_POSTAL_CODE = 4
# As in the competition's data, one postal code is far more frequent than the others. Its customers mostly buy offline.
_DEFAULT_POSTAL_CODE = 0
_DEFAULT_POSTAL_CODE_PROBABILITY = 0.088
_DEFAULT_POSTAL_CODE_ONLINE_PROBABILITY = 0.1
_SUBSCRIBED_PROBABILITY = 0.35
_ACTIVE_SUBSCRIBER_PROBABILITY = 0.97
_CLUB_STATUS_PROBABILITIES = {"ACTIVE": 0.93, "PRE-CREATE": 0.069, "LEFT CLUB": 0.001}
_ALTERNATIVE_SPELLING_INTERVAL = 997  # one postal code in this many has "None" for "NONE"
_EXISTING_CUSTOMER_PROBABILITY = 0.7  # of having joined by day 0
_MAX_VISIT_RATE = 45
_PRICE_SENSITIVE_PROBABILITY = 0.25
_ID_BYTE_COUNT = 32


@dataclass(frozen=True)
class SyntheticCustomers:
    """The customers table and its latent variables, each of shape [customers] unless noted."""

    table: pl.DataFrame
    age: Array
    visit_rate: Array  # relative to other customers
    join_day: Array
    scheduled_visit_day: Array  # a visit independent of `visit_rate`, so that inactive customers also have a purchase
    churn_day: Array
    preferred_departments: Array  # [customers, PREFERRED_DEPARTMENT_COUNT]
    online_probability: Array  # of each visit
    is_price_sensitive: Array  # prefers discounted articles


def generate_customers(
    count: int, days: int, catalogue: SyntheticCatalogue, rng: np.random.Generator
) -> SyntheticCustomers:
    """Draw `count` customers from `rng` for a simulation of `days` days, with preferences within `catalogue`."""
    is_young = rng.random(count) < _YOUNG_PROBABILITY
    age = np.where(is_young, 17 + rng.gamma(3, 3.3, count), rng.normal(51, 8, count)).clip(_MIN_AGE, _MAX_AGE).round()
    preferred_departments = _sample_preferred_departments(age, catalogue, rng)
    postal_code_count = max(count // _CUSTOMERS_PER_POSTAL_CODE, 2)
    postal_code = np.where(
        rng.random(count) < _DEFAULT_POSTAL_CODE_PROBABILITY,
        _DEFAULT_POSTAL_CODE,
        rng.integers(postal_code_count, size=count),
    )
    is_subscribed = rng.random(count) < _SUBSCRIBED_PROBABILITY
    unsubscribed_label = np.where(postal_code % _ALTERNATIVE_SPELLING_INTERVAL == 1, "None", "NONE")
    table = pl.DataFrame(
        {
            "customer_id": _generate_hex_ids(count, rng).sort(),
            "FN": np.where(is_subscribed, 1.0, np.nan),
            "Active": np.where(is_subscribed & (rng.random(count) < _ACTIVE_SUBSCRIBER_PROBABILITY), 1.0, np.nan),
            "club_member_status": rng.choice(
                list(_CLUB_STATUS_PROBABILITIES), count, p=list(_CLUB_STATUS_PROBABILITIES.values())
            ),
            "fashion_news_frequency": np.where(is_subscribed, "Regularly", unsubscribed_label),
            "age": np.where(rng.random(count) < _MISSING_AGE_PROBABILITY, np.nan, age),
            "postal_code": _generate_hex_ids(postal_code_count, rng).gather(postal_code),
        }
    ).fill_nan(None)
    join_day = np.where(rng.random(count) < _EXISTING_CUSTOMER_PROBABILITY, 0, rng.integers(days, size=count))
    return SyntheticCustomers(
        table=table.with_columns(pl.col("age").cast(pl.Int32)),
        age=age,
        visit_rate=np.minimum(rng.gamma(0.5, 1.0, count) * rng.lognormal(0, 0.5, count), _MAX_VISIT_RATE),
        join_day=join_day,
        scheduled_visit_day=np.where(join_day > 0, join_day, rng.triangular(0, 0, days, count).astype(np.int64)),
        churn_day=join_day + rng.exponential(2.0 * days, count),
        preferred_departments=preferred_departments,
        online_probability=np.where(
            postal_code == _DEFAULT_POSTAL_CODE, _DEFAULT_POSTAL_CODE_ONLINE_PROBABILITY, rng.beta(1.5, 0.5, count)
        ),
        is_price_sensitive=rng.random(count) < _PRICE_SENSITIVE_PROBABILITY,
    )


def _sample_preferred_departments(age: Array, catalogue: SyntheticCatalogue, rng: np.random.Generator) -> Array:
    """Sample articles for each customer, and return the departments of the half whose target age is nearest `age`."""
    articles = rng.integers(len(catalogue.department), size=(len(age), 2 * PREFERRED_DEPARTMENT_COUNT))
    order = np.abs(catalogue.target_age[articles] - age[:, None]).argsort(axis=1)
    return catalogue.department[np.take_along_axis(articles, order[:, :PREFERRED_DEPARTMENT_COUNT], axis=1)]


def _generate_hex_ids(count: int, rng: np.random.Generator) -> pl.Series:
    hex_digits = rng.bytes(_ID_BYTE_COUNT * count).hex().encode()
    return pl.Series(np.frombuffer(hex_digits, dtype=f"S{2 * _ID_BYTE_COUNT}")).cast(pl.String)
