"""A result directory is self-contained, and an error names the cause if it cannot be opened."""

import json
import shutil

import pytest
from helpers import (
    get_directory_arguments,
    read_json,
    read_lists,
    run_cli,
    run_cli_process,
    write_experiment,
    write_small_shop,
)

import hmrec as api
from hmrec.errors import UserError
from hmrec.insight import Recommender

IMPORTS = """
import importlib, pickle
from pathlib import Path
import numpy as np
from hmrec.candidates import FrameSource, Popular
from hmrec.features import SideFile
from hmrec.pipeline import Experiment
from hmrec.rankers import Estimator, SortBy
"""
HELPER = """
DAYS = {days}

class Column:
    def fit(self, rows, labels):
        self.sign = lambda: {sign}

    def predict(self, rows):
        return self.sign() * rows[:, 0]
"""


def get_recommended_ids(recommender):
    return [recommendation.article_id for recommendation in recommender.recommend("c1")]


@pytest.fixture(scope="module")
def trained_directories(tmp_path_factory):
    """An input, and the directory of a run with Item2Vec and LightGBM."""
    root = tmp_path_factory.mktemp("trained")
    overrides = {"max_periods": 1, "lightgbm.trees": 5, "item2vec.dim": 8, "list_size": 20}
    return root / "input", api.run(
        "004", write_small_shop(root / "input"), root, name="run", overrides=overrides
    ).folder


@pytest.mark.parametrize(
    "name",
    ["submission_model/model.txt", "submission_sources/item2vec/item2vec/towers.npz", "id_maps/articles/ids.parquet"],
)
def test_error_names_truncated_file(name, trained_directories, tmp_path):
    path = shutil.copytree(trained_directories[1], tmp_path / "run") / name
    path.write_bytes(path.read_bytes()[:200])
    with pytest.raises(UserError, match=f"{name} is damaged"):
        get_recommended_ids(Recommender("run", trained_directories[0], tmp_path))


def test_renamed_setting_is_error(trained_directories, tmp_path):
    path = shutil.copytree(trained_directories[1], tmp_path / "run") / "metrics.json"
    path.write_text(path.read_text().replace('"leaves"', '"leaf_count"'))
    with pytest.raises(UserError, match="'leaves' is missing and the setting 'leaf_count' is unknown"):
        Recommender("run", trained_directories[0], tmp_path)


def test_side_file_is_saved_with_result(small_input, tmp_path):
    (tmp_path / "margins.csv").write_text(
        "article_id,margin\n" + "".join(f"a{index},{index * 7 % 90}\n" for index in range(90))
    )
    code = """
class ByMargin:
    def fit(self, training, path): pass
    def load(self, path, articles): return lambda table: np.nan_to_num(table.column("margins_margin"))
experiment = Experiment([Popular()], ByMargin(), [SideFile(Path(__file__).parents[1] / "margins.csv")])
"""
    directory = api.run(write_experiment(tmp_path / "custom", IMPORTS + code), small_input, tmp_path / "output").folder
    (tmp_path / "margins.csv").unlink()
    moved_directory = shutil.move(directory, tmp_path / "moved")
    assert (
        get_recommended_ids(Recommender(moved_directory, small_input, tmp_path / "other"))
        == read_lists(moved_directory / "submission.csv")["c1"]
    )
    with pytest.raises(UserError, match=r"There is no file .*margins\.csv"):
        api.run(tmp_path / "custom", small_input, tmp_path / "output")


@pytest.mark.parametrize("statement", ["import helper", "helper = importlib.import_module('helper')"])
def test_two_recommenders_import_separate_modules(statement, small_input, tmp_path):
    code = f"""
def recent(snapshot):
    {statement}
    return snapshot.frames.recent(helper.DAYS).group_by("article_id").len()
experiment = Experiment([recent], SortBy(("recent",)), [])
"""
    expected = []
    for name, days in (("first", 1), ("second", 30)):
        directory = write_experiment(tmp_path / name, IMPORTS + code)
        (directory / "helper.py").write_text(HELPER.format(days=days, sign=1))
        expected.append(
            read_lists(api.run(directory, small_input, tmp_path / "output").folder / "submission.csv")["c1"]
        )
    recommenders = [Recommender(name, small_input, tmp_path / "output") for name in ("first", "second")]
    assert list(map(get_recommended_ids, recommenders)) == expected
    assert expected[0] != expected[1]


RANKERS = {
    "estimator": "from helper import Column\nclass CustomColumn(Column): pass\nranker = Estimator(CustomColumn())",
    "pickling": """
import helper
class Ranker:
    def fit(self, training, path): (path / "model").write_bytes(pickle.dumps(helper.Column))
    def load(self, path, articles):
        model = pickle.loads((path / "model").read_bytes())()
        model.fit(None, None)
        return lambda table: model.sign() * table.column("popular_score")
ranker = Ranker()
""",
}


@pytest.fixture(scope="module")
def pickle_root(tmp_path_factory):
    """A directory with an input, and a result of each of RANKERS that another process has made."""
    root = tmp_path_factory.mktemp("pickled")
    write_small_shop(root / "input")
    for (name, code), sign in zip(RANKERS.items(), (1, -1), strict=True):
        directory = write_experiment(
            root / name, f"{IMPORTS}{code}\nexperiment = Experiment([Popular()], ranker, [], 20)"
        )
        (directory / "helper.py").write_text(HELPER.format(days=0, sign=sign))
        process = run_cli_process("run", directory, cwd=root)
        assert process.returncode == 0, process.stderr
        shutil.rmtree(directory)
    return root


def test_pickled_classes_load_in_any_order(pickle_root):
    directories = [pickle_root / "output" / name for name in reversed(RANKERS)]
    recommenders = [Recommender(directory, pickle_root / "input", pickle_root / "output") for directory in directories]
    assert list(map(get_recommended_ids, recommenders)) == [
        read_lists(path / "submission.csv")["c1"] for path in directories
    ]


def test_bytecode_of_another_python_is_error(pickle_root, tmp_path):
    for name in RANKERS:
        path = shutil.copytree(pickle_root / "output" / name, tmp_path / name) / "metrics.json"
        metrics = read_json(path)
        metrics["versions"]["python"] = "3.11.2"
        path.write_text(json.dumps(metrics))
    with pytest.raises(UserError, match=r"estimator\.pickle holds code that Python 3\.11 pickled"):
        run_cli(
            "predict",
            "--exp",
            "estimator",
            "--to",
            tmp_path / "lists.csv",
            *get_directory_arguments(pickle_root / "input", tmp_path),
        )
    assert (
        len(get_recommended_ids(Recommender(tmp_path / "pickling", pickle_root / "input", tmp_path))) == 12
    )  # it has no bytecode
