"""Times the commands on generated shops with 25 events for each purchase."""

from pathlib import Path

from bench.timing import Measurements, time_hmrec
from bench.workspace import Workspace

# A label -> the scale that gives about that many events in `_DAY_COUNT` days.
SCALE_BY_LABEL = {"2 million events": 0.0145, "20 million events": 0.145}
_DAY_COUNT = 126


def time_events(scratch_directory: Path, scale: float, seed: int) -> Measurements:
    """Generate a shop with events, `scale` and `seed` in `scratch_directory`, and yield each command's measurement."""
    workspace = Workspace(scratch_directory)
    options = f"--scale={scale}", f"--seed={seed}", f"--days={_DAY_COUNT}"
    yield "`generate --events`", time_hmrec("generate", workspace.input_directory, "--events", *options)
    yield "`prepare`", workspace.time_command("prepare")
    # A fixed number of periods makes the sizes comparable. Item2Vec reads no events.
    settings = "--set=max_periods=2", "--set=without=item2vec"
    yield (
        "`run 004 --validate-only`, on two periods and without Item2Vec",
        workspace.time_command("run", "004", "--validate-only", *settings),
    )
