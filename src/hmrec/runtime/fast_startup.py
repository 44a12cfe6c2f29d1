"""Reduces start-up time for a process that scores one customer, where imports and compilation dominate."""

import atexit
import gc
import sys
import threading

_BLOCKED_MODULES = ("pandas", "sklearn", "matplotlib")  # optional imports of Keras and LightGBM, not needed to score
EAGER_MODE = threading.Event()  # if set, networks run without compilation


def enable_fast_startup() -> None:
    """Disable compilation, garbage collection and optional imports, unless Keras has already been imported.

    Call this only if no custom code will run, since that may need the blocked modules.
    """
    if "keras" not in sys.modules:
        EAGER_MODE.set()
        gc.disable()  # the collector would traverse all of TensorFlow's objects, during the import and at exit
        atexit.register(gc.freeze)
        for name in _BLOCKED_MODULES:
            sys.modules.setdefault(name, None)  # type: ignore[arg-type]
