"""Selects the Keras backend: TensorFlow, or JAX if HMREC_BACKEND=jax. Import this module before Keras."""

import os

from hmrec.runtime.libraries import BACKEND

# On a GPU, XLA would spend minutes on compiling and timing variants of each matrix product, for networks that train in
# seconds. Timed choices and atomic additions would also make results differ between runs. The user's flags come last.
_XLA_GPU_FLAGS = "--xla_gpu_autotune_level=0 --xla_gpu_enable_triton_gemm=false --xla_gpu_exclude_nondeterministic_ops"
os.environ["XLA_FLAGS"] = f"{_XLA_GPU_FLAGS} {os.environ.get('XLA_FLAGS', '')}"

if BACKEND == "jax":
    from hmrec.runtime.jax import GPU, GPU_HAS_BFLOAT16, evaluate_with_gradients, keras, trace_function
else:
    from hmrec.runtime.tensorflow import GPU, GPU_HAS_BFLOAT16, evaluate_with_gradients, keras, trace_function

DEVICE = GPU or "the CPU"  # the device's name in messages

__all__ = ["DEVICE", "GPU", "GPU_HAS_BFLOAT16", "evaluate_with_gradients", "keras", "trace_function"]
