"""Training and scoring with HMREC_BACKEND=jax."""

import os
from importlib.util import find_spec

import pytest
from helpers import get_directory_arguments, read_json, run_cli_process, write_experiment

# Keras selects its backend once per process, so the experiment runs in a subprocess and checks the backend there.
EXPERIMENT = """
from hmrec.candidates import Popular, Repurchase
from hmrec.pipeline import Experiment
from hmrec.rankers import Transformer
from hmrec.runtime.backend import keras

assert keras.backend.backend() == "jax"
experiment = Experiment([Repurchase(), Popular()], Transformer(width=16, max_history=8), list_size=30)
"""


@pytest.mark.skipif(find_spec("jax") is None, reason="JAX is not installed")
def test_transformer_trains_and_scores_on_jax(small_input, tmp_path, quick_compile):
    experiment_directory = write_experiment(tmp_path / "on_jax", EXPERIMENT)
    arguments = get_directory_arguments(small_input, tmp_path / "output")
    environment = os.environ | {"HMREC_BACKEND": "jax"}
    process = run_cli_process("run", experiment_directory, "--validate-only", *arguments, env=environment)
    assert process.returncode == 0, process.stderr
    result_directory = tmp_path / "output/on_jax"
    loss_curve = read_json(result_directory / "validation_model/training.json")["loss"]
    assert loss_curve[-1] < 0.9 * loss_curve[0]
    assert read_json(result_directory / "metrics.json")["map12"] > 0.2
