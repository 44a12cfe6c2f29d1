"""Converts the cleaned input to the arrays that a `Dataset` memory-maps, and computes their fingerprint."""

import json
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
import xxhash

from hmrec.arrays import Array, compute_offsets
from hmrec.data.attributes import ARTICLE_ATTRIBUTES, CUSTOMER_ATTRIBUTES, Attribute, get_custom_attribute_name
from hmrec.data.id_map import IdMap
from hmrec.data.id_matching import fold_emails
from hmrec.data.schema import AGE
from hmrec.data.shop_config import ShopConfig
from hmrec.ingest.cleaning import CleanInput, EntityTable, clean_input
from hmrec.ingest.customer_validation import validate_customers, validate_sample_submission
from hmrec.ingest.event_indexing import sort_events
from hmrec.ingest.indexing import SortedEntities, save_by_first_purchase
from hmrec.ingest.sorting import count_keys, sort_rows_by_key, sort_transactions
from hmrec.io.header import normalize_column_name
from hmrec.io.table_spec import MAX_DAYS, TableSpec
from hmrec.io.value_parsing import encode_labels, normalize_labels
from hmrec.runtime.progress import logger
from hmrec.runtime.threads import run_parallel


def ingest_input(config: ShopConfig, directory: Path) -> None:
    """Read the input of `config`, and write its arrays, id maps and shop.json to `directory`.

    Ids are first indexed in sorted order, which makes the row order and the fingerprint independent of the files' row
    order. `save_by_first_purchase` then assigns the final indices.
    """
    logger.info(f"Reading {config.directory}")
    cleaned = clean_input(config)
    first_day = cleaned.first_day
    notes = cleaned.notes

    arrays = {"day": cleaned.days, "price": cleaned.prices}
    (customers, customer_notes), channel_metadata, (articles, article_notes) = run_parallel(
        partial(_index_customers, cleaned, arrays),
        partial(_index_channels, cleaned, arrays),
        partial(_index_articles, cleaned, arrays),
    )
    transaction_counts, _, _ = run_parallel(
        lambda: count_keys(arrays["customer"], len(customers.id_map)),
        partial(_encode_attributes, customers, cleaned.customer_table, CUSTOMER_ATTRIBUTES, config.customers, arrays),
        partial(_encode_attributes, articles, cleaned.article_table, ARTICLE_ATTRIBUTES, config.articles, arrays),
    )
    event_types = _index_event_types(cleaned, arrays)
    del cleaned  # frees the text columns before sorting allocates its arrays

    customer_ids = customers.id_map.ids
    notes += article_notes + customer_notes
    notes += validate_sample_submission(config, customer_ids, transaction_counts, arrays["submission_rows"])
    notes += validate_customers(config, customer_ids, transaction_counts, arrays["customer"], arrays["day"])

    arrays["day_offsets"], file_rows = sort_transactions(arrays)
    arrays["customer_offsets"] = compute_offsets(transaction_counts)
    arrays["customer_rows"], serialized_ids, _ = run_parallel(
        lambda: sort_rows_by_key(arrays["customer"], arrays["customer_offsets"]),
        lambda: [entities.id_map.ids.str.join("\n").item().encode() for entities in (articles, customers)],
        partial(np.save, directory / "file_rows.npy", file_rows),
    )
    del file_rows
    if event_types:
        sort_events(arrays, customers.id_map, articles.id_map, len(event_types))
        serialized_ids.append("\n".join(event_types).encode())

    fingerprint = _compute_fingerprint(first_day, arrays, serialized_ids)
    metadata = save_by_first_purchase(arrays, articles, customers, event_types, directory)
    metadata |= {"first_day": first_day, "fingerprint": fingerprint, "notes": notes}
    metadata |= channel_metadata | {"has_prices": not np.isnan(arrays["price"]).all()}
    (directory / "shop.json").write_text(json.dumps(metadata))


