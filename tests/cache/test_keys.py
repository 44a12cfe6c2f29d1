"""Editing a custom experiment invalidates its cached result, but not the cache entries of built-in sources."""

import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from helpers import create_dataset

import hmrec
from hmrec.cache.keys import compute_stable_digest

EXPERIMENT_PREAMBLE = """
import sys
from dataclasses import dataclass
from hmrec.candidates import BoughtTogether, same_for_all
from hmrec.pipeline import Experiment
from hmrec.rankers import SortBy

def create_experiment(source):
    return Experiment([source, BoughtTogether(quota=0)], SortBy(("custom",)), [])

@dataclass(frozen=True)
class CustomSource:
    score: object
    quota: int = 10
    name = "custom"

    def fit(self, snapshot):
        return same_for_all(self.score(snapshot))
"""
# Case name -> file path -> content. The test replaces the placeholder DAYS with 1, and then with 9.
EDIT_CASES = {
    "experiment file": {
        "custom/experiment.py": "experiment = create_experiment(CustomSource(lambda snapshot: snapshot.sales(DAYS)))",
    },
    "closure": {
        "custom/helper.py": "def create_scorer(days):\n    return lambda snapshot: snapshot.sales(days)",
        "custom/experiment.py": "from helper import create_scorer\n"
        "experiment = create_experiment(CustomSource(create_scorer(DAYS)))",
    },
    "constant in helper module": {
        "custom/helper.py": "WINDOW = 3\ndef get_sales(snapshot):\n    return snapshot.sales(WINDOW)",
        "custom/experiment.py": "import helper\nhelper.WINDOW = DAYS\n"
        "experiment = create_experiment(CustomSource(helper.get_sales))",
    },
    "dynamic import": {
        "external/late.py": "WINDOW = DAYS",
        "custom/experiment.py": "def get_sales(snapshot):\n    sys.path.append('external')\n"
        "    return snapshot.sales(__import__('la' + 'te').WINDOW)\n"
        "experiment = create_experiment(CustomSource(get_sales))",
    },
    "data file": {
        "days.csv": "DAYS",
        "custom/experiment.py": "def get_sales(snapshot):\n    return snapshot.sales(int(open('days.csv').read()))\n"
        "experiment = create_experiment(CustomSource(get_sales))",
    },
    "constructor of helper class": {
        "custom/experiment.py": "class Window:\n    def __init__(self):\n        self.days = DAYS\n"
        "experiment = create_experiment(CustomSource(lambda snapshot: snapshot.sales(Window().days)))",
    },
    "data file in subdirectory": {
        "custom/data/days.txt": "DAYS",
        "custom/experiment.py": "path = __file__.replace('experiment.py', 'data/days.txt')\n"
        "experiment = create_experiment(CustomSource(lambda snapshot: snapshot.sales(int(open(path).read()))))",
    },
    "cache entry of earlier snapshot": {
        "custom/experiment.py": "def get_sales(snapshot):\n"
        "    entry = snapshot.earlier(1).cached('days', None, lambda path: (path / 'days').write_text('DAYS'))\n"
        "    return snapshot.sales(int((entry / 'days').read_text()))\n"
        "experiment = create_experiment(CustomSource(get_sales))",
    },
    "scorer without digest": {
        "custom/experiment.py": "class Opaque(CustomSource):\n    def fit(self, snapshot):\n"
        "        return lambda histories: same_for_all(snapshot.sales(DAYS))(histories)\n"
        "experiment = create_experiment(Opaque(0))",
    },
    "ranker": {
        "custom/experiment.py": "import numpy as np\nclass Ranker:\n    def fit(self, training, path):\n"
        "        np.save(path / 'sales.npy', np.arange(len(training.articles)) == (20 if DAYS == 1 else 0))\n"
        "    def load(self, path, articles):\n"
        "        return lambda table: 2.0 * np.load(path / 'sales.npy')[table.candidates] + (table.candidates == 20)\n"
        "experiment = Experiment([BoughtTogether()], Ranker(), [])",
    },
    "article column": {
        "input/articles.csv": "article_id,prod_name\na0,DAYS",
        "custom/experiment.py": "def get_sales(snapshot):\n"
        "    return snapshot.sales(int(snapshot.listed.column('prod_name').max()))\n"
        "experiment = create_experiment(CustomSource(get_sales))",
    },
}


def write_trending_input(directory):
    """Write an input whose top seller at cutoff 14 is `trending` over one day, and `a0` over nine days.

    Only `trending` sells in the validation period, so MAP@12 is 1 for the one-day window and 0.5 for the other.
    """
    customer_ids = ["c0", "c1", "c2"]
    steady_purchases = [(day, customer_id, "a0") for day in range(13) for customer_id in customer_ids]
    filler_purchases = [(0, "x", f"a{index}") for index in range(20)]
    trending_purchases = [(day, customer_id, "trending") for day in (13, 20) for customer_id in customer_ids]
    create_dataset(directory, steady_purchases + filler_purchases + trending_purchases)


@pytest.mark.parametrize("case_name", EDIT_CASES)
def test_edit_invalidates_result_but_not_builtin_sources(case_name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    write_trending_input(tmp_path / "input")
    scores = []
    for days in (1, 9):
        for relative_path, template in EDIT_CASES[case_name].items():
            path = tmp_path / relative_path
            path.parent.mkdir(parents=True, exist_ok=True)
            preamble = EXPERIMENT_PREAMBLE if path.name == "experiment.py" else ""
            path.write_text(preamble + template.replace("DAYS", str(days)))
        scores.append(hmrec.run("./custom", validate_only=True).map12)
    assert scores == [1, 0.5]
    assert len(list(tmp_path.glob("output/cache/neighbours/*/"))) == 1
    assert not any(tmp_path.glob("output/cache/scratch/*/"))


def test_notebook_global_changes_result_and_equal_output_reuses_predictions(tmp_path):
    write_trending_input(tmp_path / "input")
    notebook_globals = {"__name__": "__main__"}
    exec(
        EXPERIMENT_PREAMBLE + "experiment = create_experiment(CustomSource(lambda snapshot: snapshot.sales(days)))",
        notebook_globals,
    )
    scores = []
    for days in (1, 9, 1):
        notebook_globals["days"] = days
        scores.append(hmrec.run(notebook_globals["experiment"], tmp_path / "input", tmp_path, validate_only=True).map12)
    assert scores == [1, 0.5, 1]
    assert len(list(tmp_path.glob("cache/predictions/*/"))) == 4  # for the buyers and for the other customers


def test_stable_digest_distinguishes_values_and_never_matches_closure():
    values = [1, "1", [1], {"a": 1}, {1}, np.ones(2), np.ones(2, np.float32), pl.DataFrame({"a": [1]}), Path("a")]
    digests = list(map(compute_stable_digest, values))
    assert len(set(digests)) == len(values)
    assert digests == list(map(compute_stable_digest, values))

    def closure():
        return values

    assert compute_stable_digest(closure) != compute_stable_digest(closure)
