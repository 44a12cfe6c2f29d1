"""The lazy import of LightGBM."""

import logging
import os
from typing import Any

from hmrec.errors import UserError


def import_lightgbm() -> Any:
    """Return the `lightgbm` module, with its log redirected from stdout to a debug logger."""
    os.environ.setdefault("GOMP_SPINCOUNT", "1000")  # by default, idle threads busy-wait and starve other processes
    try:
        import lightgbm
    except OSError as error:
        raise UserError(f"LightGBM needs OpenMP: `apt install libgomp1` or `brew install libomp`. ({error})") from error
    lightgbm.register_logger(logging.getLogger("hmrec.lightgbm.quiet"), "debug", "debug")
    return lightgbm
