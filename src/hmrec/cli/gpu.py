"""`hmrec gpu-check`."""

import tempfile
from pathlib import Path

import typer

from hmrec.cli import text
from hmrec.cli.options import Overrides

app = typer.Typer()


@app.command("gpu-check")
def check_gpu(overrides: Overrides = None) -> None:
    """Train briefly on the GPU, and compare with the CPU."""
    from hmrec.runtime.backend import DEVICE
    from hmrec.synthetic import generate_shop
    from hmrec.workflows.gpu_check import require_gpu, run_trial, validate_agreement, validate_arithmetic

    require_gpu()
    validate_arithmetic("GPU")
    print(f"A matrix product, a convolution and their gradients have float32 precision on {DEVICE}.", flush=True)
    with tempfile.TemporaryDirectory(prefix="hmrec-") as temporary_directory:
        input_directory = Path(temporary_directory, "input")
        generate_shop(input_directory, scale=0.05, seed=0, days=70)
        gpu_trial = run_trial(input_directory, Path(temporary_directory, "gpu"), True, overrides or ())
        cpu_trial = run_trial(input_directory, Path(temporary_directory, "cpu"), False, overrides or ())
    trials = gpu_trial, cpu_trial
    rows = [(name, *(f"{getattr(trial, name):.4g}" for trial in trials)) for name in ("loss", "recall", "map12")]
    rows += [
        (f"{stage}, seconds", *(f"{trial.seconds_by_stage.get(stage, 0):.1f}" for trial in trials))
        for stage in gpu_trial.seconds_by_stage
    ]
    print(text.format_table(("generated data", DEVICE, "CPU"), rows))
    validate_agreement(gpu_trial, cpu_trial)
    print("The GPU agrees with the CPU.")
