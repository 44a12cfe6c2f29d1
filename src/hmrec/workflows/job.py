"""The arguments and the shared state of a command that trains: experiment, overrides, input and output."""

import re
import threading
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import xxhash

from hmrec.artifacts.publishing import get_result_directory
from hmrec.cache.keys import compute_digest, get_versions
from hmrec.cache.store import CACHE_DIRECTORY_NAME, Cache
from hmrec.components import contains_custom, get_builtin_key, iter_components
from hmrec.data.dataset import Dataset
from hmrec.errors import UserError
from hmrec.features import SideFile
from hmrec.features.storage import SavedTable
from hmrec.ingest.last_period import validate_last_period
from hmrec.ingest.loading import load_dataset
from hmrec.pipeline.experiment import Experiment
from hmrec.pipeline.experiment_directories import find_experiment
from hmrec.pipeline.fold import Fold
from hmrec.pipeline.identity import compute_output_digest
from hmrec.pipeline.loaded_experiment import LoadedExperiment, compute_file_checksums
from hmrec.pipeline.prediction import Predictor
from hmrec.runtime.progress import Profiler, profile_run

_MAX_SUFFIX_LENGTH = 100
_NAME_DIGEST_LENGTH = 8
JOB_LOCK = threading.RLock()  # a job uses every core, and its stages are tracked for the process


