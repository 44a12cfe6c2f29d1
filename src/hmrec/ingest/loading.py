"""Opens an input directory as a `Dataset`, which is ingested once and then memory-mapped from the cache."""

import datetime
import json
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

from hmrec.arrays import Array
from hmrec.cache.store import CACHE_DIRECTORY_NAME, Cache
from hmrec.data import schema
from hmrec.data.dataset import Dataset
from hmrec.data.entities import EncodedColumn, Entities
from hmrec.data.events import EVENT_COLUMNS, EventLog, Events
from hmrec.data.history_index import HistoryIndex
from hmrec.data.id_map import IdMap
from hmrec.data.shop_config import ShopConfig, read_config
from hmrec.data.transactions import TRANSACTION_COLUMNS, Transactions
from hmrec.ingest.extra_columns import ExtraColumns
from hmrec.ingest.unread_files import validate_no_unread_files
from hmrec.io.table_files import list_table_files
from hmrec.runtime.progress import logger, profile_stage

_EPOCH = datetime.date(1970, 1, 1)
_MAX_GENERATED_START_DELAY_DAYS = 30  # a tiny generated input may have no transactions on its first days


def open_dataset(input_directory: Path, output_directory: Path) -> Dataset:
    """Return the dataset in `input_directory`, using the cache of `output_directory`."""
    return load_dataset(input_directory, Cache(output_directory / CACHE_DIRECTORY_NAME))


def load_dataset(input_directory: Path, cache: Cache, keep_events: bool = True) -> Dataset:
    """Return the dataset in `input_directory`, ingesting it into `cache` if needed, and log its ingestion notes.

    Without `keep_events`, it is the dataset of the purchases alone.
    """
    config = replace(read_config(input_directory), keep_events=keep_events)
    paths = [path for spec in config.tables for path in config.find_paths(spec)]
    validate_no_unread_files(config)
    file_stats = {file.resolve().as_posix(): file.stat() for path in paths for file in list_table_files(path)}
    file_versions = {name: (stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for name, stat in file_stats.items()}
    cache_key = (load_dataset, file_versions, config.text, keep_events)
    with profile_stage("prepare"):
        entry_directory = cache.get_or_build("shop", cache_key, partial(_build_cache_entry, config))
    metadata = json.loads((entry_directory / "shop.json").read_text())
    for note in metadata["notes"] + config.describe_unread_files():
        logger.info(note)
    first_date = _EPOCH + datetime.timedelta(days=metadata["first_day"])
    is_generated = _is_generated_input(input_directory, first_date)
    if is_generated:
        logger.info("This input is generated. Its scores say nothing about real data.")

    # Map all files now, so that the dataset stays usable if `hmrec clean` deletes the cache entry.
    arrays = {path.stem: np.asarray(np.load(path, mmap_mode="r")) for path in entry_directory.glob("*.npy")}

    def load_entities(entity_type: str) -> Entities:
        attributes = {}
        for index, name in enumerate(metadata["attributes"][entity_type]):
            array_name = f"{entity_type}_attribute_{index}"
            attributes[name] = EncodedColumn(IdMap.load(entry_directory / f"{array_name}.parquet"), arrays[array_name])
        return Entities(
            id_map=IdMap.load(entry_directory / f"{entity_type}.parquet"),
            attributes=attributes,
            sorted_indices=arrays[f"{entity_type}_sorted_indices"],
            listed_count=metadata["listed_counts"][entity_type],
            visible_counts=arrays[f"{entity_type}_visible_counts"],
        )

    return Dataset(
        config=config,
        cache=cache,
        source_tables=ExtraColumns(config, cache, entry_directory.name, arrays["file_rows"]),
        is_generated=is_generated,
        fingerprint=metadata["fingerprint"],
        cutoff_keys=metadata["cutoff_keys"],
        first_date=first_date,
        day_offsets=arrays["day_offsets"],
        transactions=Transactions(*(arrays[name] for name in TRANSACTION_COLUMNS)),
        history_index=HistoryIndex(arrays["customer_rows"], arrays["customer_starts"], arrays["customer_lengths"]),
        events=_load_events(arrays, metadata["event_types"]),
        articles=load_entities("article"),
        customers=load_entities("customer"),
        ages=arrays["age"],
        age_bands=arrays["age_band"],
        channels=IdMap(pl.Series(metadata["channels"], dtype=pl.String)),
        channel_values=pl.Series(metadata["channel_values"], dtype=pl.String),
        has_prices=metadata["has_prices"],
        submission_customers=arrays["submission_rows"],
    )


def _load_events(arrays: dict[str, Array], event_types: list[str]) -> EventLog | None:
    if not event_types:
        return None
    return EventLog(
        rows=Events(*(arrays[f"event_{name}"] for name in EVENT_COLUMNS)),
        day_offsets=arrays["event_day_offsets"],
        history_index=HistoryIndex(arrays["event_rows"], arrays["event_starts"], arrays["event_lengths"]),
        types=IdMap(pl.Series(event_types)),
        type_counts=arrays["event_type_counts"],
    )


def _build_cache_entry(config: ShopConfig, directory: Path) -> None:
    from hmrec.ingest.ingestion import ingest_input  # deferred, because a cache hit needs none of its imports

    ingest_input(config, directory)


def _is_generated_input(input_directory: Path, first_date: datetime.date) -> bool:
    """Check `first_date` as well as the marker file, which remains if a user replaces the tables with real data."""
    start_delay_days = (first_date - schema.GENERATED_FIRST_DATE).days
    has_marker = (input_directory / schema.GENERATED_MARKER).exists()
    return has_marker and 0 <= start_delay_days < _MAX_GENERATED_START_DELAY_DAYS
