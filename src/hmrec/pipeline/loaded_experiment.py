"""An experiment as a job loaded it, with the source files that its result must keep."""

import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from hmrec.components import iter_components
from hmrec.io.checksums import compute_checksum
from hmrec.pipeline.description import describe_experiment, requires_code
from hmrec.pipeline.experiment import Experiment
from hmrec.pipeline.experiment_directories import EXPERIMENT_FILE, import_experiment
from hmrec.pipeline.overrides import apply_overrides
from hmrec.runtime.experiment_imports import ExperimentImporter

FileMap = dict[Path, Path]  # a file's relative path in a copy -> its source path


@dataclass(frozen=True)
class LoadedExperiment:
    """An experiment and its provenance.

    Attributes:
        experiment: The experiment, with its overrides applied.
        description: Its settings as JSON types, before any component was fitted.
        importer: The importer of its code. None unless it comes from a directory and has custom code.
        files: The files of its directory. Empty if `importer` is None.
        checksums: The checksum of each of `files`, by relative path.
    """

    experiment: Experiment
    description: dict[str, Any]
    importer: ExperimentImporter | None
    files: FileMap
    checksums: dict[str, str]

    @classmethod
    def load(cls, source: Path | Experiment, overrides: Sequence[str], excluded_paths: Sequence[Path]) -> Self:
        """Load `source`, which is a directory or an experiment, and apply `overrides` to it.

        `files` omits each subdirectory that is or contains one of `excluded_paths`.
        """
        importer = None
        if isinstance(source, Path):
            importer = ExperimentImporter(source / EXPERIMENT_FILE)
            source = import_experiment(importer)
        experiment = apply_overrides(source, overrides)
        if not any(map(requires_code, iter_components(experiment))):
            importer = None
        files = _list_files(importer.file.parent, excluded_paths) if importer else {}
        return cls(experiment, describe_experiment(experiment), importer, files, compute_file_checksums(files))

    def find_external_files(self) -> FileMap:
        """Return the custom modules that the experiment has imported from outside its directory so far."""
        return self.importer.find_external_files() if self.importer else {}


def copy_files(files: FileMap, directory: Path) -> None:
    """Copy each of `files` into `directory`, unless its destination exists."""
    for relative_path, source_path in files.items():
        destination = directory / relative_path
        if not destination.exists():
            destination.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source_path, destination)


def compute_file_checksums(files: FileMap) -> dict[str, str]:
    """Return the checksum of each of `files`, by relative path."""
    return {path.as_posix(): compute_checksum(source_path) for path, source_path in sorted(files.items())}


def _list_files(root: Path, excluded_paths: Sequence[Path]) -> FileMap:
    def is_included(path: Path) -> bool:
        contains_excluded = any(excluded.resolve().is_relative_to(path.resolve()) for excluded in excluded_paths)
        return not contains_excluded and not path.name.startswith((".", "__pycache__"))

    files: FileMap = {}
    for directory, directory_names, file_names in root.walk(follow_symlinks=True):
        directory_names[:] = [name for name in directory_names if is_included(directory / name)]
        paths = (directory / name for name in file_names)
        files |= {path.relative_to(root): path for path in paths if path.is_file() and is_included(path)}
    return files
