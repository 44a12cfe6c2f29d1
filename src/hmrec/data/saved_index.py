"""The id maps that a result saves, so that a later input is read with the indices that its models were trained on."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import polars as pl

from hmrec.data.dataset import Dataset
from hmrec.data.entities import EncodedColumn, Entities
from hmrec.data.id_map import IdMap

_MAX_SAMPLE_ROWS = 10_000
SAMPLE_SCHEMA = pl.Schema({"date": pl.Date, "customer": pl.Int32, "article": pl.Int32})


@dataclass(frozen=True)
class SavedEntities:
    """The ids of the articles or customers, and their attributes in model input order. `codes` may be empty."""

    id_map: IdMap
    attributes: dict[str, EncodedColumn]

    @classmethod
    def from_entities(cls, entities: Entities, count: int) -> Self:
        """Return the first `count` of `entities`, with only the labels that they use."""
        attributes = {}
        for name, column in entities.attributes.items():
            codes = column.codes[:count]
            attributes[name] = EncodedColumn(IdMap(column.labels.ids.head(int(codes.max()))), codes)
        return cls(IdMap(entities.id_map.ids.head(count)), attributes)

    def save(self, directory: Path) -> None:
        """Create `directory`, and write the files that `load` reads."""
        directory.mkdir()
        self.id_map.save(directory / "ids.parquet", compress=True)
        for index, column in enumerate(self.attributes.values()):
            column.labels.save(directory / f"labels_{index}.parquet", compress=True)
        codes = {name: column.codes for name, column in self.attributes.items()}
        pl.DataFrame(codes).write_parquet(directory / "codes.parquet")

    @classmethod
    def load(cls, directory: Path) -> Self:
        """Read a `directory` that `save` wrote."""
        attributes = {
            codes.name: EncodedColumn(IdMap.load(directory / f"labels_{index}.parquet"), codes.to_numpy())
            for index, codes in enumerate(pl.read_parquet(directory / "codes.parquet", glob=False))
        }
        return cls(IdMap.load(directory / "ids.parquet"), attributes)


@dataclass(frozen=True)
class SavedIndex:
    """A run's id maps, which optional columns its input had, and a transaction sample that identifies that input."""

    articles: SavedEntities
    customers: SavedEntities  # only the customers with a purchase or an event
    channels: IdMap
    channel_values: pl.Series
    has_prices: bool
    has_ages: bool
    transaction_sample: pl.DataFrame  # has the columns of SAMPLE_SCHEMA
    event_types: tuple[str, ...] = ()

    @classmethod
    def from_dataset(cls, dataset: Dataset) -> Self:
        """Return the index of `dataset`. The sample favours recent rows, which a rolling export still contains."""
        transactions = dataset.transactions
        rows_from_end = np.unique(np.geomspace(1, len(transactions), _MAX_SAMPLE_ROWS).astype(np.int64))
        sample = transactions[len(transactions) - rows_from_end]
        dates = np.datetime64(dataset.first_date, "D") + sample.day.astype("m8[D]")
        return cls(
            articles=SavedEntities.from_entities(dataset.articles, len(dataset.article_ids)),
            customers=SavedEntities.from_entities(
                dataset.customers, dataset.customers.get_visible_count(dataset.day_count)
            ),
            channels=dataset.channels,
            channel_values=dataset.channel_values,
            has_prices=dataset.has_prices,
            has_ages=bool(dataset.age_bands.any()),
            transaction_sample=pl.DataFrame([dates, sample.customer, sample.article], SAMPLE_SCHEMA, orient="col"),
            event_types=dataset.get_event_types(dataset.day_count),
        )

    def save(self, directory: Path) -> None:
        """Create `directory`, and write the files that `load` reads."""
        directory.mkdir()
        self.articles.save(directory / "articles")
        self.customers.save(directory / "customers")
        self.transaction_sample.write_parquet(directory / "transaction_sample.parquet")
        metadata = {
            "channels": self.channels.ids.to_list(),
            "channel_values": self.channel_values.to_list(),
            "has_prices": self.has_prices,
            "has_ages": self.has_ages,
            "event_types": self.event_types,
        }
        (directory / "columns.json").write_text(json.dumps(metadata))

    @classmethod
    def load(cls, directory: Path) -> Self:
        """Read a `directory` that `save` wrote."""
        metadata = json.loads((directory / "columns.json").read_bytes())
        return cls(
            articles=SavedEntities.load(directory / "articles"),
            customers=SavedEntities.load(directory / "customers"),
            channels=IdMap(pl.Series(metadata["channels"], dtype=pl.String)),
            channel_values=pl.Series(metadata["channel_values"], dtype=pl.String),
            has_prices=metadata["has_prices"],
            has_ages=metadata["has_ages"],
            transaction_sample=pl.read_parquet(directory / "transaction_sample.parquet", glob=False),
            event_types=tuple(metadata.get("event_types", ())),
        )
