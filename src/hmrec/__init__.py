"""A recommender for Kaggle's H&M Personalized Fashion Recommendations."""

from importlib import import_module
from typing import Any

_PUBLIC_NAMES = ("Result", "Tables", "backtest", "load_experiment", "run")


def __getattr__(name: str) -> Any:
    """Import `hmrec.api` on first use, so that `hmrec --help` starts quickly."""
    if name not in _PUBLIC_NAMES:
        raise AttributeError(f"module 'hmrec' has no attribute '{name}'")
    return getattr(import_module("hmrec.api"), name)
