"""Publishes and verifies the directories of the content models: the tagger, the looks model and the detector."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from hmrec.artifacts.layout import MODEL, read_report, write_report
from hmrec.artifacts.manifest import verify_files
from hmrec.artifacts.publishing import publish_directory
from hmrec.content import DEFAULT_PHOTO_MODEL, TAGGER_DIRECTORY
from hmrec.content.weights import BACKBONE_FILE
from hmrec.errors import UserError
from hmrec.runtime.progress import logger


def publish_model(
    directory_name: str, output_directory: Path, fit_model: Callable[[Path], dict[str, Any]]
) -> dict[str, Any]:
    """Fit a model, publish it atomically as `directory_name` in `output_directory`, and return its report.

    `fit_model` writes the weights to an empty staging directory and returns the report for model.json. An existing
    model with different content moves to the archive.
    """
    with publish_directory(output_directory / directory_name, directory_name, output_directory) as staging_directory:
        report = fit_model(staging_directory)
        write_report(staging_directory / MODEL, report)
    return report


def resolve_initial_backbone(backbone_name: str | None, output_directory: Path) -> str:
    """Return the name of the ResNet to initialise a model with, after verifying its checksum if it has a manifest.

    Without `backbone_name`, it is the tagger in `output_directory` if there is one, and otherwise the default ResNet.
    """
    if not backbone_name:
        tagger_directory = output_directory / TAGGER_DIRECTORY
        backbone_name = str(tagger_directory) if (tagger_directory / MODEL).is_file() else DEFAULT_PHOTO_MODEL
    verify_files(Path(backbone_name), BACKBONE_FILE)
    logger.info(f"Initial backbone: {backbone_name}")
    return backbone_name


def read_verified_model_report(directory_name: str, output_directory: Path, fit_command: str) -> dict[str, Any]:
    """Verify the files of the model `directory_name` in `output_directory`, and return its report.

    If there is no such model, the UserError advises to run `fit_command`.
    """
    model_directory = output_directory / directory_name
    report = read_report(model_directory / MODEL)
    if not report:
        raise UserError(f"There is no model in {model_directory}. Run `{fit_command}` to create it.")
    verify_files(model_directory)
    return report
