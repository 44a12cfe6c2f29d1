"""Imports Keras with the JAX backend, and detects the GPU."""

import os
from collections.abc import Callable
from typing import Any

os.environ["KERAS_BACKEND"] = "jax"
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")

import jax
import keras

jax.config.update("jax_default_matmul_precision", "highest")  # disables TF32

_device = jax.devices()[0]
GPU: str | None = _device.device_kind if _device.platform == "gpu" else None
GPU_HAS_BFLOAT16 = float(getattr(_device, "compute_capability", 0)) >= 8


def trace_function(function: Callable[..., Any], xla: bool) -> Callable[..., Any]:
    """Return `function` compiled if `xla` is true, in which case it must take its weights as arguments.

    Otherwise it runs eagerly, because tracing would turn the weights that it reads into constants.
    """
    return jax.jit(function) if xla else lambda *inputs: function(*jax.device_put(inputs))


def evaluate_with_gradients(operation: Callable[..., Any], operands: list[Any], device: str) -> list[Any]:
    """Return `operation(*operands)` on `device`, "CPU" or "GPU", and the gradients of half its squared norm."""
    result, backpropagate = jax.vjp(operation, *jax.device_put(operands, jax.devices(device.lower())[0]))
    return jax.device_get([result, *backpropagate(result)])


__all__ = ["GPU", "GPU_HAS_BFLOAT16", "evaluate_with_gradients", "keras", "trace_function"]