def _compute_fingerprint(first_day: int, arrays: dict[str, Array], serialized_ids: list[bytes]) -> str:
    """Return the digest of `first_day`, the `arrays` in the sorted order of their keys, and `serialized_ids`.

    Results store this value. Adding, removing or renaming a key of `arrays`, or changing a dtype, would make existing
    results appear to come from another input.
    """
    hasher = xxhash.xxh3_128(str(first_day).encode())
    for name in sorted(arrays):
        hasher.update(np.ascontiguousarray(arrays[name]).data)
    for id_bytes in serialized_ids:
        hasher.update(id_bytes)
    return hasher.hexdigest()


def _index_articles(cleaned: CleanInput, arrays: dict[str, Array]) -> tuple[SortedEntities, list[str]]:
    """Add "article" and "unlisted_since" to `arrays`. Return the articles and the log messages."""
    table_rows = cleaned.article_table.ids.arg_sort().to_numpy()
    listed_ids = IdMap(cleaned.article_table.ids.gather(table_rows))
    id_map, arrays["unlisted_since"], arrays["article"] = _index_values(
        cleaned.articles.texts, cleaned.articles.codes, cleaned.days, listed_ids
    )
    if events := cleaned.events:
        id_map, _, arrays["event_article"] = _index_values(
            events.articles.texts, events.articles.codes, events.days, id_map
        )
    articles = SortedEntities("article", id_map, table_rows, len(table_rows))
    return articles, _describe_unlisted_ids(articles, arrays["article"])


def _index_customers(cleaned: CleanInput, arrays: dict[str, Array]) -> tuple[SortedEntities, list[str]]:
    """Add "customer", "submission_rows" and "age" to `arrays`. Return the customers and the log messages."""
    table = cleaned.customer_table
    table_rows = fold_emails(table.ids).arg_sort().to_numpy()
    listed_ids = IdMap(table.ids.gather(table_rows))
    submission_indices = None
    if cleaned.submission_ids is not None:
        submission_indices = listed_ids.get_indices(cleaned.submission_ids, exact=True)
        is_new = submission_indices < 0
        if is_new.any():
            listed_ids = IdMap(pl.concat([listed_ids.ids, cleaned.submission_ids.filter(is_new).sort()]))
            submission_indices = listed_ids.get_indices(cleaned.submission_ids, exact=True)
    id_map, _, arrays["customer"] = _index_values(
        cleaned.customers.texts, cleaned.customers.codes, cleaned.days, listed_ids
    )
    if events := cleaned.events:
        id_map, _, arrays["event_customer"] = _index_values(
            events.customers.texts, events.customers.codes, events.days, id_map
        )
    if submission_indices is None:  # without a sample submission, submit all customers in id order
        submission_indices = id_map.ids.arg_sort().cast(pl.Int32).to_numpy()
    arrays["submission_rows"] = submission_indices

    ages = np.zeros(len(id_map), dtype=np.float32)
    if AGE in table.numeric_columns:
        ages[: len(table_rows)] = table.numeric_columns[AGE][table_rows]
    arrays["age"] = np.where(ages > 0, ages, np.float32("nan"))
    customers = SortedEntities("customer", id_map, table_rows, len(listed_ids))
    return customers, _describe_unlisted_ids(customers, arrays["customer"])


def _index_channels(cleaned: CleanInput, arrays: dict[str, Array]) -> dict[str, list[str | None]]:
    """Add "channel" to `arrays`, with 0 for unknown. Return each channel's normalized label and earliest raw text."""
    column = cleaned.channels
    if not column:
        arrays["channel"] = np.zeros(len(cleaned.days), dtype=np.int8)
        return {"channels": [""], "channel_values": [None]}
    labels = normalize_labels(column.texts).fill_null("")
    id_map, _, channel_indices = _index_values(labels, column.codes, cleaned.days, IdMap(pl.Series([""])))
    arrays["channel"] = channel_indices.astype(np.int8)
    first_days = _find_first_days(len(labels), column.codes, cleaned.days)
    variants = pl.DataFrame({"label": labels, "text": column.texts, "day": first_days}).sort("day", "text")
    text_by_label = dict(variants.unique("label", keep="first").select("label", "text").rows()) | {"": None}
    return {"channels": id_map.ids.to_list(), "channel_values": [text_by_label[label] for label in id_map.ids]}


