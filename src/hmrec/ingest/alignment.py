"""Aligns a later input to the saved id maps of a run, matching ids and labels by name and never by position."""

from dataclasses import replace

import numpy as np
import polars as pl

from hmrec.arrays import Array
from hmrec.cache.keys import compute_digest
from hmrec.data import schema
from hmrec.data.attributes import ARTICLE_ATTRIBUTES, CUSTOMER_ATTRIBUTES
from hmrec.data.dataset import Dataset, remap_indices
from hmrec.data.entities import EncodedColumn, Entities
from hmrec.data.events import NO_EVENTS, EventLog
from hmrec.data.history_index import HistoryIndex
from hmrec.data.id_map import IdMap
from hmrec.data.saved_index import SavedEntities, SavedIndex
from hmrec.errors import UserError

_MIN_MATCH_RATIO = 0.5  # of the attribute values, or of the transactions' channels, that must agree with the run
_MAX_DISPLAYED_CHANNELS = 5


def select_attributes(dataset: Dataset, saved: SavedIndex) -> Dataset:
    """Return `dataset` with exactly the attributes of `saved`, in the saved order.

    Raises a UserError if `dataset` has no values for an attribute that the run had values for.
    """

    def select_entity_attributes(entities: Entities, saved_entities: SavedEntities) -> Entities:
        attributes = {}
        for name, saved_column in saved_entities.attributes.items():
            column = entities.attributes.get(name)
            if column is None or not column.codes.any():
                if len(saved_column.labels):
                    raise _create_missing_column_error(dataset, _describe_attribute(name))
                column = EncodedColumn(saved_column.labels, np.zeros(len(dataset.ages), dtype=np.int32))
            attributes[name] = column
        return replace(entities, attributes=attributes)

    articles = select_entity_attributes(dataset.articles, saved.articles)
    customers = select_entity_attributes(dataset.customers, saved.customers)
    view_key = list(articles.attributes), list(customers.attributes)
    return replace(
        dataset, articles=articles, customers=customers, channel_values=saved.channel_values, view_key=view_key
    )


def align_dataset(dataset: Dataset, saved: SavedIndex) -> Dataset:
    """Return `dataset` with the indices of `saved`, followed by its new ids and labels.

    Columns that the run did not have are dropped. Raises a UserError if a column of the run is missing, or most of its
    labels have changed.
    """
    aligned = select_attributes(dataset, saved)
    view_key_inputs: list[object] = [aligned.view_key]  # everything that distinguishes the result from `dataset`
    for entity_type in ("articles", "customers"):
        entities: Entities = getattr(aligned, entity_type)
        saved_entities: SavedEntities = getattr(saved, entity_type)
        id_map, new_indices = saved_entities.id_map.extend(entities.id_map.ids)
        max_purchased_index = int(new_indices[: entities.get_visible_count(dataset.day_count)].max())
        reindex_entities = aligned.reindex_articles if entity_type == "articles" else aligned.reindex_customers
        view_key_inputs.append(new_indices)
        aligned = reindex_entities(id_map, new_indices, max(len(saved_entities.id_map), max_purchased_index + 1))
    aligned = _align_optional_columns(aligned, saved, dataset.channel_values)
    aligned = replace(aligned, events=_align_events(aligned, saved))
    articles = _align_attributes(dataset, aligned.articles, saved.articles)
    customers = _align_attributes(dataset, aligned.customers, saved.customers)
    for entities in (articles, customers):
        view_key_inputs += [entities.visible_counts[0], *(column.codes for column in entities.attributes.values())]
    view_key_inputs += [
        aligned.channels.ids.to_list(),
        dataset.channels.ids.to_list(),
        saved.has_prices,
        saved.has_ages,
        saved.event_types,
    ]
    return replace(aligned, articles=articles, customers=customers, view_key=compute_digest(view_key_inputs))


def _align_attributes(dataset: Dataset, entities: Entities, saved: SavedEntities) -> Entities:
    """Encode the attributes of `entities` with the labels of `saved`, followed by any new labels.

    An entity that is no longer listed retains its saved values, so that the features of past transactions are stable.
    """
    listed_indices = entities.listed_indices
    attributes = {}
    for name, column in entities.attributes.items():
        saved_column = saved.attributes[name]
        saved_label_count = len(saved_column.labels)
        if not saved_label_count:
            attributes[name] = EncodedColumn(saved_column.labels, np.zeros_like(column.codes))
            continue
        labels, label_indices = saved_column.labels.extend(column.labels.ids, exact=True)
        current_codes = np.append(np.int32(0), label_indices + 1)[column.codes]
        if len(saved_column.codes):
            shared_indices = listed_indices[listed_indices < len(saved_column.codes)]
            shared_indices = shared_indices[saved_column.codes[shared_indices] > 0]
            is_match = current_codes[shared_indices] == saved_column.codes[shared_indices]
        else:  # the run saved labels but no codes, so any saved label counts as a match
            saved_entity_count = len(saved.id_map) or len(current_codes)
            shared_indices = listed_indices[listed_indices < saved_entity_count]
            shared_indices = shared_indices[current_codes[shared_indices] > 0]
            is_match = current_codes[shared_indices] <= saved_label_count
        if len(shared_indices) and is_match.mean() < _MIN_MATCH_RATIO:
            example_id = entities.id_map.ids[int(shared_indices[is_match.argmin()])]
            raise UserError(
                f"{dataset.input_directory} is not a later version of the run's input: {_describe_attribute(name)} has "
                f"different values for {1 - is_match.mean():.0%} of the ids in both inputs, such as '{example_id}'. "
                "Use the same labels, or run the experiment on this input."
            )
        codes = np.zeros_like(current_codes)
        codes[: len(saved_column.codes)] = saved_column.codes
        codes[listed_indices] = current_codes[listed_indices]
        attributes[name] = EncodedColumn(labels, codes, saved_label_count)
    return replace(entities, attributes=attributes)


