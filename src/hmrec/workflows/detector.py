"""Publishes and opens the garment detector of an output directory.

Modules that need TensorFlow are imported late, so that an invalid input or model is reported without that delay.
"""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from hmrec.artifacts.content_models import publish_model, read_verified_model_report, resolve_initial_backbone
from hmrec.content import DETECTOR_DIRECTORY
from hmrec.content.detection.annotations import read_annotations

if TYPE_CHECKING:
    from hmrec.content.detection.model import Detector


def fit_and_publish_detector(
    annotations_path: Path,
    output_directory: Path,
    backbone_name: str | None,
    epochs: float | None,
    hold_out: int | None,
) -> dict[str, Any]:
    """Fit a detector on the boxes in `annotations_path`, publish it in `output_directory`, and return its report.

    `backbone_name` defaults to the tagger's backbone, if there is one. `epochs` and `hold_out` are passed to
    `fit_detector`.
    """
    photos = read_annotations(annotations_path)
    from hmrec.content.detection.training import fit_detector

    initial_backbone = resolve_initial_backbone(backbone_name, output_directory)

    def fit_model(staging_directory: Path) -> dict[str, Any]:
        return fit_detector(photos, initial_backbone, staging_directory, epochs, hold_out)

    return publish_model(DETECTOR_DIRECTORY, output_directory, fit_model)


def locate_detector(output_directory: Path) -> Path:
    """Return the model directory of the detector in `output_directory`, after verifying its files."""
    read_verified_model_report(DETECTOR_DIRECTORY, output_directory, "hmrec split fit")
    return output_directory / DETECTOR_DIRECTORY


def open_detector(output_directory: Path) -> "Detector":
    """Verify and load the detector in `output_directory`."""
    model_directory = locate_detector(output_directory)
    from hmrec.content.detection.model import Detector

    return Detector.load(model_directory)
