"""The data of a snapshot as polars frames."""

import datetime
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from hmrec.arrays import Array
from hmrec.data.dataset import Dataset
from hmrec.data.events import Events
from hmrec.data.id_matching import find_indices, gather_rows_by_id
from hmrec.data.schema import ARTICLE, CHANNEL, CUSTOMER, DATE, PRICE
from hmrec.data.transactions import Transactions


@dataclass(frozen=True, eq=False)
class Frames:
    """The transactions, events, articles and customers before a cutoff.

    Ids are strings. Any other column is numeric if all of its values before the cutoff parse as numbers.
    """

    _dataset: Dataset
    _cutoff: int
    _article_count: int
    _hidden_customer_mask: Array | None

    @property
    def first_day(self) -> datetime.date:
        """The first date to predict."""
        return self._dataset.get_date(self._cutoff)

    @property
    def log(self) -> pl.DataFrame:
        """All transactions before the cutoff, one per row."""
        return self.recent(self._cutoff)

    def recent(self, days: int) -> pl.DataFrame:
        """Return the transactions of the last `days` days, which is much faster than filtering `log`."""
        dataset = self._dataset
        start_day = self._cutoff - max(days, 0)
        transactions = dataset.get_transactions(start_day, self._cutoff)
        extra_columns = dataset.source_tables.transactions
        frame = pl.DataFrame(
            {
                **self._decode_keys(transactions),
                PRICE: pl.Series(transactions.price, nan_to_null=True),
                CHANNEL: self._channel_values.gather(transactions.channel),
            }
        )
        if extra_columns is not None:
            # Types are inferred from all rows before the cutoff, so that they do not depend on `days`.
            start_row = len(dataset.get_transactions(0, start_day))
            stop_row = start_row + len(transactions)
            frame = frame.hstack(_cast_numeric_columns(extra_columns.head(stop_row).collect())[start_row:])
        if self._hidden_customer_mask is None:
            return frame
        return frame.filter(~self._hidden_customer_mask[transactions.customer])

    @property
    def events(self) -> pl.DataFrame:
        """All events before the cutoff, one per row, with their type in the column "event". It may be empty."""
        events = self._dataset.get_events(self._cutoff)
        if self._hidden_customer_mask is not None:
            events = events[~self._hidden_customer_mask[events.customer]]
        types = pl.Series(self._dataset.get_event_types(self._cutoff), dtype=pl.String)
        return pl.DataFrame(self._decode_keys(events) | {"event": types.gather(events.type)})

    def _decode_keys(self, rows: Transactions | Events) -> dict[str, pl.Series]:
        dataset = self._dataset
        return {
            DATE: pl.Series(np.datetime64(dataset.first_date, "D") + rows.day.astype("m8[D]")),
            CUSTOMER: dataset.customer_ids.gather(rows.customer),
            ARTICLE: dataset.article_ids.gather(rows.article),
        }

    @cached_property
    def articles(self) -> pl.DataFrame:
        """One row per article, in index order."""
        return _cast_numeric_columns(self._dataset.article_metadata.table.head(self._article_count))

    @cached_property
    def customers(self) -> pl.DataFrame:
        """One row per customer who is in the customers table or has a purchase or an event before the cutoff."""
        customer_ids = self._dataset.customer_ids.gather(self.customer_indices)
        return _cast_numeric_columns(gather_rows_by_id(self._dataset.source_tables.customers, CUSTOMER, customer_ids))

    @cached_property
    def customer_indices(self) -> Array:
        """The customer index, as in `Histories.customers`, of each row of `customers`."""
        return self._dataset.customers.get_visible_indices(self._cutoff)

    @cached_property
    def _channel_values(self) -> pl.Series:
        """The value of each channel code used before the cutoff. Later channels must not affect the column's type."""
        used_count = int(self._dataset.get_transactions(0, self._cutoff).channel.max(initial=0)) + 1
        return _cast_numeric_columns(self._dataset.channel_values.head(used_count).to_frame(CHANNEL)).to_series()

    def numbers(self, ids: pl.Series) -> Array:
        """Return the index of each of `ids`, a series named article_id or customer_id; -1 for an unknown id."""
        if ids.name == CUSTOMER:
            vocabulary = self._dataset.customer_ids
        else:
            vocabulary = self._dataset.article_ids.head(self._article_count)
        return find_indices(ids.cast(pl.String), vocabulary)


def _cast_numeric_columns(frame: pl.DataFrame) -> pl.DataFrame:
    return pl.DataFrame([_cast_if_numeric(column) for column in frame])


def _cast_if_numeric(column: pl.Series) -> pl.Series:
    """Cast the string `column` to integers or floats if all its values parse. Ids and all-null columns are not cast."""
    if column.name in (ARTICLE, CUSTOMER) or column.null_count() == len(column):
        return column
    for dtype in (pl.Int64, pl.Float64):
        parsed = column.cast(dtype, strict=False)
        if parsed.null_count() == column.null_count():
            return parsed
    return column
