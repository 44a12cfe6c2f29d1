"""Loads a pretrained ONNX text embedding model with fastembed."""

from functools import lru_cache
from pathlib import Path
from typing import Any

from hmrec.content.optional_imports import import_optional_module
from hmrec.content.pretrained import resolve_model_directory
from hmrec.errors import UserError
from hmrec.runtime.threads import get_core_count

ONNX_FILE = "onnx/model.onnx"
_REGISTERED_NAME = __name__  # of the entry in fastembed's model registry


def resolve_text_model_directory(model_name: str) -> Path:
    """Return the directory with the ONNX and tokenizer files of `model_name`: a directory or a Hugging Face model."""
    return resolve_model_directory(model_name, ONNX_FILE, "*.json")


@lru_cache(maxsize=1)
def load_text_model(model_directory: Path) -> Any:
    """Return a `fastembed.TextEmbedding` for the model in `model_directory`, with mean pooling and unit norm."""
    embedding_class = import_optional_module("fastembed").TextEmbedding
    descriptions = import_optional_module("fastembed.common.model_description")
    if not any(entry["model"] == _REGISTERED_NAME for entry in embedding_class.list_supported_models()):
        # One entry serves every directory: with `specific_model_path`, fastembed reads neither `sources` nor `dim`.
        embedding_class.add_custom_model(
            _REGISTERED_NAME,
            pooling=descriptions.PoolingType.MEAN,
            normalization=True,
            sources=descriptions.ModelSource(hf=_REGISTERED_NAME),
            dim=1,
        )
    try:
        return embedding_class(_REGISTERED_NAME, specific_model_path=str(model_directory), threads=get_core_count())
    except Exception as error:  # onnxruntime's errors share no narrower base class
        raise UserError(f"{model_directory} is not a complete ONNX text model: {error}") from error
