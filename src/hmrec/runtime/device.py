"""Identifies the device that networks run on, without importing Keras where there can be no GPU."""

import shutil
from pathlib import Path
from typing import NamedTuple

_DRIVER_FILES = ("/dev/nvidiactl", "/dev/dxg")  # Linux; WSL


class Device(NamedTuple):
    """The name and capabilities of the device that networks run on."""

    gpu_name: str | None
    supports_bfloat16: bool


def get_device() -> Device:
    """Return the device in use. Its `gpu_name` is None for the CPU."""
    if not shutil.which("nvidia-smi") and not any(Path(file).exists() for file in _DRIVER_FILES):
        return Device(gpu_name=None, supports_bfloat16=False)
    from hmrec.runtime.backend import GPU, GPU_HAS_BFLOAT16

    return Device(GPU, GPU_HAS_BFLOAT16)


def resolve_precision(precision: str) -> str:
    """Return the Keras dtype policy that the setting `precision` means on this device."""
    if precision != "auto":
        return precision
    return "mixed_bfloat16" if get_device().supports_bfloat16 else "float32"
