"""Opens a run's result directory, whatever its format."""

from pathlib import Path
from typing import Any

from hmrec.artifacts.migrations import OLD_RESULT_CLASSES
from hmrec.artifacts.stored_result import StoredResult
from hmrec.data.dataset import Dataset


def open_result(directory: Path, metrics: dict[str, Any], dataset: Dataset, requested_name: str) -> StoredResult:
    """Return the reader for the format in `metrics`. The arguments are those of `StoredResult`."""
    return OLD_RESULT_CLASSES.get(metrics["format"], StoredResult)(directory, metrics, dataset, requested_name)
