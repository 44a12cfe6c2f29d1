"""Numba kernels use an on-disk cache, and also work where none can be written."""

import os
import shutil
import subprocess
import sys

from helpers import ROOT

from hmrec.kernels import compute_ranks

SCRIPT = """
import importlib, sys
import numpy as np
from hmrec.kernels import compute_ranks

for module_name in sys.argv[1:]:
    importlib.import_module(module_name)
print(compute_ranks(np.array([[1.0, 3.0, 2.0]])).tolist(), compute_ranks.stats.cache_path)
"""


def test_kernels_are_cached_by_default():
    assert compute_ranks.stats.cache_path


def test_kernels_import_and_run_without_writable_cache_directory(tmp_path):
    package = shutil.copytree(ROOT / "src/hmrec", tmp_path / "hmrec", ignore=shutil.ignore_patterns("__pycache__"))
    # A regular file at each cache directory's path blocks root too, which ignores permission bits.
    for directory in {path.parent for path in package.rglob("*.py")}:
        (directory / "__pycache__").touch()
    home = tmp_path / "home"
    home.touch()
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("NUMBA_", "XDG_"))}
    environment |= {"HOME": str(home), "PYTHONPATH": str(tmp_path)}
    module_names = [
        ".".join(path.relative_to(tmp_path).with_suffix("").parts)
        for path in package.rglob("*.py")
        if any(keyword in path.read_text() for keyword in ("import numba", "from numba", "compile_kernel"))
    ]
    command = [sys.executable, "-c", SCRIPT, *module_names]
    process = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert process.stdout == "[[2, 0, 1]] None\n", process.stderr
