"""The copies of its runs' final models that a blend keeps, so that it predicts after those runs are replaced."""

import shutil
from collections.abc import Sequence
from pathlib import Path

from hmrec.artifacts.layout import MANIFEST, MEMBERS, METRICS, read_report
from hmrec.artifacts.manifest import verify_files
from hmrec.artifacts.stored_result import CODE, ID_MAPS, SIDE_FILES

# "numbering" is the name of `ID_MAPS` in format 2.
_MODEL_DIRECTORIES = (ID_MAPS, "numbering", CODE, SIDE_FILES, "submission_model", "submission_sources", MEMBERS)


def has_final_models(result_directory: Path) -> bool:
    """Return whether `result_directory` is a run with a submission, or a blend with copies of such runs."""
    metrics = read_report(result_directory / METRICS) or {}
    return "submission" in metrics and ("overrides" in metrics or (result_directory / MEMBERS).is_dir())


def get_member_directory(blend_directory: Path, index: int, name: str) -> Path:
    """Return the directory in `blend_directory` for its member with this `index` and result `name`."""
    return blend_directory / MEMBERS / str(index) / name


def copy_members(result_directories: Sequence[Path], blend_directory: Path) -> None:
    """Copy into `blend_directory` the files with which each of `result_directories` predicts."""
    for index, source in enumerate(result_directories):
        verify_files(source, *_MODEL_DIRECTORIES)
        target = get_member_directory(blend_directory, index, source.name)
        target.mkdir(parents=True)
        for name in (METRICS, MANIFEST, *_MODEL_DIRECTORIES):
            if (source / name).is_dir():
                shutil.copytree(source / name, target / name, ignore=shutil.ignore_patterns("__pycache__"))
            elif (source / name).is_file():
                shutil.copyfile(source / name, target / name)
