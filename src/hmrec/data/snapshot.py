"""`Snapshot`, the only view of the data that components receive: all that precedes a cutoff, and nothing later."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from hmrec.arrays import Array, compute_offsets, compute_segment_ids
from hmrec.cache.store import BuildFunction
from hmrec.data.article_metadata import ArticleMetadata
from hmrec.data.attributes import AttributeUse, get_attribute_uses
from hmrec.data.dataset import Dataset
from hmrec.data.events import Events
from hmrec.data.frames import Frames
from hmrec.data.histories import Histories
from hmrec.data.store import Store
from hmrec.data.transactions import Transactions
from hmrec.io.header import normalize_column_name


@dataclass(frozen=True)
class Catalogue:
    """The articles visible at the cutoff. Those with a sale have the lowest indices, in order of first sale."""

    article_count: int
    codes: dict[str, Array]  # each attribute that the input has -> [articles], from 1; 0 if unknown

    def __len__(self) -> int:
        return self.article_count

    def get_attribute_codes(self, *names: str) -> dict[str, Array]:
        """Return the codes of the attributes `names` that the input has. "article" gives each article a unique code."""
        codes = {"article": np.arange(1, self.article_count + 1, dtype=np.int32)} | self.codes
        return {name: codes[name] for name in names if name in codes}

    def get_codes_for_use(self, use: AttributeUse) -> dict[str, Array]:
        """Return the codes of the article attributes that have the flag `use`."""
        return _select_codes(self.codes, use)


@dataclass(frozen=True)
class Customers:
    """Customer attributes, each of shape [customers]. The last row is the anonymous customer, with unknown values."""

    age: Array  # NaN if unknown
    age_band: Array  # below `schema.AGE_BAND_COUNT`, by decade; 0 if the age is unknown
    codes: dict[str, Array]  # attribute -> codes from 1; 0 if unknown

    def get_codes_for_use(self, use: AttributeUse) -> dict[str, Array]:
        """Return the codes of the customer attributes that have the flag `use`."""
        return _select_codes(self.codes, use)


@dataclass(frozen=True, eq=False)
class Snapshot:
    """The transactions before day `cutoff`, with the articles and customers. `take_snapshot` creates one."""

    cutoff: int  # the first day to predict
    horizon: int  # the number of days to predict
    seed: int
    log: Transactions  # all transactions before the cutoff
    articles: Catalogue
    customers: Customers
    event_types: tuple[str, ...]  # the name of each index in `Events.type`; empty if there are no events
    store: Store  # holds the entries of `cached`
    _dataset: Dataset
    _hidden_customer_mask: Array | None = None  # [customers]
    _memoized_results: dict[Callable[..., Any], Any] = field(default_factory=dict)  # of `compute_once`

    @cached_property
    def listed(self) -> ArticleMetadata:
        """Each article's row of the articles table, and its photo."""
        return self._dataset.article_metadata.head(len(self.articles))

    @property
    def multi_valued_attributes(self) -> list[str]:
        """The columns of `listed` that shop.toml names in both `attributes` and `multi_valued`."""
        spec = self._dataset.config.articles
        return [name for name in map(normalize_column_name, spec.attributes) if name in spec.separators]

    @property
    def frames(self) -> Frames:
        """The same data as polars frames, with the input's original ids and columns."""
        return self.compute_once(_create_frames)

    @property
    def sold_snapshot(self) -> "Snapshot":
        """This snapshot without the articles that have no sale. Its cache entries stay valid if those change."""
        if self._dataset.sold_only is None:
            return self
        return self.compute_once(_drop_unsold_articles).with_store(self.store)

    @property
    def key(self) -> object:
        """The cache key of the snapshot's arrays."""
        cutoff_key = self._dataset.get_cutoff_key(self.cutoff)
        return cutoff_key, self.cutoff, self.horizon, self.seed, self._hidden_customer_mask, self.event_types

    def earlier(self, days: int) -> "Snapshot":
        """Return the snapshot whose cutoff is `days` days earlier."""
        snapshot = take_snapshot(self._dataset, self.cutoff - max(days, 0), self.horizon, self.seed)
        return snapshot.hide_customers(self._hidden_customer_mask).with_store(self.store.for_intermediate_results())

    def hide_customers(self, mask: Array | None) -> "Snapshot":
        """Return the snapshot without the transactions of the customers for whom `mask` [customers] is true."""
        if mask is None:
            return self
        return replace(
            self,
            log=self.log[~mask[self.log.customer]],
            store=self.store.for_intermediate_results(),
            _hidden_customer_mask=mask,
            _memoized_results={},
        )

    def with_store(self, store: Store) -> "Snapshot":
        """Return the same snapshot, whose `cached` method uses `store`."""
        return replace(self, store=store)

    def recent(self, days: int, ago: int = 0) -> Transactions:
        """Return the transactions of the `days` days that end `ago` days before the cutoff."""
        day_bounds = np.clip([self.cutoff - ago - days, self.cutoff - ago], 0, max(self.cutoff, 0))
        start_row, stop_row = np.searchsorted(self.log.day, day_bounds.astype(self.log.day.dtype))
        return self.log[start_row:stop_row]

    def sales(self, days: int, ago: int = 0) -> Array:
        """Return the units sold in `recent(days, ago)`, shape [articles]."""
        return self.per_article(self.recent(days, ago))

    def per_article(self, rows: Transactions, weights: Array | None = None) -> Array:
        """Count the transactions `rows` by article, or sum their `weights`. Return shape [articles]."""
        return np.bincount(rows.article, weights, minlength=len(self.articles)).astype(np.float32)

    def histories(self, customers: Array, last: int | None = None) -> Histories:
        """Return the purchases of the customer indices `customers`: all, or the `last` most recent of each."""
        histories = self._dataset.get_histories(customers, self.cutoff, last)
        if self._hidden_customer_mask is None:
            return histories
        lengths = np.where(self._hidden_customer_mask[customers], 0, histories.lengths)
        return histories.take(np.arange(len(customers)), last=lengths)

    def recent_events(self, days: int) -> Events:
        """Return the events of the `days` days before the cutoff."""
        events = self._dataset.get_events(self.cutoff)
        start_day = np.int16(max(self.cutoff - days, np.iinfo(np.int16).min))
        events = events[np.searchsorted(events.day, start_day) :]
        is_visible = self._get_event_mask(events)
        return events if is_visible.all() else events[is_visible]

    def event_histories(self, customers: Array, last: int | None = None) -> dict[str, Histories]:
        """Return the events of the customer indices `customers` by type: all, or the `last` most recent of each."""
        event_log = self._dataset.events
        if not event_log:
            return {}
        rows, lengths = event_log.history_index.find_rows(customers, event_log.count_rows(self.cutoff), last)
        events = event_log.rows[rows]
        is_visible = self._get_event_mask(events)
        segment_ids = compute_segment_ids(lengths)
        histories = {}
        for type_index, event_type in enumerate(self.event_types):
            indices = np.flatnonzero(is_visible & (events.type == type_index))
            histories[event_type] = Histories(
                customers=customers,
                offsets=compute_offsets(np.bincount(segment_ids[indices], minlength=len(customers))),
                article=events.article[indices],
                ago=self.cutoff - events.day[indices].astype(np.int32),
                price=np.broadcast_to(np.float32("nan"), len(indices)),
                channel=np.broadcast_to(np.int8(0), len(indices)),
            )
        return histories

    def _get_event_mask(self, events: Events) -> Array:
        """Return whether each of `events` has an article of this snapshot, and a customer who is not hidden."""
        is_visible = events.article < len(self.articles)
        if self._hidden_customer_mask is not None:
            is_visible &= ~self._hidden_customer_mask[events.customer]
        return is_visible

    def compute_once(self, compute: Callable[["Snapshot"], Any]) -> Any:
        """Return `compute(self)`, memoised so that all sources and features share one result."""
        if compute not in self._memoized_results:
            self._memoized_results[compute] = compute(self)
        return self._memoized_results[compute]

    def cached(self, stage: str, settings: object, build: BuildFunction) -> Path:
        """Return the directory for `stage` and `settings` on this snapshot, which `build` fills if `store` has none."""
        return self.store.get_or_build(stage, self.key, settings, build)


