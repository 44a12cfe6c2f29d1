"""Format 2 has no manifest, saves only article ids and attribute labels, and names fitted state by call order."""

import json
import zipfile
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from hmrec.artifacts.migrations.settings import migrate_settings
from hmrec.artifacts.stored_result import CODE, Split, StoredResult
from hmrec.data.entities import EncodedColumn
from hmrec.data.id_map import IdMap
from hmrec.data.saved_index import SAMPLE_SCHEMA, SavedEntities, SavedIndex
from hmrec.errors import UserError
from hmrec.pipeline.experiment import Experiment
from hmrec.pipeline.fitted_state import SavedState

Labels = dict[str, dict[str, IdMap]]  # "article" or "customer" -> attribute -> labels


@dataclass(frozen=True)
class _CallOrderState(SavedState):
    """The nth call for a stage is saved as the stage's name with n - 1 plus signs."""

    call_counts: Counter[tuple[str, str]] = field(default_factory=Counter)

    def get_path(self, component_name: str, stage: str, settings: object, is_custom: bool) -> Path:
        """Count this call for `component_name` and `stage`, and return the path that format 2 gave it."""
        self.call_counts[component_name, stage] += 1
        return self.directory / component_name / (stage + "+" * (self.call_counts[component_name, stage] - 1))


class Format2Result(StoredResult):
    """Reads a format 2 result, whose files are validated by structure because they have no checksums."""

    def load_index(self) -> SavedIndex:
        """Return the saved article ids and attribute labels as a current index."""
        self._validate_channel_order()
        directory = self.directory / "numbering"
        _validate_files(directory)
        labels = {
            entity_type: {name: IdMap(pl.Series(values, dtype=pl.String)) for name, values in attributes.items()}
            for entity_type, attributes in json.loads((directory / "labels.json").read_bytes()).items()
        }
        return self._create_index(IdMap.load(directory / "articles.parquet"), labels)

    def get_model_directory(self, split: Split) -> Path:
        """Return the directory of the ranker for `split`, after validating its files."""
        directory = super().get_model_directory(split)
        _validate_files(directory)
        return directory

    def get_saved_state(self, split: Split, cutoff: int, is_current: bool) -> SavedState | None:
        """Return the sources' fitted state for `split`, whose entries are located by call order."""
        state = super().get_saved_state(split, cutoff, is_current)
        assert state
        _validate_files(state.directory)
        return _CallOrderState(state.directory, cutoff, is_current)

    def _get_description(self, get_original: Callable[[], Experiment]) -> dict[str, Any]:
        return migrate_settings(self.metrics, get_original, self.directory / CODE)

    def _create_index(self, article_ids: IdMap, labels: Labels) -> SavedIndex:
        """Return an index of the saved `article_ids` and `labels`, with all other fields taken from the dataset."""
        dataset = self.dataset
        no_codes = np.empty(0, dtype=np.int32)
        postal_labels = {"postal": dataset.customers.attributes["postal"].labels}
        articles, customers = (
            {name: EncodedColumn(values, no_codes) for name, values in attributes.items()}
            for attributes in (labels["article"], postal_labels | labels["customer"])
        )
        return SavedIndex(
            articles=SavedEntities(article_ids, articles),
            customers=SavedEntities(IdMap(), customers),
            channels=dataset.channels,
            channel_values=pl.Series(range(len(dataset.channels))).cast(pl.String),  # frames showed the indices
            has_prices=dataset.has_prices,
            has_ages=bool(dataset.age_bands.any()),
            transaction_sample=pl.DataFrame(schema=SAMPLE_SCHEMA),
        )

    def _validate_channel_order(self) -> None:
        """Raise a UserError if the channel indices may differ: they follow first use, so depend on the first day."""
        dataset = self.dataset
        last_day = self.dataset.get_date(self.metrics["input"]["days"] - 1).isoformat()
        is_trained = self.metrics["settings"]["ranker"]["class"] != "SortBy"
        has_several_channels = len(dataset.channels) > 2  # index 0 is the unknown channel
        if is_trained and has_several_channels and last_day != self.metrics["last_day"]:
            raise UserError(
                f"{self.directory} has format 2, which does not record its sales channels, so it requires an input "
                f"with the same first day. {dataset.input_directory} starts on another. Run the experiment again."
            )


def _is_lightgbm_model(path: Path) -> bool:
    return path.name == "model.txt" and path.with_name("training.json").exists()


def _validate_files(directory: Path) -> None:
    """Raise a UserError if a file in `directory` is truncated, as detected by parsing it."""
    for path in directory.rglob("*.*"):
        try:
            if path.suffix in (".npz", ".keras"):
                zipfile.ZipFile(path).close()
            elif path.suffix == ".json":
                json.loads(path.read_bytes())
            elif path.name in ("shares.npy", "weights.npy"):
                np.load(path)
            elif path.suffix == ".parquet" and path.is_file():
                pl.scan_parquet(path, glob=False).collect_schema()
            elif _is_lightgbm_model(path) and b"end of parameters" not in path.read_bytes():
                raise ValueError("the trees are incomplete")
        except (ValueError, EOFError, zipfile.BadZipFile, pl.exceptions.PolarsError) as error:
            raise UserError(f"{path} is damaged ({error}). Restore it, or run the experiment again.") from error
