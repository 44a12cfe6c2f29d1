"""Resolves the name of a pretrained model to a local directory, and downloads the model if necessary."""

from functools import cache
from pathlib import Path

from hmrec.content.optional_imports import import_optional_module
from hmrec.errors import UserError


def resolve_model_directory(model_name: str, required_file: str, *optional_patterns: str) -> Path:
    """Return `model_name` if it is a directory, and otherwise a local copy of that Hugging Face model.

    Args:
        model_name: A directory, or the name of a model on the Hugging Face hub.
        required_file: The relative path of a file that the model must have.
        optional_patterns: Glob patterns of further files to download.
    """
    model_directory = Path(model_name)
    if not model_directory.is_dir():
        model_directory = _download_model(model_name, (required_file, *optional_patterns))
    if not (model_directory / required_file).is_file():
        raise UserError(f"The model {model_name} has no {required_file}.")
    return model_directory


@cache
def _download_model(model_name: str, file_patterns: tuple[str, ...]) -> Path:
    hub = import_optional_module("huggingface_hub")
    try:
        return Path(hub.snapshot_download(model_name, allow_patterns=list(file_patterns)))
    except (OSError, ValueError) as error:
        cause = str(error).strip().splitlines()[0]
        raise UserError(
            f"The model '{model_name}' is not a directory, and could not be downloaded from Hugging Face: {cause}"
        ) from error
