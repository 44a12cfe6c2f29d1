from pathlib import Path

import pytest

from hmrec.artifacts.targets import validate_target
from hmrec.errors import UserError

FILES = {
    "output/source/metrics.json": '{"format": 3}',
    "other/run/metrics.json": '{"format": 1}',
    "other/run/submission.csv": "",
    "other/archive/run.1/backtest.json": '{"format": 2}',
    "other/export/run/validation/2020-01-01_0000.parquet": "",
    "input/transactions_train.csv": "",
    "input/lists.csv": "earlier lists",
    "shop/shop.toml": '[transactions]\nfile = "data/orders"\n[customers]\nfile = "data/people.csv"',
    "shop/data/orders/year=2020/0.parquet": "",
    "storage/sample.csv": "",
    "storage/articles/0.parquet": "",
    "unrelated/metrics.json": '{"accuracy": 1}',
    "unrelated/submission.csv": "earlier lists",
}
SYMLINKS = {
    "input/sample_submission.csv": "storage/sample.csv",
    "input/articles": "storage/articles",
    "unrelated/latest": "other/run",
    "unrelated/link.csv": "other/run/submission.csv",
    "unrelated/dangling.csv": "input/customers.csv",
    "unrelated/data": "shop/data",
}


@pytest.fixture(autouse=True)
def create_tree(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, text in FILES.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)
    for name, destination in SYMLINKS.items():
        Path(name).symlink_to(tmp_path / destination)


def find_error(name):
    try:
        return validate_target(Path(name), lambda _: True, [Path("input"), Path("output/source")])
    except UserError as error:
        return str(error)


@pytest.mark.parametrize(
    "name",
    [
        "output/source/submission.parquet",
        "other/run/submission.csv",
        "other/run/report.html",
        "other/archive/run.1/validation.csv",
        "other/export/run/validation/new.parquet",
        "unrelated/latest/validation.csv",
        "unrelated/link.csv",
    ],
)
def test_result_file_is_rejected(name):
    assert "belongs to the result" in find_error(name)


@pytest.mark.parametrize(
    "name",
    [
        "input/sample_submission.csv",
        "input/customers.parquet",
        "unrelated/../shop/sample_submission.csv",
        "shop/data/people.csv",
        "shop/data/orders/year=2020/1.parquet",
        "unrelated/data/people.csv",
        "unrelated/dangling.csv",
        "storage/sample.csv",
        "storage/articles/1.parquet",
    ],
)
def test_input_table_is_rejected(name):
    assert "is a table of an input" in find_error(name)


@pytest.mark.parametrize(
    "name",
    [
        "unrelated/submission.csv",
        "unrelated/customers.csv",
        "input/lists.csv",
        "shop/data/lists.parquet",
        "output/submission.csv",
        "output/source/lists.csv",
        "output/source/report.html",
    ],
)
def test_any_other_path_is_accepted(name):
    assert find_error(name) is None
