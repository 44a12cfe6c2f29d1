"""Imports TensorFlow and Keras without their start-up messages."""

import os
import sys
import tempfile
from collections.abc import Callable
from typing import Any

from hmrec.runtime.threads import get_core_count

os.environ["KERAS_BACKEND"] = "tensorflow"
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")
# TensorFlow may use every core, because hmrec's threads block while it runs their operations.
os.environ.setdefault("TF_NUM_INTRAOP_THREADS", str(get_core_count()))

# The first messages come from C++ before any log level applies, so file descriptor 2 (stderr) is redirected.
sys.stderr.flush()
_original_stderr = os.dup(2)
with tempfile.TemporaryFile() as _discarded_output:
    os.dup2(_discarded_output.fileno(), 2)
    try:
        import keras
        import tensorflow as tf

        _gpus = tf.config.list_physical_devices("GPU")
    finally:
        os.dup2(_original_stderr, 2)
        os.close(_original_stderr)
tf.get_logger().setLevel("ERROR")
# TF32, the default from RTX 30 on, keeps 10 of the 23 bits of a float32 in products and convolutions.
tf.config.experimental.enable_tensor_float_32_execution(False)

_gpu_details = tf.config.experimental.get_device_details(_gpus[0]) if _gpus else {}
GPU: str | None = _gpu_details.get("device_name", "the GPU") if _gpus else None
GPU_HAS_BFLOAT16 = _gpu_details.get("compute_capability", (0, 0)) >= (8, 0)


def trace_function(function: Callable[..., Any], xla: bool) -> Callable[..., Any]:
    """Return `function` as a graph. If `xla` is true it is compiled, and must take its weights as arguments."""
    return tf.function(function, jit_compile=xla, autograph=False)


def evaluate_with_gradients(operation: Callable[..., Any], operands: list[Any], device: str) -> list[Any]:
    """Return `operation(*operands)` on `device`, "CPU" or "GPU", and the gradients of half its squared norm."""
    with tf.device(device):
        with tf.GradientTape() as tape:
            tensors = [tf.constant(operand) for operand in operands]
            tape.watch(tensors)
            result = operation(*tensors)
        return [tensor.numpy() for tensor in (result, *tape.gradient(result, tensors, output_gradients=result))]


__all__ = ["GPU", "GPU_HAS_BFLOAT16", "evaluate_with_gradients", "keras", "tf", "trace_function"]
