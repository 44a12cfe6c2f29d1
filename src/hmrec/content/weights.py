"""Reads and writes network weights as safetensors files."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from hmrec.arrays import Array
from hmrec.content.optional_imports import import_optional_module
from hmrec.content.pretrained import resolve_model_directory
from hmrec.errors import UserError

# The weight files in a model directory.
BACKBONE_FILE = "model.safetensors"
HEAD_FILE = "head.safetensors"


def resolve_backbone_path(model_name: str) -> Path:
    """Return the path of the ResNet weights of `model_name`, which is a directory or a Hugging Face model."""
    return resolve_model_directory(model_name, BACKBONE_FILE) / BACKBONE_FILE


def read_weights(path: Path) -> dict[str, Array]:
    """Return the arrays in the safetensors file `path`, by key."""
    try:
        return import_optional_module("safetensors.numpy").load(path.read_bytes())
    except (import_optional_module("safetensors").SafetensorError, KeyError) as error:
        raise UserError(f"{path} is damaged, or has a dtype that numpy does not support ({error}).") from error


def write_weights(path: Path, weights: Mapping[str, Array]) -> None:
    """Write the arrays in `weights` to the safetensors file `path`."""
    path.write_bytes(import_optional_module("safetensors.numpy").save(dict(weights)))


def pack_weights(weights: Sequence[Array]) -> dict[str, Array]:
    """Key the list `weights` of a Keras model by index ("0", "1", ...), because safetensors stores no lists."""
    return {str(index): values for index, values in enumerate(weights)}


def unpack_weights(packed_weights: Mapping[str, Array], weight_count: int) -> list[Array]:
    """Return the first `weight_count` arrays of `packed_weights` in order: the inverse of `pack_weights`."""
    return [packed_weights[str(index)] for index in range(weight_count)]