@dataclass(frozen=True)
class Job:
    """An experiment with its `overrides`, applied to `input_directory`. The experiment and the input load lazily."""

    experiment_source: str | Experiment  # a number, a name, a path or an `Experiment`
    input_directory: Path
    output_directory: Path
    overrides: tuple[str, ...] = ()
    scheduler: str | None = None  # the address of a dask.distributed scheduler
    name: str | None = None  # of the result directory
    run_id: str = field(default_factory=lambda: uuid.uuid4().hex)
    final_model_directory: Path | None = None  # for a worker: the model that the client has fitted

    @cached_property
    def experiment_directory(self) -> Path | None:
        """The directory that defines the experiment, or None if `experiment_source` is an `Experiment`."""
        return find_experiment(self.experiment_source) if isinstance(self.experiment_source, str) else None

    @cached_property
    def loaded(self) -> LoadedExperiment:
        """The experiment after its overrides, with its description and source files."""
        source = self.experiment_source
        experiment_or_path = find_experiment(source) if isinstance(source, str) else source
        return LoadedExperiment.load(experiment_or_path, self.overrides, (self.input_directory, self.output_directory))

    @property
    def experiment(self) -> Experiment:
        """The experiment after its overrides."""
        return self.loaded.experiment

    @cached_property
    def cache(self) -> Cache:
        """The cache in `output_directory`."""
        return Cache(self.output_directory / CACHE_DIRECTORY_NAME, self.run_id)

    @cached_property
    def dataset(self) -> Dataset:
        """The input, loaded through the cache."""
        return load_dataset(self.input_directory, self.cache)

    @cached_property
    def result_directory(self) -> Path:
        """The result's directory: OUTPUT/003_transformer, or OUTPUT/003_transformer+horizon=1 with that override."""
        if self.name is not None:
            return get_result_directory(self.output_directory, self.name)
        if not self.experiment_directory:
            digest = xxhash.xxh3_64_hexdigest(repr(self.loaded.description).encode())
            return self.output_directory / f"experiment_{digest[:_NAME_DIGEST_LENGTH]}"
        overrides = ["".join(override.split()) for override in self.overrides]
        overrides.sort(key=lambda override: override.partition("=")[0])
        suffix = "".join(f"+{override}" for override in overrides)
        if len(suffix) > _MAX_SUFFIX_LENGTH or re.search(r"[^\w.,=+-]", suffix):
            suffix = f"+{xxhash.xxh3_64_hexdigest(suffix.encode())}"
        return self.output_directory / (self.experiment_directory.name + suffix)

    @cached_property
    def static_digest(self) -> str:
        """A digest of the input, the settings and the experiment's files."""
        return compute_digest((Predictor, self.loaded.description, self.dataset.fingerprint, self.loaded.checksums))

    def compute_identity(self, validation_fold: Fold | None = None) -> str:
        """Return a digest that two results share only if they come from the same input and experiment.

        `validation_fold` is the fold of the input's last period, if it is already fitted.
        """
        fold = validation_fold or self.create_fold(max(self.dataset.day_count - self.experiment.horizon, 1))
        ranker = self.experiment.ranker
        if not contains_custom(ranker):
            ranker_key = get_builtin_key(ranker, fold.snapshot)
        else:  # in a notebook, nothing shows that its code is unchanged
            ranker_key = None if self.loaded.importer else self.run_id
        external_files = compute_file_checksums(self.loaded.find_external_files())
        return compute_digest((self.static_digest, compute_output_digest(fold), ranker_key, external_files))

    @contextmanager
    def acquire_resources(self) -> Iterator[Profiler]:
        """Hold `JOB_LOCK` and the cache for the duration of a command that trains, and yield its profiler."""
        with JOB_LOCK, self.cache.acquire(), profile_run() as profiler:
            for component in iter_components(self.experiment):
                if isinstance(component, SideFile):
                    component.validate_path()
            try:
                yield profiler
            finally:
                self._training_tables.clear()  # their scratch entries are about to be deleted

    @cached_property
    def _training_tables(self) -> dict[tuple[object, ...], SavedTable]:
        return {}

    def create_fold(self, cutoff: int, seed_offset: int = 0) -> Fold:
        """Return the fold that starts on day `cutoff`, with `seed_offset` added to the experiment's seed."""
        experiment = replace(self.experiment, seed=self.experiment.seed + seed_offset)
        return Fold(self.dataset, experiment, cutoff, training_tables=self._training_tables)

    @cached_property
    def final_predictor(self) -> Predictor:
        """The predictor for the period after the input's last day."""
        return Predictor(self.create_fold(self.dataset.day_count), self.final_model_directory)

    def create_scored_fold(self, cutoff: int | None = None, seed_offset: int = 0) -> Fold:
        """Return the fold of `create_fold`, after validating that it has earlier days and at least one buyer.

        The default `cutoff` is the first day of the input's last period.
        """
        horizon = self.experiment.horizon
        fold = self.create_fold(self.dataset.day_count - horizon if cutoff is None else cutoff, seed_offset)
        if fold.cutoff < 1:
            raise UserError(
                f"The input has too few days: expected at least one before the {horizon}-day period from "
                f"{fold.dates['first_day']}. Reduce the period with `--set horizon=DAYS`, or request fewer periods."
            )
        if not len(fold.ground_truth.customers):
            raise UserError(
                "There is no purchase from {first_day} to {last_day}; expected at least one.".format(**fold.dates)
            )
        if fold.cutoff + horizon == self.dataset.day_count:
            validate_last_period(self.dataset, horizon)
        return fold

    def collect_provenance(self, profiler: Profiler, identity: str) -> dict[str, Any]:
        """Return the report's entries for the experiment, its `identity`, the input and the usage in `profiler`."""
        return {
            "experiment": self.result_directory.name,
            "overrides": list(self.overrides),
            "settings": self.loaded.description,
            "seed": self.experiment.seed,
            "identity": identity,
        } | collect_run_metadata(self.dataset, profiler)


def collect_run_metadata(dataset: Dataset, profiler: Profiler) -> dict[str, Any]:
    """Return the report's entries for `dataset`, the library versions, and the time and memory in `profiler`."""
    profiler.record_usage()
    costs = dict(profiler.stage_usages)
    return {
        "input": {"fingerprint": dataset.fingerprint, "generated": dataset.is_generated, "days": dataset.day_count},
        "versions": get_versions(),
        "seconds": round(sum(cost.seconds for cost in costs.values()), 1),
        "peak_mb": round(max(cost.peak_mb for cost in costs.values())),
        "stages": {
            name: {"seconds": round(cost.seconds, 1), "peak_mb": round(cost.peak_mb)} for name, cost in costs.items()
        },
    }
