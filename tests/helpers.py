"""Functions that several test packages share."""

import json
import subprocess
import sys
from itertools import pairwise
from pathlib import Path

import numpy as np
import polars as pl
from typer.testing import CliRunner

from hmrec.arrays import compute_offsets
from hmrec.cache.store import Cache
from hmrec.cli import app
from hmrec.data.histories import Histories
from hmrec.data.snapshot import take_snapshot
from hmrec.ingest.loading import load_dataset

ROOT = Path(__file__).parent.parent
TRANSACTIONS_FILE = "transactions_train.csv"
TABLE_FILES = (TRANSACTIONS_FILE, "articles.csv", "customers.csv", "sample_submission.csv")
COMMAND = [sys.executable, "-m", "hmrec"]
# For a test that is not about what the network learns.
QUICK_SETTINGS = {"width": 16, "max_history": 8, "self_layers": 0, "list_layers": 0, "residual_blocks": 0}
QUICK_NETWORK = tuple(f"transformer.{name}={value}" for name, value in QUICK_SETTINGS.items())


def run_cli(*arguments):
    """Run a command in this process, and return its standard output. A UserError passes through."""
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def run_cli_process(*arguments, **options):
    """Run a command in a subprocess, and return the CompletedProcess."""
    return subprocess.run([*COMMAND, *map(str, arguments)], capture_output=True, text=True, **options)


def get_set_arguments(*settings):
    return [f"--set={setting}" for setting in settings]


def get_directory_arguments(input_directory, output_directory):
    return "--input", input_directory, "--output", output_directory


def read_text_table(path):
    return pl.read_csv(path, infer_schema=False)


def read_json(path):
    return json.loads(path.read_text())


def open_test_dataset(directory):
    return load_dataset(directory, Cache(directory.parent / f"{directory.name}-cache"))


def create_dataset(directory, transactions, **tables):
    """Write and open an input: (day, customer, article) `transactions` from 2020-01-01, and `tables` of columns."""
    directory.mkdir(parents=True, exist_ok=True)
    rows = [
        f"{np.datetime64('2020-01-01') + np.timedelta64(day, 'D')},{customer},{article}\n"
        for day, customer, article in transactions
    ]
    (directory / TRANSACTIONS_FILE).write_text("t_dat,customer_id,article_id\n" + "".join(rows))
    for stem, columns in tables.items():
        pl.DataFrame(columns).write_csv(directory / f"{stem}.csv")
    return open_test_dataset(directory)


def create_histories(lengths, article_count, rng):
    """Return random Histories with the given `lengths`."""
    purchase_count = int(np.sum(lengths))
    ago = np.concatenate([np.sort(rng.integers(1, 300, length))[::-1] for length in lengths]).astype(np.int32)
    articles = rng.integers(article_count, size=purchase_count, dtype=np.int32)
    ones = np.ones(purchase_count, dtype=np.float32)
    return Histories(np.arange(len(lengths)), compute_offsets(lengths), articles, ago, ones, ones.astype(np.int8))


def write_experiment(directory, text):
    directory.mkdir(parents=True, exist_ok=True)
    (directory / "experiment.py").write_text(text)
    return directory


def create_resnet_state(rng, widths=(8, 8, 16, 16, 32)):
    """Return random ResNet weights under timm's names, with one block per stage."""
    state = {}

    def add_convolution(convolution_name, norm_name, input_width, output_width, kernel_size):
        shape = output_width, input_width, kernel_size, kernel_size
        state[f"{convolution_name}.weight"] = rng.normal(0, (2 / input_width) ** 0.5 / kernel_size, shape)
        for parameter, mean in {"weight": 1, "bias": 0, "running_mean": 0, "running_var": 1}.items():
            state[f"{norm_name}.{parameter}"] = rng.normal(mean, 0.1, output_width)

    add_convolution("conv1", "bn1", 3, widths[0], 7)
    for stage, (input_width, output_width) in enumerate(pairwise(widths), start=1):
        block = f"layer{stage}.0"
        add_convolution(f"{block}.conv1", f"{block}.bn1", input_width, output_width, 3)
        add_convolution(f"{block}.conv2", f"{block}.bn2", output_width, output_width, 3)
        if stage > 1:
            add_convolution(f"{block}.downsample.0", f"{block}.downsample.1", input_width, output_width, 1)
    return {name: values.astype(np.float32) for name, values in state.items()}


def read_lists(path):
    """Return the article ids of a submission file, by customer id."""
    return {customer: (prediction or "").split() for customer, prediction in read_text_table(path).rows()}


def copy_without_last_days(source, directory, days):
    """Copy the input `source` as of `days` days earlier, with tables that list only what had been bought."""
    transactions = read_text_table(source / TRANSACTIONS_FILE)
    transactions = transactions.filter(pl.col("t_dat") < transactions["t_dat"].unique().sort()[-days])
    directory.mkdir(parents=True)
    transactions.write_csv(directory / TRANSACTIONS_FILE)
    for name, key in zip(TABLE_FILES[1:], ("article_id", "customer_id", "customer_id"), strict=True):
        read_text_table(source / name).join(transactions, key, "semi").write_csv(directory / name)
    return directory


def write_small_shop(directory, first_day=0, end_day=42, seed=0):
    """Write 60 transactions a day with channels and attributes. A day's rows depend only on its index and `seed`."""
    rows = []
    for day in range(first_day, end_day):
        rng = np.random.default_rng([seed, day])
        for customer in rng.integers(150, size=60).tolist():
            channel = "Web" if customer % 3 else "Store"
            favourite = customer * (3 + seed) + rng.integers(4)
            popular = 90 * rng.random() ** 3 + (40 if channel == "Web" else 0)
            article = int(favourite if rng.random() < 0.5 else popular) % 90
            date = str(np.datetime64("2024-03-04") + np.timedelta64(day, "D"))
            rows.append((date, f"c{customer}", f"a{article}", 3.5 + article % 11, channel))
    directory.mkdir(parents=True, exist_ok=True)
    columns = ["t_dat", "customer_id", "article_id", "price", "sales_channel_id"]
    pl.DataFrame(rows, columns, orient="row").write_csv(directory / TRANSACTIONS_FILE)
    articles = [(f"a{n}", f"p{n // 3}", n // 10, f"Brand {n % 4}", f"Size {n % 5}") for n in range(100)]
    columns = ["article_id", "product_code", "product_type_no", "brand", "size"]
    pl.DataFrame(articles, columns, orient="row").write_csv(directory / "articles.csv")
    customers = [(f"c{n}", 18 + n % 60, f"Land {n % 3}", f"Tier {n % 4 if n < 150 else n}") for n in range(156)]
    pl.DataFrame(customers, ["customer_id", "age", "country", "tier"], orient="row").write_csv(
        directory / "customers.csv"
    )
    config = '[articles]\nattributes = ["brand", "size"]\n[customers]\nattributes = ["country", "tier"]\n'
    (directory / "shop.toml").write_text(config)
    return directory


def edit_table(path, transform):
    """Replace the CSV file `path` by `transform` of its string columns."""
    transform(read_text_table(path)).write_csv(path)


def get_top_proposals(dataset, source, customer, count=3):
    """Return the ids of the first `count` articles that `source` proposes for the id `customer`."""
    snapshot = take_snapshot(dataset, dataset.day_count)
    histories = snapshot.histories(np.array([dataset.customer_ids.index_of(customer)]))
    articles = source.fit(snapshot)(histories).top(count)[0]
    return dataset.article_ids.gather(articles[articles >= 0]).to_list()
