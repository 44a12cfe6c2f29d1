"""Adds the events to the arrays of an input, without changing the order of the purchases or of their articles."""

import numpy as np
import polars as pl
import xxhash

from hmrec.arrays import Array, compute_offsets, invert_permutation
from hmrec.data.events import EVENT_COLUMNS
from hmrec.data.id_map import IdMap, find_first_occurrences
from hmrec.data.id_matching import fold_emails
from hmrec.ingest.sorting import count_keys, sort_rows_by_key

EVENT_ARRAY_NAMES = tuple(f"event_{name}" for name in EVENT_COLUMNS)


def sort_events(arrays: dict[str, Array], customers: IdMap, articles: IdMap, type_count: int) -> None:
    """Sort the EVENT_ARRAY_NAMES in `arrays` by day, customer id, article id and type, in linear time."""
    order = np.arange(len(arrays["event_day"]), dtype=np.int32)
    first_day, last_day = int(arrays["event_day"].min()), int(arrays["event_day"].max())
    # Each pass of this radix sort maps the values of one column to their ranks. Day -1 indexes the last element.
    day_ranks = np.roll(np.arange(max(last_day, 0) - min(first_day, 0) + 1, dtype=np.int16), min(first_day, 0))
    ranks_by_name = {
        "event_type": np.arange(type_count, dtype=np.int8),
        "event_article": _rank_ids(articles.ids),
        "event_customer": _rank_ids(customers.ids),
        "event_day": day_ranks,
    }
    for name, ranks in ranks_by_name.items():
        keys = ranks[arrays[name][order]]
        order = order[sort_rows_by_key(keys, compute_offsets(count_keys(keys, len(ranks))))]
    for name in EVENT_ARRAY_NAMES:
        arrays[name] = arrays[name][order]


def _rank_ids(ids: pl.Series) -> Array:
    return invert_permutation(fold_emails(ids).arg_sort().to_numpy())


def order_by_first_activity(arrays: dict[str, Array], customer_count: int) -> tuple[Array, Array]:
    """Sort the customers by their first purchase or event in the sorted `arrays`. On one day, buyers come first.

    Returns:
        The customers in that order, and the number of those who are visible at each cutoff, shape [days + 1].
    """
    day_count = len(arrays["day_offsets"]) - 1
    sort_keys = []
    for prefix in ("", "event_"):
        first_rows = find_first_occurrences(arrays[f"{prefix}customer"], customer_count)
        first_days = np.searchsorted(arrays[f"{prefix}day_offsets"], first_rows, side="right") - 1
        sort_keys.append(first_days << 33 | bool(prefix) << 32 | first_rows)
    first_activity = np.minimum(*sort_keys)
    order = np.argsort(first_activity, kind="stable").astype(np.int32)
    return order, np.searchsorted(first_activity[order] >> 33, np.arange(day_count + 1))


def index_event_histories(arrays: dict[str, Array], customer_count: int) -> None:
    """Add the `HistoryIndex` of the events to `arrays`, with an empty last history for the anonymous customer."""
    lengths = count_keys(arrays["event_customer"], customer_count + 1)
    offsets = compute_offsets(lengths)
    arrays["event_rows"] = sort_rows_by_key(arrays["event_customer"], offsets)
    arrays["event_starts"], arrays["event_lengths"] = offsets[:-1], lengths


def extend_cutoff_keys(cutoff_keys: list[str], arrays: dict[str, Array], event_types: list[str]) -> list[str]:
    """Return `cutoff_keys` with a digest of the earlier events appended, at each cutoff that has any."""
    hasher = xxhash.xxh3_128()
    offsets = arrays["event_day_offsets"]
    extended_keys = cutoff_keys[:1]
    for day, key in enumerate(cutoff_keys[1:]):
        columns = {name: arrays[name][offsets[day] : offsets[day + 1]] for name in EVENT_ARRAY_NAMES}
        # The index of an unsold article depends on later purchases, and its id does not.
        columns["event_article"] = arrays["article_hashes"][columns["event_article"]]
        for values in columns.values():
            hasher.update(values.data)
        hasher.update(repr(event_types[: columns["event_type"].max(initial=-1) + 1]).encode())
        extended_keys.append(key + hasher.hexdigest() if offsets[day + 1] else key)
    return extended_keys
