"""Finds, loads and copies experiment directories, which are named NUMBER_LABEL and hold an experiment.py."""

import re
import shutil
import traceback
from pathlib import Path

from hmrec.cache.code import PACKAGE_DIRECTORY
from hmrec.errors import UserError, create_unknown_name_error
from hmrec.pipeline.experiment import Experiment
from hmrec.runtime.experiment_imports import ExperimentImporter

EXPERIMENT_FILE = "experiment.py"
_LOCAL_DIRECTORY = Path("exp")
_WHEEL_DIRECTORY = PACKAGE_DIRECTORY / "exp"
_CHECKOUT_DIRECTORY = PACKAGE_DIRECTORY.parent.parent / "exp"
BUILTIN_DIRECTORY = _WHEEL_DIRECTORY if _WHEEL_DIRECTORY.is_dir() else _CHECKOUT_DIRECTORY
_NUMBER_WIDTH = 3


def list_experiments() -> dict[str, Path]:
    """Return the built-in and the local experiment directories by name. A local one overrides a built-in one."""
    return {
        file.parent.name: file.parent
        for root in (BUILTIN_DIRECTORY, _LOCAL_DIRECTORY)
        for file in sorted(root.glob(f"*/{EXPERIMENT_FILE}"))
    }


def match_names(identifier: str, names: list[str]) -> list[str]:
    """Return the `names` that equal `identifier`, or else those whose number or label does."""
    exact_matches = [name for name in names if name == identifier]
    return exact_matches or [name for name in names if identifier in name.split("_", 1)]


def find_experiment(identifier: str) -> Path:
    """Return the absolute directory of the experiment whose path, name, number or label is `identifier`."""
    path = Path(identifier)
    directory = path.parent if path.name == EXPERIMENT_FILE else path
    if (directory / EXPERIMENT_FILE).is_file():
        return directory.resolve()
    directories = list_experiments()
    matches = match_names(identifier.zfill(_NUMBER_WIDTH), list(directories))
    if len(matches) > 1:
        raise UserError(
            f"The experiment '{identifier}' is ambiguous: it matches {', '.join(matches)}. Give the full name."
        )
    if not matches:
        raise create_unknown_name_error("experiment", identifier, directories)
    return directories[matches[0]].resolve()


def load_experiment(directory: Path) -> Experiment:
    """Execute the experiment.py in `directory`, which may import the files beside it, and return its `experiment`."""
    return import_experiment(ExperimentImporter(directory.resolve() / EXPERIMENT_FILE))


def import_experiment(importer: ExperimentImporter) -> Experiment:
    """Execute the main module of `importer`, and return its `experiment`."""
    try:
        module = importer.load()
    except UserError:
        raise
    except Exception as error:
        raise UserError(f"{importer.file} failed:\n{_format_traceback(error, importer.file)}") from error
    experiment = getattr(module, "experiment", None)
    if not isinstance(experiment, Experiment):
        raise UserError(
            f"{importer.file} must set `experiment = Experiment(...)`, but `experiment` is {experiment!r:.80}."
        )
    return experiment


def _format_traceback(error: Exception, file: Path) -> str:
    """Format `error` from the first frame in `file` on, which omits the importer's frames."""
    entry = error.__traceback__
    while entry and entry.tb_frame.f_code.co_filename != str(file):
        entry = entry.tb_next
    return "".join(traceback.format_exception(type(error), error, entry)).strip()


def copy_experiment(label: str, parent_identifier: str) -> Path:
    """Copy the experiment `parent_identifier` to ./exp, under the next number and `label`. Return the new directory."""
    if not re.fullmatch(r"[A-Za-z][\w-]*", label):
        raise UserError(f"The experiment name '{label}' is invalid; expected a letter, then letters, digits, _ or -.")
    parent_directory = find_experiment(parent_identifier)
    prefixes = [name.partition("_")[0] for name in list_experiments()]
    next_number = max(int(prefix) for prefix in prefixes if prefix.isdecimal()) + 1
    directory = _LOCAL_DIRECTORY / f"{next_number:0{_NUMBER_WIDTH}d}_{label}"
    shutil.copytree(
        parent_directory, directory, ignore=shutil.ignore_patterns("__pycache__"), copy_function=shutil.copyfile
    )
    (directory / "README.md").write_text(f"# {directory.name}\n\nStarted from {parent_directory.name}.\n")
    return directory
