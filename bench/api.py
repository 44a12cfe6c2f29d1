"""Prints the median latencies of a loaded `Recommender` as JSON: `python -m bench.api INPUT OUTPUT`."""

import json
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median

import polars as pl

from bench.timing import time_call
from hmrec.insight import Recommender

_CUSTOMER_COUNT = 100


def measure_latencies(input_directory: Path, output_directory: Path) -> dict[str, float]:
    """Return the median seconds per call by row label, for run 005 of `input_directory` in `output_directory`."""
    submission = pl.read_csv(input_directory / "sample_submission.csv", columns=["customer_id"])
    customer_ids = submission.to_series().sample(_CUSTOMER_COUNT, seed=0)
    recommend = Recommender("005", input_directory, output_directory).recommend
    calls: dict[str, Callable[[str], object]] = {
        "`Recommender.recommend`, one customer": recommend,
        "`Recommender.recommend` within a product type": partial(recommend, where={"product_type_name": "Dress"}),
        "`Recommender.recommend` with `exclude_bought`": partial(recommend, exclude_bought=True),
    }
    return {
        label: median(time_call(partial(call, customer_id)) for customer_id in customer_ids)
        for label, call in calls.items()
    }


if __name__ == "__main__":
    print(json.dumps(measure_latencies(*map(Path, sys.argv[1:]))))
