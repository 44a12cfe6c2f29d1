"""The transactions as arrays."""

from dataclasses import dataclass, fields
from typing import Self

import numpy as np

from hmrec.arrays import Array, mark_group_starts


@dataclass(frozen=True)
class Transactions:
    """Columns of shape [transactions], sorted by day.

    The rows of a basket (one customer on one day) are contiguous, and so are the units of an article within it.
    """

    day: Array  # day indices
    customer: Array  # customer indices
    article: Array  # article indices
    price: Array  # NaN if unknown
    channel: Array  # codes from 1; 0 if unknown

    def __len__(self) -> int:
        return len(self.day)

    def __getitem__(self, rows: slice | Array) -> Self:
        return type(self)(self.day[rows], self.customer[rows], self.article[rows], self.price[rows], self.channel[rows])


TRANSACTION_COLUMNS = tuple(column.name for column in fields(Transactions))


def summarize_customers(transactions: Transactions, customer_count: int) -> tuple[Array, Array]:
    """Return each customer's number of `transactions` and the day of the last one, or 0; both [customer_count]."""
    last_days = np.zeros(customer_count, dtype=transactions.day.dtype)
    np.maximum.at(last_days, transactions.customer, transactions.day)
    return np.bincount(transactions.customer, minlength=customer_count), last_days


def deduplicate_baskets(transactions: Transactions) -> Transactions:
    """Return `transactions` with only the first row for each day, customer and article."""
    return transactions[mark_group_starts(transactions.day, transactions.customer, transactions.article)]
