"""`Dataset`, the complete ingested input. Only the pipeline holds it; components receive a `Snapshot`."""

import datetime
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Protocol, Self

import numpy as np
import polars as pl

from hmrec.arrays import Array, compute_offsets, invert_permutation
from hmrec.cache.keys import compute_digest
from hmrec.cache.store import Cache
from hmrec.data.article_metadata import ArticleMetadata
from hmrec.data.entities import Entities, scatter_rows
from hmrec.data.events import NO_EVENTS, EventLog, Events
from hmrec.data.histories import Histories
from hmrec.data.history_index import HistoryIndex
from hmrec.data.id_map import IdMap
from hmrec.data.id_matching import find_index
from hmrec.data.shop_config import ShopConfig
from hmrec.data.transactions import Transactions
from hmrec.errors import UserError


class SourceTables(Protocol):
    """The input's columns that are not in the arrays, as strings."""

    @property
    def transactions(self) -> pl.LazyFrame | None:
        """The extra columns of the transactions, in the order of `Dataset.transactions`; None if there are none."""

    @property
    def articles(self) -> pl.DataFrame:
        """The articles table."""

    @property
    def customers(self) -> pl.DataFrame:
        """The customers table."""


@dataclass(frozen=True, eq=False)
class Dataset:
    """All transactions, articles and customers of an input directory, with ids encoded as indices.

    Day 0 is the first day with a transaction. A cutoff is the first day that a snapshot excludes. Arrays indexed by
    customer have an extra last row, for the anonymous customer.
    """

    config: ShopConfig
    cache: Cache
    source_tables: SourceTables
    is_generated: bool  # whether `hmrec generate` wrote the input
    fingerprint: str  # a digest of the input's content, which results store
    cutoff_keys: list[str]  # [days + 1]: a digest of all that is visible at each cutoff
    first_date: datetime.date
    day_offsets: Array  # [days + 1]: the index of each day's first transaction
    transactions: Transactions
    history_index: HistoryIndex
    events: EventLog | None  # None if all rows are purchases
    articles: Entities
    customers: Entities
    ages: Array  # [customers]: NaN if unknown
    age_bands: Array  # [customers]: 0 if the age is unknown
    channels: IdMap  # normalised labels; index 0 is unknown
    channel_values: pl.Series  # [channels]: the original values in the file
    has_prices: bool
    submission_customers: Array  # the customer index of each row of the submission
    view_key: object = None  # distinguishes a reindexed dataset from the ingested one in cache keys
    sold_only: "Dataset | None" = None  # in a result of `with_unsold`, the dataset that it was called on

    @property
    def input_directory(self) -> Path:
        """The directory that the dataset was read from."""
        return self.config.directory

    @property
    def day_count(self) -> int:
        """The number of days from the first transaction to the last, inclusive."""
        return len(self.day_offsets) - 1

    @property
    def article_ids(self) -> pl.Series:
        """The id of each article index."""
        return self.articles.id_map.ids

    @property
    def customer_ids(self) -> pl.Series:
        """The id of each customer index."""
        return self.customers.id_map.ids

    @property
    def anonymous_customer_index(self) -> int:
        """The index of the extra customer who has no id, attributes or transactions."""
        return len(self.ages) - 1

    @cached_property
    def article_metadata(self) -> ArticleMetadata:
        """The row of the articles table for each article index."""
        return ArticleMetadata.from_ids(
            self.input_directory, self.source_tables.articles, self.article_ids, self.config.articles.separators
        )

    def get_customer_index(self, customer_id: str) -> int:
        """Return the index of `customer_id`, or raise a UserError if the input has no such customer."""
        index = self.customers.find_listed_index(str(customer_id))
        if index is None:
            index = find_index(customer_id, self.customer_ids, "customer")
            if index not in self.customers.sorted_indices:  # the id comes from a saved run, not from the input
                raise UserError(f"The input has no customer '{customer_id}'.")
        return index

    def get_date(self, day: int) -> datetime.date:
        """Return the calendar date of the day index `day`."""
        return self.first_date + datetime.timedelta(days=day)

    def get_period_dates(self, cutoff: int, horizon: int) -> dict[str, str]:
        """Return the first and last ISO dates of the `horizon` days that start at day `cutoff`."""
        return {
            "first_day": self.get_date(cutoff).isoformat(),
            "last_day": self.get_date(cutoff + horizon - 1).isoformat(),
        }

    def get_cutoff_after(self, until: datetime.date | None) -> int:
        """Return the cutoff that includes the transactions up to the date `until`, or all of them if it is None."""
        cutoff = self.day_count if until is None else (until - self.first_date).days + 1
        if not 0 < cutoff <= self.day_count:
            raise UserError(
                f"--until must be from {self.first_date} to {self.get_date(self.day_count - 1)}, the dates of the "
                f"transactions, not {until}."
            )
        return cutoff

    def get_transactions(self, start_day: int, stop_day: int) -> Transactions:
        """Return the transactions from `start_day` up to but excluding `stop_day`."""
        start_row, stop_row = self.day_offsets[np.clip([start_day, stop_day], 0, self.day_count)]
        return self.transactions[start_row:stop_row]

    def get_histories(self, customers: Array, cutoff: int, last: int | None = None) -> Histories:
        """Return the purchases of `customers` before day `cutoff`: all, or the `last` most recent of each."""
        cutoff_row = self.day_offsets[np.clip(cutoff, 0, self.day_count)]
        rows, lengths = self.history_index.find_rows(customers, cutoff_row, last)
        return Histories(
            customers=customers,
            offsets=compute_offsets(lengths),
            article=self.transactions.article[rows],
            ago=cutoff - self.transactions.day[rows].astype(np.int32),
            price=self.transactions.price[rows],
            channel=self.transactions.channel[rows],
        )

    def get_events(self, cutoff: int) -> Events:
        """Return the events before day `cutoff`."""
        return self.events.rows[: self.events.count_rows(cutoff)] if self.events else NO_EVENTS

    def get_event_types(self, cutoff: int) -> tuple[str, ...]:
        """Return the types of the events before day `cutoff`, in index order."""
        return self.events.get_types(cutoff) if self.events else ()

    def find_unsold_event_articles(self, cutoff: int) -> Array:
        """Return the indices of the articles that have an event, but are not visible, before day `cutoff`."""
        has_event = np.zeros(len(self.article_ids), dtype=bool)
        has_event[self.get_events(cutoff).article] = True
        has_event[: self.articles.get_visible_count(cutoff)] = False
        return np.flatnonzero(has_event).astype(np.int32)

    def get_cutoff_key(self, cutoff: int) -> object:
        """Return a cache key of the arrays that a snapshot at day `cutoff` holds."""
        return self.cutoff_keys[np.clip(cutoff, 0, self.day_count)], self.view_key

    def with_unsold(self, cutoff: int) -> "Dataset":
        """Return the dataset whose snapshots, up to day `cutoff`, also hold the articles without a sale.

        The listed ones precede the others that have an event. Both are in id order, since the order of their first
        sales would leak the future.
        """
        if self.sold_only:
            return self
        visible_indices = self.articles.get_visible_indices(cutoff)
        if self.events:
            unlisted_indices = np.setdiff1d(self.find_unsold_event_articles(cutoff), visible_indices)
            id_order = self.article_ids.gather(unlisted_indices).arg_sort().to_numpy()
            visible_indices = np.append(visible_indices, unlisted_indices[id_order])
        visible_count = len(visible_indices)
        hidden_indices = np.setdiff1d(np.arange(len(self.article_ids), dtype=np.int32), visible_indices)
        order = np.append(visible_indices, hidden_indices)
        view = self.reindex_articles(self.articles.id_map.take(order), invert_permutation(order), visible_count)
        attributes = view.articles.attributes
        if self.articles.get_visible_count(cutoff) < self.articles.get_visible_count(self.day_count):
            attributes = {name: column.order_by_first_use() for name, column in attributes.items()}
        visible_codes = [column.codes[:visible_count] for column in attributes.values()]
        view_key = compute_digest(
            (self.view_key, view.article_ids.head(visible_count).hash().to_numpy(), visible_codes)
        )
        return replace(view, articles=replace(view.articles, attributes=attributes), view_key=view_key, sold_only=self)

    def reindex_articles(self, id_map: IdMap, new_indices: Array, visible_count: int) -> Self:
        """Return the dataset with its articles reindexed by `Entities.reindex`. The caller must set `view_key`."""
        transactions = replace(self.transactions, article=remap_indices(self.transactions.article, new_indices))
        articles = self.articles.reindex(id_map, new_indices, visible_count)
        events = self.events
        if events:
            events = replace(events, rows=replace(events.rows, article=remap_indices(events.rows.article, new_indices)))
        return replace(self, articles=articles, transactions=transactions, events=events)

    def reindex_customers(self, id_map: IdMap, new_indices: Array, visible_count: int) -> Self:
        """Return the dataset with its customers reindexed by `Entities.reindex`. The caller must set `view_key`."""

        def reindex_rows(values: Array, fill: float = 0) -> Array:
            return scatter_rows(values, new_indices, len(id_map), fill)

        events = self.events
        if events:
            rows = replace(events.rows, customer=remap_indices(events.rows.customer, new_indices))
            events = replace(events, rows=rows, history_index=events.history_index.reindex(new_indices, len(id_map)))
        return replace(
            self,
            transactions=replace(self.transactions, customer=remap_indices(self.transactions.customer, new_indices)),
            history_index=self.history_index.reindex(new_indices, len(id_map)),
            events=events,
            customers=self.customers.reindex(id_map, new_indices, visible_count),
            ages=reindex_rows(self.ages, np.nan),
            age_bands=reindex_rows(self.age_bands),
            submission_customers=new_indices[self.submission_customers],
        )


def remap_indices(indices: Array, new_indices: Array) -> Array:
    """Return `new_indices[indices]`, without a copy if that changes nothing."""
    if (new_indices == np.arange(len(new_indices))).all():
        return indices
    return new_indices.astype(indices.dtype)[indices]
