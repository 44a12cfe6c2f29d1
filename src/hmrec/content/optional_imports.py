"""Imports the optional dependencies of the `content` extra."""

import importlib
import os
import sys
from typing import Any

from hmrec.errors import UserError


def import_optional_module(module_name: str) -> Any:
    """Import `module_name` with telemetry disabled. Raise a UserError if the `content` extra is not installed."""
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # onnxruntime reads it at import
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "0" if sys.stderr.isatty() else "1")
    try:
        return importlib.import_module(module_name)
    except ImportError as error:
        raise UserError(
            f"Photos and text need the content extra ({error}). In the checkout, run `pip install '.[content]'`."
        ) from error
