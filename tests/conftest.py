"""Fixtures that several test packages share."""

import os
import shutil
import tempfile

import numpy as np
import polars as pl
import pytest
from helpers import (
    TRANSACTIONS_FILE,
    create_resnet_state,
    edit_table,
    get_directory_arguments,
    open_test_dataset,
    read_text_table,
    run_cli,
    write_small_shop,
)
from hypothesis import settings

from hmrec.content.weights import BACKBONE_FILE, write_weights
from hmrec.data.photos import get_photo_path
from hmrec.data.schema import GENERATED_MARKER
from hmrec.synthetic import generate_shop

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=40)
settings.load_profile("seeded")


def pytest_configure(config):
    """Share XLA's compilations among all workers and subprocesses, and set Keras up before any test imports it."""
    if "TF_XLA_FLAGS" not in os.environ:
        directory = tempfile.TemporaryDirectory()
        config.add_cleanup(directory.cleanup)
        os.environ["TF_XLA_FLAGS"] = f"--tf_xla_persistent_cache_directory={directory.name}"
    from hmrec.runtime import tensorflow  # noqa: F401


@pytest.fixture(scope="session")
def input_directory(tmp_path_factory):
    """A generated shop of five weeks, with about 300 buyers a week."""
    directory = tmp_path_factory.mktemp("generated") / "input"
    generate_shop(directory, scale=0.004, seed=1, days=35)
    return directory


@pytest.fixture(scope="session")
def dataset(input_directory):
    """The Dataset of `input_directory`."""
    return open_test_dataset(input_directory)


@pytest.fixture
def input_copy(input_directory, tmp_path):
    """A copy of the generated shop that a test may change, without its GENERATED.txt."""
    return shutil.copytree(input_directory, tmp_path / "input", ignore=shutil.ignore_patterns(GENERATED_MARKER))


@pytest.fixture(scope="session")
def results(input_directory, tmp_path_factory):
    """An output directory with complete runs of 001 and 005. Tests only add to it."""
    output_directory = tmp_path_factory.mktemp("results")
    for number in ("001", "005"):
        run_cli("run", number, *get_directory_arguments(input_directory, output_directory))
    return output_directory


@pytest.fixture
def small_input(tmp_path):
    """A generated input of six weeks that a test may change."""
    return write_small_shop(tmp_path / "small")


@pytest.fixture
def quick_compile(monkeypatch):
    """Make subprocesses skip XLA's optimisation, which takes longer than a tiny training."""
    monkeypatch.setenv("XLA_FLAGS", "--xla_backend_optimization_level=0")


@pytest.fixture(scope="session")
def image_input_directory(tmp_path_factory):
    """A generated shop of five weeks, with a small image of each of its 3,338 articles."""
    directory = tmp_path_factory.mktemp("images") / "input"
    generate_shop(directory, scale=0.001, seed=1, days=35, photos=(64, 96))
    return directory


@pytest.fixture(scope="session")
def few_images_directory(image_input_directory, tmp_path_factory):
    """The shop of `image_input_directory`, with only its 300 best sellers and 100 of its unsold articles."""
    directory = tmp_path_factory.mktemp("few_images") / "input"
    shutil.copytree(image_input_directory, directory, ignore=shutil.ignore_patterns("*.jpg"))
    sales = read_text_table(directory / TRANSACTIONS_FILE)["article_id"].value_counts()
    best_sellers = sales.sort("count", "article_id").tail(300)["article_id"]
    unsold = read_text_table(directory / "articles.csv").join(sales, "article_id", "anti")["article_id"].sort()[:100]
    article_ids = [*best_sellers, *unsold]
    for name in (TRANSACTIONS_FILE, "articles.csv"):
        edit_table(directory / name, lambda table: table.filter(pl.col("article_id").is_in(article_ids)))
    for article_id in article_ids:
        shutil.copyfile(get_photo_path(image_input_directory, article_id), get_photo_path(directory, article_id))
    return directory


@pytest.fixture(scope="session")
def tiny_resnet(tmp_path_factory):
    """A directory with the random weights of a very narrow ResNet."""
    directory = tmp_path_factory.mktemp("resnet")
    write_weights(directory / BACKBONE_FILE, create_resnet_state(np.random.default_rng(0)))
    return directory