def take_snapshot(
    dataset: Dataset, cutoff: int, horizon: int = 7, seed: int = 0, event_types: tuple[str, ...] | None = None
) -> Snapshot:
    """Return the view of `dataset` before day `cutoff`, for predicting `horizon` days.

    `event_types` defaults to those before `cutoff`. A training period gets those of the period that it trains for.
    """
    if event_types is None:
        event_types = dataset.get_event_types(cutoff)
    article_count = dataset.articles.get_visible_count(cutoff)
    article_codes = {name: column.codes[:article_count] for name, column in dataset.articles.attributes.items()}
    buyer_count = dataset.customers.get_visible_count(cutoff)
    customer_codes = {
        name: column.hide_unseen(buyer_count) if AttributeUse.VALUE in get_attribute_uses(name) else column.codes
        for name, column in dataset.customers.attributes.items()
    }
    articles = Catalogue(article_count, article_codes)
    customers = Customers(dataset.ages, dataset.age_bands, customer_codes)
    transactions = dataset.get_transactions(0, cutoff)
    return Snapshot(
        cutoff, horizon, seed, transactions, articles, customers, event_types, Store(dataset.cache), dataset
    )


def compute_first_sale_days(snapshot: Snapshot) -> Array:
    """Return the day of each article's first sale in `snapshot`, shape [articles]; the cutoff if it has none."""
    first_sale_days = np.full(len(snapshot.articles), snapshot.cutoff, dtype=snapshot.log.day.dtype)
    np.minimum.at(first_sale_days, snapshot.log.article, snapshot.log.day)
    return first_sale_days


def _select_codes(codes_by_attribute: dict[str, Array], use: AttributeUse) -> dict[str, Array]:
    return {name: codes for name, codes in codes_by_attribute.items() if use in get_attribute_uses(name)}


def _create_frames(snapshot: Snapshot) -> Frames:
    return Frames(snapshot._dataset, snapshot.cutoff, len(snapshot.articles), snapshot._hidden_customer_mask)


def _drop_unsold_articles(snapshot: Snapshot) -> Snapshot:
    dataset = snapshot._dataset.sold_only
    assert dataset
    sold_snapshot = take_snapshot(dataset, snapshot.cutoff, snapshot.horizon, snapshot.seed)
    return sold_snapshot.hide_customers(snapshot._hidden_customer_mask)
