"""Measurement of the time and memory of a process or a function."""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass

_MAXRSS_UNIT_BYTES = 1 if sys.platform == "darwin" else 1024


@dataclass(frozen=True)
class Measurement:
    """A wall time, and the peak resident memory if it was measured."""

    seconds: float
    peak_gb: float | None = None

    def __str__(self) -> str:
        if self.seconds < 0.1:
            duration = f"{self.seconds * 1000:.0f} ms"
        elif self.seconds < 100:
            duration = f"{self.seconds:.1f} s"
        else:
            duration = f"{self.seconds:,.0f} s"
        return f"{duration}, {self.peak_gb:.1f} GB" if self.peak_gb else duration


Measurements = Iterator[tuple[str, Measurement]]  # each with its row label


def time_python(*arguments: object) -> Measurement:
    """Run Python with `arguments` in a new process, and return its measurement. Exits if the process fails."""
    command = [sys.executable, *map(str, arguments)]
    start_time = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, wait_status, usage = os.wait4(process.pid, 0)
    if wait_status:
        sys.exit(f"Exit code {os.waitstatus_to_exitcode(wait_status)}, expected 0: {' '.join(command)}")
    return Measurement(time.perf_counter() - start_time, usage.ru_maxrss * _MAXRSS_UNIT_BYTES / 1e9)


def time_hmrec(*arguments: object) -> Measurement:
    """Run the hmrec command line with `arguments` in a new process, and return its measurement."""
    return time_python("-m", "hmrec", *arguments)


def time_call(function: Callable[[], object]) -> float:
    """Call `function`, and return the wall time in seconds."""
    start_time = time.perf_counter()
    function()
    return time.perf_counter() - start_time


def print_peer_comparison(task: str, hmrec_seconds: float, peer_label: str, peer_seconds: float) -> None:
    """Print a Markdown table of the times of hmrec and of the peer `peer_label` on `task`, and their ratio."""
    print(f"| {task} | time | ratio |\n|---|---|---|")
    print(f"| hmrec | {Measurement(hmrec_seconds)} | 1 |")
    print(f"| {peer_label} | {Measurement(peer_seconds)} | {peer_seconds / hmrec_seconds:.1f} |")