def _align_optional_columns(dataset: Dataset, saved: SavedIndex, channel_values: pl.Series) -> Dataset:
    """Align the prices, ages and channels to `saved`. `channel_values` holds the raw text of each input channel."""
    transactions = dataset.transactions
    if saved.has_prices and not dataset.has_prices:
        raise _create_missing_column_error(dataset, f"the column {schema.PRICE}")
    if dataset.has_prices and not saved.has_prices:
        transactions = replace(transactions, price=np.full_like(transactions.price, np.nan))
    if saved.has_ages and not dataset.age_bands.any():
        raise _create_missing_column_error(dataset, f"the column {schema.AGE}")
    if not saved.has_ages:
        dataset = replace(dataset, ages=np.full_like(dataset.ages, np.nan), age_bands=np.zeros_like(dataset.age_bands))

    channels, new_indices = saved.channels.extend(dataset.channels.ids, exact=True)
    if len(saved.channels) == 1:  # the run had only the unknown channel
        channels = saved.channels
        new_indices = np.zeros_like(new_indices)
    else:
        _validate_channels(dataset, saved, new_indices < len(saved.channels), len(channels) - 1)
    aligned_values = pl.concat([saved.channel_values, channel_values.filter(new_indices >= len(saved.channels))])
    transactions = replace(transactions, channel=remap_indices(transactions.channel, new_indices))
    return replace(dataset, transactions=transactions, channels=channels, channel_values=aligned_values)


def _align_events(dataset: Dataset, saved: SavedIndex) -> EventLog | None:
    """Return the events of `dataset` with the types of `saved` first, or None if the run had no events.

    A rare type may be absent from a later input. Raises a UserError if most events have types that the run lacked.
    """
    if not saved.event_types:
        return None
    saved_types = IdMap(pl.Series(saved.event_types))
    events = dataset.events
    if not events:
        no_rows = np.zeros(len(dataset.ages), dtype=np.int64)
        no_counts = np.zeros_like(dataset.day_offsets)
        events = EventLog(NO_EVENTS, no_counts, HistoryIndex(NO_EVENTS.customer, no_rows, no_rows), IdMap(), no_counts)
    types, new_indices = saved_types.extend(events.types.ids.cast(pl.String), exact=True)
    type_indices = remap_indices(events.rows.type, new_indices)
    saved_row_count = np.count_nonzero(type_indices < len(saved_types))
    has_only_returns = saved.event_types == (schema.RETURN_EVENT,)
    if saved_row_count < max(1, _MIN_MATCH_RATIO * len(type_indices)) and not has_only_returns:
        raise UserError(
            f"{dataset.input_directory} has the event types {events.types.ids.to_list()}, but the run was trained with "
            f"{list(saved.event_types)}. Use the same labels, or run the experiment on this input."
        )
    type_counts = np.full_like(events.type_counts, len(types))
    return replace(events, rows=replace(events.rows, type=type_indices), types=types, type_counts=type_counts)


def _validate_channels(dataset: Dataset, saved: SavedIndex, is_saved: Array, channel_count: int) -> None:
    """Require most transactions to have a channel marked in `is_saved` [channels], and limit `channel_count`."""
    row_counts = np.bincount(dataset.transactions.channel, minlength=len(is_saved))[1:]  # 0 is the unknown channel
    if not row_counts.any():
        raise _create_missing_column_error(dataset, f"the column {schema.CHANNEL}")
    if row_counts[is_saved[1:]].sum() < _MIN_MATCH_RATIO * row_counts.sum() or channel_count > schema.MAX_CHANNELS:
        actual = ", ".join(dataset.channels.ids.slice(1, _MAX_DISPLAYED_CHANNELS))
        expected = ", ".join(saved.channels.ids.slice(1, _MAX_DISPLAYED_CHANNELS))
        raise UserError(
            f"{dataset.input_directory} has the sales channels {actual}, but the run was trained with {expected}. "
            "Use the same labels, or run the experiment on this input."
        )


def _describe_attribute(name: str) -> str:
    if default_attribute := (ARTICLE_ATTRIBUTES | CUSTOMER_ATTRIBUTES).get(name):
        return f"the attribute '{name}' (column {default_attribute.column})"
    return f"the attribute '{name}'"


def _create_missing_column_error(dataset: Dataset, description: str) -> UserError:
    return UserError(f"{dataset.input_directory} lacks {description}, which the run was trained with.")
