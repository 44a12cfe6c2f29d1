"""Format 1 indexes ids and labels in sorted order, and saves neither them nor the sources' fitted state."""

import json
import shutil
from pathlib import Path

import numpy as np
import polars as pl

from hmrec.artifacts.migrations.format2 import Format2Result, Labels
from hmrec.artifacts.stored_result import Split
from hmrec.data.id_map import IdMap
from hmrec.data.saved_index import SavedIndex
from hmrec.data.schema import CUSTOMER
from hmrec.errors import UserError
from hmrec.io.checksums import compute_checksums
from hmrec.pipeline.experiment import Experiment
from hmrec.pipeline.experiment_directories import EXPERIMENT_FILE, find_experiment, load_experiment
from hmrec.pipeline.fitted_state import SavedState
from hmrec.rankers.neural.inputs import NetworkInputs
from hmrec.rankers.ranker import TRAINING_REPORT_FILE

_EMBEDDED_ATTRIBUTES = ("type", "department", "colour")
_CATEGORY_PREFIX = "category_"


class Format1Result(Format2Result):
    """Reads a format 1 result, which supports only its original input."""

    @property
    def has_same_indices(self) -> bool:
        """Always False, because format 1 indexes ids in sorted order."""
        return False

    def load_index(self) -> SavedIndex:
        """Rebuild the id maps by sorting the ids and labels of the original input."""
        if not self.is_own_input:
            raise UserError(
                f"{self.directory} was made from another input than {self.dataset.input_directory}. "
                "Format 1 supports only the original input. Run the experiment again."
            )
        articles = self.dataset.articles
        return self._create_index(articles.id_map.take(articles.sorted_indices), self._get_sorted_labels())

    def get_model_directory(self, split: Split) -> Path:
        """Return a cached copy of the ranker for `split`, with the metadata files that later formats have."""
        directory = super().get_model_directory(split)
        labels = self._get_sorted_labels()["article"]

        def build_entry(entry: Path) -> None:
            shutil.copytree(directory, entry, dirs_exist_ok=True)
            category_columns = {_CATEGORY_PREFIX + name for name in labels}
            for file in entry.rglob(TRAINING_REPORT_FILE):
                report = json.loads(file.read_bytes())
                names = list(report["importance"])
                report["features"] = [name for name in names if name not in category_columns]
                report["categories"] = [
                    name.removeprefix(_CATEGORY_PREFIX) for name in names if name in category_columns
                ]
                file.write_text(json.dumps(report))
            code_counts = {name: len(labels[name]) + 1 for name in _EMBEDDED_ATTRIBUTES if name in labels}
            for file in entry.rglob("vocabulary.npy"):
                NetworkInputs(code_counts, np.load(file).tolist()).save(file.parent)

        key = Format1Result, self.dataset.fingerprint, compute_checksums(directory)
        return self.dataset.cache.get_or_build("format1", key, build_entry)

    def get_saved_state(self, split: Split, cutoff: int, is_current: bool) -> SavedState | None:
        """Return None, because format 1 does not save the sources' fitted state."""
        return None

    def read_stored_list(self, customer_id: str) -> pl.DataFrame | None:
        """Return the submission's row for `customer_id`, or None if it has none."""
        submission = pl.scan_parquet(self.directory / "submission.parquet", glob=False)
        row = submission.filter(pl.col(CUSTOMER) == customer_id).collect()
        return row if len(row) else None

    def _run_code(self) -> Experiment:
        """Load the experiment from its source directory, because format 1 does not save the code."""
        name = self.metrics["experiment"].partition("+")[0]
        return load_experiment(
            find_experiment(self.requested_name if Path(self.requested_name, EXPERIMENT_FILE).is_file() else name)
        )

    def _get_sorted_labels(self) -> Labels:
        return {
            entity_type: {name: IdMap(column.labels.ids.sort()) for name, column in entities.attributes.items()}
            for entity_type, entities in (("article", self.dataset.articles), ("customer", self.dataset.customers))
        }
