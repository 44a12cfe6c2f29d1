"""Reads a run's result directory in the current format."""

import sys
from collections.abc import Callable
from copy import deepcopy
from pathlib import Path
from typing import Any, Literal

import polars as pl

from hmrec.artifacts.manifest import verify_files
from hmrec.data.dataset import Dataset
from hmrec.data.saved_index import SavedIndex
from hmrec.errors import UserError
from hmrec.features import SideFile
from hmrec.pipeline.description import CLASS_KEY, CUSTOM_KEY, iter_descriptions, restore_experiment
from hmrec.pipeline.experiment import Experiment
from hmrec.pipeline.experiment_directories import load_experiment
from hmrec.pipeline.fitted_state import SavedState
from hmrec.pipeline.overrides import apply_overrides
from hmrec.runtime.progress import logger

ID_MAPS = "id_maps"
CODE = "experiment"
SIDE_FILES = "side_files"
Split = Literal["validation", "submission"]


def get_side_file_path(index: int, original_path: Path) -> Path:
    """Return the path in a result of the experiment's side file with this `index` and `original_path`."""
    return Path(SIDE_FILES, str(index), original_path.name)


class StoredResult:
    """The files of the run in `directory`, which `metrics` describes, for use on `dataset`.

    `requested_name` is the name or path by which the user asked for it.
    """

    def __init__(self, directory: Path, metrics: dict[str, Any], dataset: Dataset, requested_name: str) -> None:
        self.directory = directory
        self.metrics = metrics
        self.dataset = dataset
        self.requested_name = requested_name
        self.is_own_input = dataset.fingerprint == metrics["input"]["fingerprint"]

    @property
    def has_same_indices(self) -> bool:
        """Whether `dataset` already has the indices that the models were trained on."""
        return self.is_own_input

    def load_index(self) -> SavedIndex:
        """Return the saved id maps."""
        verify_files(self.directory, ID_MAPS)
        return SavedIndex.load(self.directory / ID_MAPS)

    def get_model_directory(self, split: Split) -> Path:
        """Return the directory of the ranker for `split`, after verifying its files."""
        directory = self.directory / f"{split}_model"
        verify_files(self.directory, directory.name)
        self._validate_pickles(directory)
        return directory

    def get_saved_state(self, split: Split, cutoff: int, is_current: bool) -> SavedState | None:
        """Return the sources' fitted state for `split`, after verifying its files.

        `cutoff` is the day at which it was fitted, and `is_current` is whether it needs no update for `dataset`.
        """
        directory = self.directory / f"{split}_sources"
        verify_files(self.directory, directory.name)
        self._validate_pickles(directory)
        return SavedState(directory, cutoff, is_current)

    def read_stored_list(self, customer_id: str) -> pl.DataFrame | None:
        """Return the submission's row for `customer_id`, if the saved state cannot reproduce it."""
        return None

    def load_experiment(self, custom_experiment: Experiment | None = None) -> Experiment:
        """Return the run's experiment. This runs its saved code, unless `custom_experiment` has its components."""
        original = None

        def get_original() -> Experiment:
            nonlocal original
            original = original or apply_overrides(custom_experiment or self._run_code(), self.metrics["overrides"])
            return original

        description = self._get_description(get_original)
        if any(component.get(CUSTOM_KEY) for component in iter_descriptions(description)):
            get_original()
        try:
            return restore_experiment(description, original)
        except UserError as error:
            raise UserError(f"{self.directory} cannot be opened. {error}") from error

    def _get_description(self, get_original: Callable[[], Experiment]) -> dict[str, Any]:
        """Return the stored settings, with the paths of the saved side files."""
        description = deepcopy(self.metrics["settings"])
        verify_files(self.directory, SIDE_FILES)
        components = (component for component in iter_descriptions(description) if not component.get(CUSTOM_KEY))
        side_files = (component for component in components if component[CLASS_KEY] == SideFile.__name__)
        for index, side_file in enumerate(side_files):
            side_file["path"] = self.directory / get_side_file_path(index, Path(side_file["path"]))
        return description

    def _run_code(self) -> Experiment:
        verify_files(self.directory, CODE)
        if not (self.directory / CODE).is_dir():
            raise UserError(f"{self.directory} was made in Python, with custom components. Pass them as `experiment=`.")
        logger.info(f"Running the custom code in {self.directory / CODE}")
        return load_experiment(self.directory / CODE)

    def _validate_pickles(self, directory: Path) -> None:
        """Raise a UserError if `directory` has another Python version's bytecode, which crashes the interpreter."""
        saved_version = ".".join(self.metrics["versions"]["python"].split(".")[:2])
        current_version = f"{sys.version_info.major}.{sys.version_info.minor}"
        if saved_version == current_version:
            return
        for path in directory.rglob("*"):
            if path.is_file() and _is_pickled_bytecode(path):
                raise UserError(
                    f"{path} holds code that Python {saved_version} pickled, and this is Python {current_version}. "
                    f"Open it with Python {saved_version}, or run the experiment again."
                )


def _is_pickled_bytecode(path: Path) -> bool:
    with path.open("rb") as file:
        is_pickle = file.read(1) == b"\x80"
        return is_pickle and b"CodeType" in file.read()  # as cloudpickle and dill name it