def _index_event_types(cleaned: CleanInput, arrays: dict[str, Array]) -> list[str]:
    """Add "event_day" and "event_type" to `arrays` if there are events. Return the types, in order of first use."""
    events = cleaned.events
    if not events:
        return []
    id_map, _, type_indices = _index_values(events.types.texts, events.types.codes, events.days, IdMap())
    arrays["event_day"], arrays["event_type"] = events.days, type_indices.astype(np.int8)
    return id_map.ids.to_list()


def _index_values(values: pl.Series, codes: Array, days: Array, initial_map: IdMap) -> tuple[IdMap, Array, Array]:
    """Index a dictionary-encoded transaction column, appending the values that `initial_map` lacks by first day.

    Args:
        values: The column's dictionary, shape [texts].
        codes: The index into `values` of each transaction, shape [transactions].
        days: The day of each transaction, shape [transactions].
        initial_map: The values that already have an index.

    Returns:
        The extended map, the first day of each appended value, and the index of each transaction's value.
    """
    indices = initial_map.get_indices(values, exact=True)
    is_new = indices < 0
    if not (is_new & values.is_not_null().to_numpy()).any():
        return initial_map, np.empty(0, dtype=np.int16), indices[codes]
    new_values = pl.DataFrame({"id": values, "day": _find_first_days(len(values), codes, days)}).filter(is_new)
    new_values = new_values.drop_nulls().group_by("id").agg(pl.col("day").min())
    new_values = new_values.with_columns(sort_key=fold_emails(new_values["id"])).sort("day", "sort_key", "id")
    id_map = IdMap(pl.concat([initial_map.ids, new_values["id"]]))
    return id_map, new_values["day"].to_numpy(), id_map.get_indices(values, exact=True)[codes]


def _find_first_days(code_count: int, codes: Array, days: Array) -> Array:
    """Return the minimum of `days` for each code, shape [code_count]. `codes` and `days` have shape [transactions]."""
    first_days = np.full(code_count, MAX_DAYS, dtype=days.dtype)
    np.minimum.at(first_days, codes, days)
    return first_days


def _describe_unlisted_ids(entities: SortedEntities, transaction_indices: Array) -> list[str]:
    """Return a log message if `entities` has listed ids and some of `transaction_indices` are not among them."""
    if not entities.listed_count:
        return []
    unlisted_count = int((transaction_indices >= entities.listed_count).sum())
    if not unlisted_count:
        return []
    return [f"Kept {unlisted_count:,} purchases whose {entities.entity_type} is not listed in any table."]


def _encode_attributes(
    entities: SortedEntities,
    table: EntityTable,
    default_attributes: dict[str, Attribute],
    spec: TableSpec,
    arrays: dict[str, Array],
) -> None:
    """Encode the columns of `table` that `default_attributes` and `spec.attributes` name.

    Adds each attribute's codes to `arrays`, shape [entities], and its sorted labels to `entities.labels`. Code 0 means
    a missing value or an unlisted id.
    """
    column_by_attribute = {name: attribute.column for name, attribute in default_attributes.items()}
    default_source_names = {
        normalize_column_name(spec.source_columns.get(column_name, column_name))
        for column_name in column_by_attribute.values()
    }
    column_by_attribute |= {
        get_custom_attribute_name(column_name): column_name
        for column_name in map(normalize_column_name, spec.attributes)
        if column_name not in default_source_names
    }
    for attribute_name, column_name in column_by_attribute.items():
        codes = np.zeros(len(entities.id_map), dtype=np.int32)
        labels = IdMap()
        if column := table.label_columns.get(column_name):
            code_by_text = encode_labels(column.texts)
            codes[: len(entities.table_rows)] = code_by_text[column.codes[entities.table_rows]]
            text_index_by_code = np.zeros(code_by_text.max() + 1, dtype=np.int64)
            text_index_by_code[code_by_text] = np.arange(len(code_by_text))
            labels = IdMap(column.texts.gather(text_index_by_code[1:]))
        arrays[f"{entities.entity_type}_{attribute_name}"] = codes
        entities.labels[attribute_name] = labels
