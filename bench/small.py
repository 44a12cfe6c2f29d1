"""Times the demo, concurrent runs, and a grocery dataset with long histories."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import polars as pl

from bench.timing import Measurement, Measurements, time_call, time_hmrec, time_python
from bench.workspace import Workspace

# Unlike an assignment, `patch` fails if the function has been renamed.
_DEFAULT_ALLOCATOR_SCRIPT = """
from unittest.mock import patch
from hmrec import cli
with patch("hmrec.runtime.memory.configure_single_heap"):
    cli.main()
"""

_GROCERY_DAYS = 364
_BASKETS_PER_CUSTOMER = 50
_BASKET_SIZE = 10
_STAPLES_PER_CUSTOMER = 40
_STAPLE_PROBABILITY = 1 / 3
_ZIPF_OFFSET = 100


def time_small_datasets(scratch_directory: Path, seed: int) -> Measurements:
    """Generate small datasets with `seed` in `scratch_directory`, and yield the measurements of runs on them."""
    demo = Workspace(scratch_directory / "demo")
    generation = time_hmrec("generate", demo.input_directory, "--scale=0.02", "--days=140", f"--seed={seed}")
    yield "`make demo`, after set-up", Measurement(generation.seconds + demo.time_command("run", "005").seconds)

    def time_cold_run(output_name: str, entry_point: tuple[str, str] = ("-m", "hmrec")) -> Measurement:
        options = "--input", demo.input_directory, "--output", scratch_directory / output_name
        return time_python(*entry_point, "run", "004", *options)

    yield "`run 004` on the demo dataset, cold cache", time_cold_run("single")
    yield "the same without `configure_single_heap`", time_cold_run("allocator", ("-c", _DEFAULT_ALLOCATOR_SCRIPT))
    with ThreadPoolExecutor() as executor:
        seconds = time_call(lambda: list(executor.map(time_cold_run, ("first", "second"))))
    yield "two such runs concurrently", Measurement(seconds)
    shutil.rmtree(demo.directory)

    grocery = Workspace(scratch_directory / "grocery")
    write_grocery_dataset(grocery.input_directory, seed)
    yield "`run 004 --validate-only` on the grocery dataset", grocery.time_command("run", "004", "--validate-only")
    yield "stage: fit sources", Measurement(grocery.read_stage_seconds("004_lightgbm")["fit sources"])


def write_grocery_dataset(directory: Path, seed: int, customer_count: int = 2500, article_count: int = 63_000) -> None:
    """Write a year of transactions of `customer_count` customers and `article_count` articles to `directory`.

    Each customer buys 50 baskets of 10 articles, a third of them from 40 personal staples. `seed` fixes the draws.
    """
    rng = np.random.default_rng(seed)
    popularity = 1 / np.arange(_ZIPF_OFFSET, article_count + _ZIPF_OFFSET)
    probabilities = popularity / popularity.sum()
    history_length = _BASKETS_PER_CUSTOMER * _BASKET_SIZE
    shape = customer_count, history_length
    staples = rng.choice(article_count, (customer_count, _STAPLES_PER_CUSTOMER), p=probabilities)
    random_purchases = rng.choice(article_count, shape, p=probabilities)
    staple_purchases = np.take_along_axis(staples, rng.integers(_STAPLES_PER_CUSTOMER, size=shape), axis=1)
    days = rng.integers(_GROCERY_DAYS, size=(customer_count, _BASKETS_PER_CUSTOMER)).repeat(_BASKET_SIZE)
    columns = {
        "t_dat": np.datetime64("2020-01-01") + days.astype("timedelta64[D]"),
        "customer_id": np.arange(customer_count).repeat(history_length),
        "article_id": np.where(rng.random(shape) < _STAPLE_PROBABILITY, staple_purchases, random_purchases).ravel(),
    }
    directory.mkdir(parents=True)
    pl.DataFrame(columns).write_csv(directory / "transactions_train.csv")
