"""The arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

INPUT, OUTPUT = Path("input"), Path("output")  # the default directories

RUN_HELP = "A finished run: its number or its directory. Opening it runs any custom code saved in it."

Exp = Annotated[str, typer.Argument(metavar="EXP", help="An experiment's number (003), name or directory.")]
Input = Annotated[Path, typer.Option("--input", metavar="DIR", help="The directory with the tables. It is only read.")]
Output = Annotated[Path, typer.Option("--output", metavar="DIR", help="The directory for results and the cache.")]
Overrides = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="NAME=VALUE", help="Change a setting, such as horizon=1 or transformer.width=128."),
]
Sample = Annotated[
    float | None, typer.Option(metavar="SHARE", help="Train on and score only this share of the customers.")
]
Scheduler = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Distribute the work over this Dask scheduler's workers.")
]
Name = Annotated[
    str | None,
    typer.Option("--name", metavar="NAME", help="The result directory's name. [default: from EXP and --set]"),
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Count = Annotated[int, typer.Option(min=1, metavar="N", help="The number of articles in a list.")]
Timeout = Annotated[int, typer.Option(min=1, metavar="SECONDS", help="The timeout for Kaggle.")]


def add_sample_override(overrides: list[str] | None, sample: float | None) -> tuple[str, ...]:
    """Return the `--set` assignments `overrides`, followed by the one that `--sample` stands for."""
    assignments = list(overrides or [])
    if sample is not None:
        assignments.append(f"sample={sample:g}")
    return tuple(assignments)
