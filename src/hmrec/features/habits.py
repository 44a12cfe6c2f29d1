"""Columns that depend only on the customer: attributes, purchase frequency, basket size and channel."""

from dataclasses import dataclass

import numpy as np

from hmrec.arrays import Array, divide_or_nan
from hmrec.data.attributes import AttributeUse
from hmrec.data.histories import Histories
from hmrec.data.snapshot import Snapshot
from hmrec.features.base import Columns, Featurizer

_POPULARITY_DAYS = 30
_DECAY_DAYS = 30


@dataclass(frozen=True)
class Habits:
    """The customer's attributes and the statistics of their history. Each column is [customers, 1]."""

    def fit(self, snapshot: Snapshot) -> Featurizer:
        """Return the featurizer for the customers of `snapshot`."""
        attributes = {"age": snapshot.customers.age} | snapshot.customers.get_codes_for_use(AttributeUse.VALUE)
        sales = snapshot.sales(_POPULARITY_DAYS)
        log_shares = np.log((sales + 1) / (sales.sum() + 1))

        def featurize(histories: Histories, candidates: Array) -> Columns:
            is_first_unit = histories.first_of_pair
            purchase_counts = histories.sum(is_first_unit)
            distinct_counts = np.diff(histories.matrix(is_first_unit, len(snapshot.articles)).indptr)
            basket_counts = histories.nth_last(histories.baskets_ago, histories.lengths, missing=-1) + 1
            basket_sizes = divide_or_nan(purchase_counts, basket_counts)
            days_since_first = histories.nth_last(histories.ago, histories.lengths)
            days_since_last = histories.nth_last(histories.ago)
            columns = {name: values[histories.customers] for name, values in attributes.items()} | {
                "purchases": purchase_counts,
                "recent_purchases": histories.sum(is_first_unit * histories.decay(_DECAY_DAYS)),
                "baskets": basket_counts,
                "basket_size": basket_sizes,
                "days_since": days_since_last,
                "interval": divide_or_nan(days_since_first - days_since_last, basket_counts - 1),
                # The denominator excludes one basket, since the first cannot hold a repeat.
                "repeat_rate": divide_or_nan(purchase_counts - distinct_counts, purchase_counts - basket_sizes),
                "first_channel_share": histories.mean(histories.channel == 1),
                "last_channel": histories.nth_last(histories.channel),
                "mainstream": histories.mean(log_shares[histories.article]),
            }
            return {f"customer_{name}": values[:, None] for name, values in columns.items()}

        return featurize
