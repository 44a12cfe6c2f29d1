from pathlib import Path

import pytest

from hmrec.artifacts.result_directories import find_result
from hmrec.errors import UserError


@pytest.fixture(autouse=True)
def create_results(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    results = [f"output/{name}/metrics.json" for name in ("001_baseline", "002_ab", "v2", "2", "blend_1")]
    for path in map(Path, [*results, "exp/001_baseline/experiment.py", "notes/v2/notes.txt"]):
        path.parent.mkdir(parents=True)
        path.touch()


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("v2", "v2"),
        ("v2/", "v2"),
        ("2", "2"),
        ("ab", "002_ab"),
        ("1", "001_baseline"),
        ("exp/001_baseline", "001_baseline"),
    ],
)
def test_result_is_found_by_name_number_or_experiment_directory(query, expected):
    assert find_result(query, Path("output")) == Path("output", expected)


@pytest.mark.parametrize("query", ["releases/missing/001_baseline", "./001_baseline", "notes/v2"])
def test_path_without_result_does_not_fall_back_to_its_base_name(query):
    with pytest.raises(UserError, match=f"no result at {query}"):
        find_result(query, Path("output"))
