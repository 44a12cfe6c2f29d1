"""The libraries whose versions a result depends on."""

import os

BACKEND = "jax" if os.environ.get("HMREC_BACKEND") == "jax" else "tensorflow"
LIBRARIES = ("hmrec", "numpy", "scipy", "polars", "numba", BACKEND, "keras", "lightgbm")
