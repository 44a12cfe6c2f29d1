"""Digests of values, for cache keys."""

import dataclasses
import inspect
import json
import pickle
import sys
import uuid
from collections.abc import Mapping
from functools import cache
from importlib import metadata
from typing import Any

import numpy as np
import xxhash

from hmrec.cache.code import compute_code_digest, is_builtin
from hmrec.runtime.experiment_imports import is_custom_module
from hmrec.runtime.libraries import LIBRARIES


@cache
def get_versions() -> dict[str, str]:
    """Return the versions of Python and of the libraries that a result depends on."""
    return {name: metadata.version(name) for name in LIBRARIES} | {"python": sys.version.split()[0]}


def compute_digest(value: object) -> str:
    """Return a digest of `value`, of the code of each hmrec class or function in it, and of the library versions."""
    return _hash_json([_encode(value, include_code=True), get_versions()])


def compute_stable_digest(value: object) -> str:
    """Return a digest of `value` alone, which can be stored. It is random if `value` cannot be serialised."""
    try:
        return _hash_json(_encode(value, include_code=False))
    except RecursionError:
        return uuid.uuid4().hex


def _hash_json(value: object) -> str:
    return xxhash.xxh3_128_hexdigest(json.dumps(value).encode())


def _encode(value: Any, include_code: bool) -> Any:
    """Convert `value` to JSON types. Classes and functions are represented by name."""
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, Mapping):
        return {"items": _encode(list(value.items()), include_code)}
    if isinstance(value, list | tuple):
        return [_encode(item, include_code) for item in value]
    if isinstance(value, set | frozenset):
        return {"set": sorted(_encode(list(value), include_code), key=json.dumps)}
    if isinstance(value, np.ndarray) and value.dtype != object:
        return [str(value.dtype), value.shape, xxhash.xxh3_128_hexdigest(value.tobytes())]
    # A lambda or nested function has "<" in its qualified name, which does not identify it.
    if inspect.isclass(value) or (inspect.isfunction(value) and "<" not in value.__qualname__):
        has_code_digest = include_code and is_builtin(value)
        return [value.__qualname__, compute_code_digest(value.__module__) if has_code_digest else None]
    if dataclasses.is_dataclass(value):
        fields = {field.name: getattr(value, field.name, None) for field in dataclasses.fields(value)}
        return _encode((type(value), fields), include_code)
    if hasattr(value, "__dict__") and is_custom_module(type(value).__module__):
        return _encode((type(value), vars(value)), include_code)
    try:
        return xxhash.xxh3_128_hexdigest(pickle.dumps(value))
    except Exception:  # a closure or an open connection: it may have changed, so it must never match
        return uuid.uuid4().hex
