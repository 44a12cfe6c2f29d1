"""Reindexes ids and labels in order of first purchase, so that appended days change no index, and saves the arrays."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import numpy as np
import xxhash

from hmrec.arrays import Array, invert_permutation
from hmrec.data.entities import EncodedColumn
from hmrec.data.id_map import IdMap, find_first_occurrences, order_by_first_use
from hmrec.data.schema import AGE_BAND_COUNT
from hmrec.data.transactions import TRANSACTION_COLUMNS
from hmrec.ingest.event_indexing import extend_cutoff_keys, index_event_histories, order_by_first_activity
from hmrec.runtime.threads import map_in_threads

_YEARS_PER_AGE_BAND = 10


@dataclass(frozen=True)
class SortedEntities:
    """The articles or the customers under their preliminary indices.

    Attributes:
        entity_type: The prefix of their keys in the dictionary of arrays.
        id_map: The listed ids in sorted order, followed by the ids that occur only in the transactions.
        table_rows: The row in the articles or customers table for each of the first `len(table_rows)` ids.
        listed_count: The number of ids in that table or, for customers, in the sample submission.
        labels: The sorted labels of each attribute.
    """

    entity_type: Literal["article", "customer"]
    id_map: IdMap
    table_rows: Array
    listed_count: int
    labels: dict[str, IdMap] = field(default_factory=dict)


def save_by_first_purchase(
    arrays: dict[str, Array],
    articles: SortedEntities,
    customers: SortedEntities,
    event_types: list[str],
    directory: Path,
) -> dict[str, Any]:
    """Reindex `arrays` from the indices of `articles` and `customers` to first-purchase order, modifying `arrays`.

    With `event_types`, a customer's first event counts as a first purchase. Saves the arrays and the id maps in
    `directory`, and returns the JSON metadata that describes them.
    """
    if event_types:
        # Events before the first purchase become visible with it.
        end_days = np.arange(1, len(arrays["day_offsets"]), dtype=arrays["event_day"].dtype)
        arrays["event_day_offsets"] = np.append(0, np.searchsorted(arrays["event_day"], end_days))
        first_rows = find_first_occurrences(arrays["event_type"], len(event_types))
        arrays["event_type_counts"] = np.searchsorted(np.sort(first_rows), arrays["event_day_offsets"])
    article_attribute_names, customer_attribute_names = map_in_threads(
        lambda entities: _reindex_entities(arrays, entities, directory), (articles, customers)
    )
    attribute_names = {"article": article_attribute_names, "customer": customer_attribute_names}
    cutoff_keys = _compute_cutoff_keys(arrays, attribute_names)
    if event_types:
        cutoff_keys = extend_cutoff_keys(cutoff_keys, arrays, event_types)
        index_event_histories(arrays, len(customers.id_map))
    del arrays["unlisted_since"], arrays["article_hashes"]  # inputs of the fingerprint and the cutoff keys only
    map_in_threads(lambda name: np.save(directory / f"{name}.npy", arrays[name]), arrays)
    listed_counts = {"article": articles.listed_count, "customer": customers.listed_count}
    return {
        "attributes": attribute_names,
        "listed_counts": listed_counts,
        "cutoff_keys": cutoff_keys,
        "event_types": event_types,
    }


def _reindex_entities(arrays: dict[str, Array], entities: SortedEntities, directory: Path) -> list[str]:
    """Reindex the `arrays` of `entities`, and save their id maps in `directory`. Return the saved attribute names."""
    entity_type = entities.entity_type
    event_array_name = f"event_{entity_type}"
    if entity_type == "customer" and event_array_name in arrays:
        order, visible_counts = order_by_first_activity(arrays, len(entities.id_map))
    else:
        order, first_rows = order_by_first_use(arrays[entity_type], len(entities.id_map))
        visible_counts = np.searchsorted(first_rows, arrays["day_offsets"])
    new_indices = invert_permutation(order)
    arrays[f"{entity_type}_sorted_indices"] = new_indices
    arrays[entity_type] = new_indices[arrays[entity_type]]
    arrays[f"{entity_type}_visible_counts"] = visible_counts
    if event_array_name in arrays:
        arrays[event_array_name] = new_indices[arrays[event_array_name]]
    IdMap(entities.id_map.ids.gather(order).alias(f"{entity_type}_id")).save(directory / f"{entity_type}.parquet")
    attribute_names: list[str] = []
    for name, labels in entities.labels.items():
        codes = arrays.pop(f"{entity_type}_{name}")[order]
        if entity_type == "customer" or codes.max() > 1:  # an attribute with one label cannot distinguish articles
            array_name = f"{entity_type}_attribute_{len(attribute_names)}"
            column = EncodedColumn(labels, codes).order_by_first_use()
            arrays[array_name] = column.codes
            column.labels.save(directory / f"{array_name}.parquet")
            attribute_names.append(name)
    if entity_type == "customer":
        _reindex_customer_arrays(arrays, order, len(attribute_names))
    else:
        arrays["article_hashes"] = entities.id_map.ids.hash().to_numpy()[order]
    return attribute_names


def _reindex_customer_arrays(arrays: dict[str, Array], order: Array, attribute_count: int) -> None:
    """Permute the per-customer `arrays` by `order`, and append a row for the anonymous customer to each."""
    offsets = arrays.pop("customer_offsets")
    arrays["customer_starts"] = np.append(offsets[order], 0)
    arrays["customer_lengths"] = np.append(np.diff(offsets)[order], 0)
    arrays["submission_rows"] = invert_permutation(order)[arrays["submission_rows"]]
    arrays["age"] = np.append(arrays["age"][order], np.float32("nan"))
    age_bands = np.clip(arrays["age"] // _YEARS_PER_AGE_BAND, 1, AGE_BAND_COUNT - 1)
    arrays["age_band"] = np.nan_to_num(age_bands).astype(np.int32)  # band 0 is an unknown age
    for index in range(attribute_count):
        array_name = f"customer_attribute_{index}"
        arrays[array_name] = np.append(arrays[array_name], np.int32(0))


def _compute_cutoff_keys(arrays: dict[str, Array], attribute_names: dict[str, list[str]]) -> list[str]:
    """Return for each cutoff a digest of the earlier transactions and of their articles and customers, [days + 1]."""
    entity_type_by_array = {"age": "customer", "article_hashes": "article"}
    entity_type_by_array |= {name: name.partition("_")[0] for name in sorted(arrays) if "_attribute_" in name}
    # Each array is paired with the offsets of the rows that each day adds to it.
    columns = [(arrays[name], arrays["day_offsets"]) for name in TRANSACTION_COLUMNS]
    columns += [
        (arrays[name], arrays[f"{entity_type}_visible_counts"]) for name, entity_type in entity_type_by_array.items()
    ]
    has_values = [bool(np.nan_to_num(arrays[name]).any()) for name in entity_type_by_array]
    hasher = xxhash.xxh3_128(repr((attribute_names, has_values)).encode())
    cutoff_keys = [hasher.hexdigest()]
    for day in range(len(arrays["day_offsets"]) - 1):
        for values, offsets in columns:
            hasher.update(values[offsets[day] : offsets[day + 1]].data)
        hasher.update(str(day).encode())
        cutoff_keys.append(hasher.hexdigest())
    return cutoff_keys
