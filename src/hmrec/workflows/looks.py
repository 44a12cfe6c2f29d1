"""Publishes and opens the looks model of an output directory."""

import shutil
from pathlib import Path
from typing import Any

from hmrec.artifacts.content_models import publish_model, read_verified_model_report, resolve_initial_backbone
from hmrec.content import LOOKS_DIRECTORY
from hmrec.content.looks.model import LooksModel
from hmrec.content.vectors import get_photo_vectors
from hmrec.content.weights import BACKBONE_FILE, HEAD_FILE, resolve_backbone_path, write_weights
from hmrec.data.snapshot import Snapshot
from hmrec.ingest.loading import open_dataset
from hmrec.workflows.detector import open_detector


def fit_and_publish_looks(
    snapshot: Snapshot, output_directory: Path, backbone_name: str | None = None, worn_directory: Path | None = None
) -> None:
    """Fit a looks model on the baskets of `snapshot`, and publish it in `output_directory`.

    Args:
        snapshot: The transactions and articles to train on.
        output_directory: Receives the model directory, which has its own copy of the backbone.
        backbone_name: A directory or a Hugging Face model. By default the tagger's backbone, if there is one.
        worn_directory: Photos of dressed people, for additional pairs. It requires a detector in `output_directory`.
    """
    # Imported here, so that opening a model with cached embeddings does not load TensorFlow.
    from hmrec.content.looks.training import fit_head
    from hmrec.content.looks.worn_pairs import embed_worn_pairs

    initial_backbone = resolve_initial_backbone(backbone_name, output_directory)

    def fit_model(staging_directory: Path) -> dict[str, Any]:
        backbone_path = staging_directory / BACKBONE_FILE
        shutil.copyfile(resolve_backbone_path(initial_backbone), backbone_path)
        worn_vectors = None
        if worn_directory:
            worn_vectors = embed_worn_pairs(worn_directory, open_detector(output_directory), backbone_path)
        photo_vectors = get_photo_vectors(snapshot, initial_backbone, required=True)
        write_weights(staging_directory / HEAD_FILE, fit_head(snapshot, photo_vectors, worn_vectors))
        worn_pair_count = 0 if worn_vectors is None else len(worn_vectors)
        return {"weights": initial_backbone, "days": snapshot.cutoff, "worn_pairs": worn_pair_count}

    publish_model(LOOKS_DIRECTORY, output_directory, fit_model)


def open_looks_model(input_directory: Path, output_directory: Path) -> LooksModel:
    """Verify the looks model in `output_directory`, and apply it to the articles in `input_directory`."""
    read_verified_model_report(LOOKS_DIRECTORY, output_directory, "hmrec look fit")
    return LooksModel(output_directory / LOOKS_DIRECTORY, open_dataset(input_directory, output_directory))
