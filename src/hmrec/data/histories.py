"""The purchase histories of a batch of customers, as ragged arrays."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse

from hmrec.arrays import (
    Array,
    compute_offsets,
    compute_segment_ids,
    concatenate_ranges,
    divide_or_nan,
    mark_group_starts,
)

_PURCHASE_FIELDS = ("article", "ago", "price", "channel")  # the fields of shape [purchases]


@dataclass(frozen=True, eq=False)
class Histories:
    """The purchases of the i-th customer of the batch are `offsets[i]:offsets[i + 1]`, oldest first.

    A basket is all purchases of one customer on one day.
    """

    customers: Array  # [customers]: indices in the dataset
    offsets: Array  # [customers + 1]
    article: Array  # [purchases]: article indices
    ago: Array  # [purchases]: days before the cutoff; 1 is the last visible day
    price: Array  # [purchases]: NaN if unknown
    channel: Array  # [purchases]: codes from 1; 0 if unknown

    def __len__(self) -> int:
        return len(self.customers)

    @cached_property
    def lengths(self) -> Array:
        """The number of purchases of each customer, shape [customers]."""
        return np.diff(self.offsets)

    @cached_property
    def owner(self) -> Array:
        """The batch row of each purchase's customer (its segment id), shape [purchases]."""
        return compute_segment_ids(self.lengths)

    @cached_property
    def first_of_pair(self) -> Array:
        """A mask, shape [purchases], that is false for the second and later units of an article in a basket."""
        return mark_group_starts(self.owner, self.ago, self.article)

    @cached_property
    def basket(self) -> Array:
        """The index of each purchase's basket among all baskets of the batch, shape [purchases]."""
        return np.cumsum(mark_group_starts(self.owner, self.ago)) - 1

    @cached_property
    def baskets_ago(self) -> Array:
        """The number of the customer's baskets after each purchase's basket, shape [purchases]."""
        return self.basket[self.offsets[1:][self.owner] - 1] - self.basket

    @cached_property
    def index_from_end(self) -> Array:
        """The number of the customer's purchases after each purchase, shape [purchases]."""
        return self.offsets[1:][self.owner] - 1 - np.arange(len(self.owner))

    def decay(self, days: float) -> Array:
        """Return the time decay `exp(-ago / days)`, shape [purchases]."""
        return np.exp(self.ago * (-1 / days)).astype(np.float32)

    def damp_units(self, power: float) -> Array:
        """Return weights, shape [purchases], that sum to `units ** power` over the units of an article in a basket."""
        pair_indices = np.cumsum(self.first_of_pair) - 1
        return (np.bincount(pair_indices).astype(np.float32) ** (power - 1))[pair_indices]

    def sum(self, values: Array) -> Array:
        """Sum `values` [purchases] by customer. Return shape [customers]."""
        return np.bincount(self.owner, values, minlength=len(self)).astype(np.float32)

    def mean(self, values: Array) -> Array:
        """Average `values` [purchases] by customer, ignoring NaN. Return shape [customers], NaN if none is valid."""
        is_valid = ~np.isnan(values)
        return divide_or_nan(self.sum(np.where(is_valid, values, 0)), self.sum(is_valid))

    def nth_last(self, values: Array, n: int | Array = 1, missing: float = np.nan) -> Array:
        """Return `values` [purchases] at each customer's `n`-th last purchase, or `missing` for a shorter history."""
        exists = (self.lengths >= n) & (self.lengths > 0)
        return np.append(values, missing)[np.where(exists, self.offsets[1:] - n, -1)]

    def matrix(self, weights: Array, width: int, columns: Array | None = None) -> sparse.csr_array:
        """Sum `weights` [purchases] into a sparse matrix of shape [customers, width].

        `columns` [purchases] is the matrix column of each purchase, by default its article index.
        """
        if columns is None:
            columns = self.article
        return sparse.csr_array((weights.astype(np.float32), (self.owner, columns)), shape=(len(self), width))

    def take(self, rows: Array, last: int | Array | None = None) -> Self:
        """Return the histories at the batch indices `rows`, each limited to its `last` most recent purchases."""
        lengths = self.lengths[rows] if last is None else np.minimum(self.lengths[rows], last)
        purchase_indices = concatenate_ranges(self.offsets[rows + 1] - lengths, lengths)
        columns = {name: getattr(self, name)[purchase_indices] for name in _PURCHASE_FIELDS}
        return type(self)(self.customers[rows], compute_offsets(lengths), **columns)

    def take_latest(self, count: int) -> Self:
        """Return the histories limited to the `count` most recent purchases of each customer."""
        return self.take(np.arange(len(self)), count) if self.lengths.max(initial=0) > count else self

    def with_basket(self, articles: Array) -> Self:
        """Return this single-customer batch with purchases of `articles` appended on the last day.

        Their prices are unknown, and their channel is that of the customer's last purchase.
        """
        new_values = {
            "article": np.sort(articles),
            "ago": 1,
            "price": np.nan,
            "channel": self.nth_last(self.channel, missing=0)[0],
        }
        columns = {}
        for name in _PURCHASE_FIELDS:
            column = getattr(self, name)
            columns[name] = np.append(column, np.full(len(articles), new_values[name], dtype=column.dtype))
        return type(self)(self.customers, compute_offsets(self.lengths + len(articles)), **columns)

    @classmethod
    def concatenate(cls, batches: Sequence[Self]) -> Self:
        """Return one batch with the customers of all `batches`, in order."""
        customers = np.concatenate([batch.customers for batch in batches])
        lengths = np.concatenate([batch.lengths for batch in batches])
        columns = {name: np.concatenate([getattr(batch, name) for batch in batches]) for name in _PURCHASE_FIELDS}
        return cls(customers, compute_offsets(lengths), **columns)
