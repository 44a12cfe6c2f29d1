"""The code in the docs runs."""

import re
import shutil
import sys
from dataclasses import replace
from types import SimpleNamespace

import pytest
from helpers import ROOT, get_directory_arguments, read_json, read_lists, run_cli, run_cli_process
from sklearn.ensemble import HistGradientBoostingClassifier

from hmrec import load_experiment, run
from hmrec.candidates import FrameSource
from hmrec.errors import UserError
from hmrec.insight import Recommender
from hmrec.rankers import SortBy


def read_code_blocks(page):
    return re.findall(r"```python\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)


def test_extending_page_code_runs(input_directory, results, tmp_path):
    experiment_directory = tmp_path / run_cli_process("new", "mine", "--from", "004", cwd=tmp_path).stdout.strip()
    name = experiment_directory.name
    last_builtin_number = max(int(path.name[:3]) for path in (ROOT / "exp").glob("[0-9]*"))
    assert name == f"{last_builtin_number + 1:03d}_mine"
    with (experiment_directory / "experiment.py").open("a") as file:
        file.write("\n".join(read_code_blocks("extending.md")))
    cli_arguments = get_directory_arguments(input_directory, results)
    assert "newcomers" in run_cli("run", experiment_directory, "--validate-only", *cli_arguments)
    training_report = read_json(results / name / "validation_model/1_lightgbm/training.json")
    assert {"section_taste", "bought_on_channel", "newcomers_rank"} < set(training_report["features"])
    report_path = ROOT / run_cli("report", name, *cli_arguments).strip()
    assert "section_taste" in report_path.read_text().partition("columns are shuffled")[2]


def test_notebooks_page_code_runs(input_directory, results, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(input_directory, "input")
    shutil.copytree(results / "cache", "output/cache")
    tuning_code, external_model_code = read_code_blocks("notebooks.md")
    replacements = {"2020-09-15": "2030-10-16", "n_trials=20": "n_trials=2", "= {\n": "= {'lightgbm.trees': 10,\n"}
    for original, replacement in replacements.items():
        tuning_code = tuning_code.replace(original, replacement)
    namespace = {}
    exec(tuning_code, namespace)
    tuned = read_json(tmp_path / "output/tuned/metrics.json")
    assert tuned["settings"]["ranker"]["leaves"] == namespace["study"].best_params["leaves"]
    assert read_json(tmp_path / "output/trial/backtest.json")["weeks"][0]["last_day"] < tuned["first_day"]

    catboost_stub = SimpleNamespace(CatBoostClassifier=lambda **_: HistGradientBoostingClassifier(max_iter=5))
    monkeypatch.setitem(sys.modules, "catboost", catboost_stub)
    run_cli("export", "004")
    exec(external_model_code, {})
    run_cli("import", "external", "--validation", "validation", "--test", "test")
    assert "valid" in run_cli("check", "output/external/submission.csv")


def test_result_from_experiment_value_requires_that_experiment(input_directory, dataset, tmp_path):
    def count_recent_sales(snapshot):
        return snapshot.frames.recent(7).group_by("article_id").len("score")

    baseline = load_experiment("001")
    source = FrameSource(count_recent_sales, quota=20)
    experiment = replace(baseline, candidates=[*baseline.candidates, source], ranker=SortBy(("count_recent_sales",)))
    result = run(experiment, input_directory, tmp_path, name="mine")
    customer_id, expected = next(iter(read_lists(result.folder / "submission.csv").items()))
    recommender = Recommender("mine", input_directory, tmp_path, experiment=experiment)
    assert [recommendation.article_id for recommendation in recommender.recommend(customer_id)] == expected
    assert len(recommender.recommend(basket=[dataset.article_ids[0]])) == 12
    with pytest.raises(UserError, match="experiment="):
        Recommender("mine", input_directory, tmp_path)
