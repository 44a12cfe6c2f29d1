"""The input and output directories in which a benchmark runs hmrec's commands."""

import json
from dataclasses import dataclass
from pathlib import Path

from bench.timing import Measurement, time_hmrec


@dataclass(frozen=True)
class Workspace:
    """An input directory and an output directory, both under `directory`."""

    directory: Path

    @property
    def input_directory(self) -> Path:
        """The value of `--input`."""
        return self.directory / "input"

    @property
    def output_directory(self) -> Path:
        """The value of `--output`."""
        return self.directory / "output"

    def time_command(self, *arguments: object) -> Measurement:
        """Run hmrec with `arguments` on this workspace's directories, and return its measurement."""
        return time_hmrec(*arguments, "--input", self.input_directory, "--output", self.output_directory)

    def read_stage_seconds(self, result_name: str) -> dict[str, float]:
        """Return the duration of each stage of the result `result_name`, from its metrics.json."""
        metrics = json.loads((self.output_directory / result_name / "metrics.json").read_bytes())
        return {name: usage["seconds"] for name, usage in metrics["stages"].items()}
