"""Every cell of notebooks/kaggle.ipynb runs, with a stub for pip."""

import builtins
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import ROOT, TRANSACTIONS_FILE, read_json

from hmrec.kaggle.client import COMPETITION

CODE_CELLS = [cell for cell in read_json(ROOT / "notebooks/kaggle.ipynb")["cells"] if cell["cell_type"] == "code"]


def import_standard_library(name, *arguments):
    assert name.partition(".")[0] in sys.stdlib_module_names, f"A cell imports {name}, which pip may have replaced."
    return builtins.__import__(name, *arguments)


def run_notebook(root_directory):
    """Run the cells with their absolute paths moved under `root_directory`, and with a faster base experiment."""
    replacements = {
        '"/tmp/': f'"{root_directory}/',
        '"/kaggle/': f'"{root_directory}/kaggle/',
        'load_experiment("005")': 'load_experiment("004", {"lightgbm.trees": 5, "train_periods": 1})',
    }
    namespace = {"__builtins__": vars(builtins) | {"__import__": import_standard_library}}
    for cell in CODE_CELLS:
        source = "".join(cell["source"])
        for original, replacement in replacements.items():
            source = source.replace(original, replacement)
        first_line, _, body = source.partition("\n")
        if first_line.startswith("%%writefile "):
            Path(first_line.removeprefix("%%writefile ")).write_text(body)
        else:
            exec(source, namespace)


def attach_input(root_directory, relative_path, source_directory):
    mount_path = root_directory / "kaggle/input" / relative_path
    mount_path.parent.mkdir(parents=True, exist_ok=True)
    mount_path.symlink_to(source_directory)
    return mount_path


@pytest.fixture
def pip_stub(tmp_path, monkeypatch):
    """The script that `python -m pip` runs. It records its arguments in the working directory."""
    stub_directory = tmp_path / "stubs"
    stub_directory.mkdir()
    script = stub_directory / "pip.py"
    script.write_text("import json, pathlib, sys; pathlib.Path('pip.json').write_text(json.dumps(sys.argv[1:]))")
    monkeypatch.setenv("PYTHONPATH", str(stub_directory), prepend=os.pathsep)
    working_directory = tmp_path / "kaggle/working"
    working_directory.mkdir(parents=True)
    monkeypatch.chdir(working_directory)
    return script


def test_notebook_is_stored_without_outputs():
    assert not any(cell["outputs"] for cell in CODE_CELLS)


def test_notebook_installs_and_writes_submission_with_custom_feature(pip_stub, input_directory, tmp_path, capsys):
    repository = attach_input(tmp_path, "datasets/owner/hmrec", ROOT)
    attach_input(tmp_path, f"competitions/{COMPETITION}", input_directory)
    run_notebook(tmp_path)
    assert json.loads(Path("pip.json").read_text()) == ["install", "--quiet", str(repository)]
    result_directory = tmp_path / "hmrec/mine"
    assert Path("submission.csv").read_bytes() == (result_directory / "submission.csv").read_bytes()
    assert "colour_taste" in read_json(result_directory / "submission_model/training.json")["features"]
    output = capsys.readouterr().out
    assert "Validating on" in output
    assert "valid submission" in output
    assert f"Local MAP@12 {read_json(result_directory / 'metrics.json')['map12']:.5f}" in output


def test_failed_install_stops_notebook(pip_stub, input_directory, tmp_path, capsys):
    attach_input(tmp_path, "hmrec", ROOT)
    attach_input(tmp_path, COMPETITION, input_directory)
    pip_stub.write_text("raise SystemExit('No matching distribution')")
    with pytest.raises(subprocess.CalledProcessError, match="'pip', 'install'"):
        run_notebook(tmp_path)
    assert "No matching distribution" in capsys.readouterr().out


def test_failed_run_stops_notebook(pip_stub, input_copy, tmp_path, capsys):
    attach_input(tmp_path, "hmrec", ROOT)
    attach_input(tmp_path, COMPETITION, input_copy)
    (input_copy / TRANSACTIONS_FILE).write_text("")
    with pytest.raises(subprocess.CalledProcessError, match="'hmrec', 'run'"):
        run_notebook(tmp_path)
    assert TRANSACTIONS_FILE in capsys.readouterr().out


def test_missing_attachment_is_named(pip_stub, tmp_path):
    attach_input(tmp_path, "hmrec", ROOT)
    with pytest.raises(FileNotFoundError, match=COMPETITION):
        run_notebook(tmp_path)
