"""The entry point of `make bench`, which prints the tables of docs/performance.md."""

import subprocess
import sys
import tempfile
from collections.abc import Callable
from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from bench.commands import time_commands
from bench.events import SCALE_BY_LABEL, time_events
from bench.small import time_small_datasets
from bench.timing import Measurements

Suite = StrEnum("Suite", ["commands", "small", "events", "content", "search", "trees", "attention"])
Benchmark = Callable[[Path], Measurements]  # takes a scratch directory

_DEFAULT_SCALES = (0.1, 1)
_MAX_SMALL_SCALE = 0.1  # up to this scale, the expensive commands are timed without --everything


def run_benchmarks(
    output: Annotated[Path, typer.Option(help="Directory for scratch files: over 17 GB at scale 1.")] = Path("output"),
    scale: Annotated[list[float] | None, typer.Option(help="Dataset scale; repeatable. [default: 0.1 and 1]")] = None,
    only: Annotated[list[Suite] | None, typer.Option(help="Suite to run; repeatable. [default: all]")] = None,
    everything: Annotated[
        bool, typer.Option(help="Also time the expensive commands above scale 0.1. Needs hours, and 60 GB.")
    ] = False,
    seed: int = 7,
) -> None:
    """Run the benchmark suites, and print their results as Markdown tables."""
    output.mkdir(parents=True, exist_ok=True)
    for suite in only or Suite:
        if suite == Suite.commands:
            benchmarks: dict[str, Benchmark] = {
                f"scale {dataset_scale:g}": partial(
                    time_commands,
                    scale=dataset_scale,
                    seed=seed,
                    include_expensive=everything or dataset_scale <= _MAX_SMALL_SCALE,
                )
                for dataset_scale in scale or _DEFAULT_SCALES
            }
            _print_table(benchmarks, output)
        elif suite == Suite.small:
            _print_table({"small datasets": partial(time_small_datasets, seed=seed)}, output)
        elif suite == Suite.events:
            benchmarks = {label: partial(time_events, scale=size, seed=seed) for label, size in SCALE_BY_LABEL.items()}
            _print_table(benchmarks, output)
        elif suite == Suite.content:
            # Imported late, because a child process's peak memory starts at this process's memory.
            from bench.content import time_content

            _print_table({"with photos": partial(time_content, seed=seed)}, output)
        else:
            subprocess.run([sys.executable, "-m", f"bench.{suite}"], check=True)
        print(flush=True)


def _print_table(benchmarks: dict[str, Benchmark], output_directory: Path) -> None:
    """Run `benchmarks` in scratch directories under `output_directory`, and print a table with a column for each."""
    rows: dict[str, dict[str, object]] = {}
    for column, benchmark in benchmarks.items():
        with tempfile.TemporaryDirectory(dir=output_directory, prefix="scratch-") as scratch_directory:
            for label, measurement in benchmark(Path(scratch_directory)):
                rows.setdefault(label, {})[column] = measurement
                print(f"{column} | {label} | {measurement}", file=sys.stderr)
    print("| generated dataset |", *(f"{column} |" for column in benchmarks))
    print("|---" * (1 + len(benchmarks)) + "|")
    for label, measurements in rows.items():
        print(f"| {label} |", *(f"{measurements.get(column, '')} |" for column in benchmarks))


if __name__ == "__main__":
    typer.run(run_benchmarks)
