"""A small shop with runs of 001, for the tests of lists and their rules."""

from types import SimpleNamespace

import polars as pl
import pytest
from helpers import edit_table, get_directory_arguments, read_text_table, run_cli, write_small_shop

from hmrec.insight import Recommender

TITLES = ["=1+1", "+1 shirt", "-5", "@home", "-x", 'Plain, "quoted"']


@pytest.fixture(scope="session")
def shop(tmp_path_factory):
    """Article n has the product n // 3, the brand n % 4, the price n + 0.5 (a0 has none), and two tags."""
    directory = tmp_path_factory.mktemp("shop")
    input_directory = write_small_shop(directory / "input")
    columns = {
        "Title": [TITLES[n % len(TITLES)] for n in range(100)],
        "Price": [None, *(f"${n}.50" for n in range(1, 100))],
        "Tags": [f"even{n % 2}|third{n % 3}" for n in range(100)],
        "Launch": [str(20240100 + n) for n in range(100)],
    }
    edit_table(input_directory / "articles.csv", lambda table: table.hstack(pl.DataFrame(columns)))
    for name in ("transactions_train.csv", "customers.csv"):
        edit_table(
            input_directory / name, lambda table: table.with_columns(pl.col("customer_id").replace("c7", "+467"))
        )
    (input_directory / "shop.toml").write_text('[articles]\nmulti_valued = { Tags = "|" }\n')
    arguments = get_directory_arguments(input_directory, directory / "output")
    run_cli("run", "001", "--set=list_size=20", "--name=short", *arguments)
    return SimpleNamespace(
        input_directory=input_directory,
        output_directory=directory / "output",
        directory_arguments=arguments,
        arguments=("--exp", "short", *arguments),
        articles=read_text_table(input_directory / "articles.csv"),
        transactions=read_text_table(input_directory / "transactions_train.csv"),
        recommender=Recommender("short", input_directory, directory / "output"),
    )
