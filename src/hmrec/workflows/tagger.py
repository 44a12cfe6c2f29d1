"""Publishes and opens the tagger of an output directory.

Modules that need TensorFlow are imported late, so that a missing input or model is reported without that delay.
"""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from hmrec.artifacts.content_models import publish_model, read_verified_model_report
from hmrec.content import TAGGER_DIRECTORY
from hmrec.ingest.entity_tables import read_article_metadata

if TYPE_CHECKING:
    from hmrec.content.tagger.model import Tagger


def fit_and_publish_tagger(
    input_directory: Path, output_directory: Path, backbone_name: str, epochs: float | None, hold_out: int | None
) -> dict[str, Any]:
    """Fit a tagger on the articles in `input_directory`, publish it in `output_directory`, and return its report.

    `backbone_name`, `epochs` and `hold_out` are passed to `fit_tagger`.
    """
    article_metadata = read_article_metadata(input_directory)
    from hmrec.content.tagger.training import fit_tagger

    def fit_model(staging_directory: Path) -> dict[str, Any]:
        return fit_tagger(article_metadata, backbone_name, staging_directory, epochs, hold_out)

    return publish_model(TAGGER_DIRECTORY, output_directory, fit_model)


def open_tagger(output_directory: Path) -> "Tagger":
    """Verify and load the tagger in `output_directory`."""
    report = read_verified_model_report(TAGGER_DIRECTORY, output_directory, "hmrec tag fit")
    from hmrec.content.tagger.model import Tagger

    return Tagger.load(output_directory / TAGGER_DIRECTORY, report)
