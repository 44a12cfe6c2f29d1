"""`hmrec gpu-check`: the GPU's arithmetic, and a short run on it, must agree with the CPU's."""

import json
import os
import re
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from hmrec.artifacts.layout import METRICS
from hmrec.errors import UserError
from hmrec.rankers.ranker import TRAINING_REPORT_FILE
from hmrec.runtime.backend import GPU, evaluate_with_gradients, keras
from hmrec.runtime.libraries import BACKEND

_TRIAL_TOLERANCE = 0.05  # relative; rounding differences accumulate, so the devices diverge like two seeds
_ARITHMETIC_TOLERANCE = 1e-4  # relative to the largest value; the error of TF32 is about three times as large
_LIST_GPUS_CODE = "import tensorflow as tf; tf.config.list_physical_devices('GPU')"


@dataclass(frozen=True)
class Trial:
    """The final training loss, the validation metrics and the durations of one short run."""

    loss: float
    recall: float
    map12: float
    seconds_by_stage: dict[str, float]  # the last is "total"


def require_gpu() -> None:
    """Raise a UserError with the backend's diagnostics unless a GPU is available."""
    if GPU:
        return
    if BACKEND == "jax":
        raise UserError("JAX sees no GPU. It needs NVIDIA's driver, and the CUDA plugin: `pip install 'jax[cuda13]'`.")
    # TensorFlow logs the cause once per process, and names a missing library only at this log level.
    verbose_environment = {"TF_CPP_MIN_LOG_LEVEL": "0", "TF_CPP_VMODULE": "dso_loader=1"}
    command = [sys.executable, "-P", "-c", _LIST_GPUS_CODE]
    environment = os.environ | verbose_environment
    stderr = subprocess.run(command, env=environment, capture_output=True, text=True, errors="replace").stderr
    raise UserError(
        "TensorFlow sees no GPU. It needs Linux, NVIDIA's driver, and the CUDA libraries of `make setup GPU=1`."
        + "".join(f"\n  tensorflow: {reason}" for reason in parse_gpu_messages(stderr))
    )


def parse_gpu_messages(startup_log: str) -> list[str]:
    """Return the distinct messages in TensorFlow's `startup_log` that explain why no GPU is used."""
    messages = re.findall(r"^[IWEF]\d{4} [^\]\n]*\] (.*)", startup_log, re.MULTILINE)
    gpu_messages = filter(re.compile(r"(?i)gpu|cuda|cuInit|driver|could not load").search, messages)
    return list(dict.fromkeys(message for message in gpu_messages if not message.startswith("Successfully")))


def validate_arithmetic(device: str) -> None:
    """Raise a UserError unless float32 results and gradients on `device` match those on the CPU.

    A convolution is included because only it loads cuDNN, and the experiment of `run_trial` has none.
    """
    rng = np.random.default_rng(0)
    operations = {
        "matrix product": (keras.ops.matmul, (256, 256), (256, 256)),
        "convolution": (partial(keras.ops.conv, padding="same"), (8, 16, 16, 64), (3, 3, 64, 64)),
    }
    for name, (operation, *shapes) in operations.items():
        operands = [rng.standard_normal(shape, np.float32) for shape in shapes]
        try:
            actual_arrays = evaluate_with_gradients(operation, operands, device)
        except Exception as error:  # the backends' errors have no common base class
            raise UserError(f"A {name} fails on the {device}. See docs/hardware.md.\n  {BACKEND}: {error}") from error
        expected_arrays = evaluate_with_gradients(operation, operands, "CPU")
        pairs = zip(actual_arrays, expected_arrays, strict=True)
        relative_error = np.max(
            [np.abs(actual - expected).max() / np.abs(expected).max() for actual, expected in pairs]
        )
        if not relative_error <= _ARITHMETIC_TOLERANCE:
            raise UserError(
                f"A {name} on the {device} has a relative error of {relative_error:.1e}; "
                f"expected at most {_ARITHMETIC_TOLERANCE:.0e} in float32."
            )


def run_trial(input_directory: Path, output_directory: Path, on_gpu: bool, overrides: Sequence[str] = ()) -> Trial:
    """Validate experiment 003 with `overrides` on `input_directory`, and write its result to `output_directory`.

    It runs in a subprocess, because a backend selects its devices once per process. Without `on_gpu`, it uses the CPU.
    """
    command = [sys.executable, "-m", "hmrec", "run", "003", "--validate-only", f"--input={input_directory}"]
    command += [f"--output={output_directory}", *(f"--set={override}" for override in overrides)]
    device_environment = {} if on_gpu else {"CUDA_VISIBLE_DEVICES": "-1", "JAX_PLATFORMS": "cpu"}
    exit_code = subprocess.run(command, env=os.environ | device_environment, stdout=subprocess.DEVNULL).returncode
    if exit_code:
        raise UserError(f"The run on the {'GPU' if on_gpu else 'CPU'} failed with exit code {exit_code}.")
    result_directory = next(output_directory.glob("003_*"))
    metrics = json.loads((result_directory / METRICS).read_bytes())
    losses = json.loads((result_directory / "validation_model" / TRAINING_REPORT_FILE).read_bytes())["loss"]
    seconds_by_stage = {name: usage["seconds"] for name, usage in (metrics["stages"] | {"total": metrics}).items()}
    return Trial(losses[-1], metrics["recall"]["list"], metrics["map12"], seconds_by_stage)


def validate_agreement(gpu_trial: Trial, cpu_trial: Trial) -> None:
    """Raise a UserError if the loss or recall of `gpu_trial` and `cpu_trial` differ by over `_TRIAL_TOLERANCE`."""
    for metric_name in ("loss", "recall"):
        actual = getattr(gpu_trial, metric_name)
        expected = getattr(cpu_trial, metric_name)
        if not abs(actual / expected - 1) <= _TRIAL_TOLERANCE:
            raise UserError(
                f"The GPU's {metric_name} is {actual:.4g}; expected within {_TRIAL_TOLERANCE:.0%} "
                f"of the CPU's {expected:.4g}. Try `--set transformer.precision=float32`."
            )
