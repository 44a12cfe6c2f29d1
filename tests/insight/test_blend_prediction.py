import shutil

import polars as pl
import pytest
from helpers import get_directory_arguments, run_cli, write_small_shop

from hmrec.errors import UserError
from hmrec.insight import Recommender


@pytest.fixture(scope="module")
def blend(tmp_path_factory):
    """The input, and an output directory that has only a blend of a run and a blend."""
    directory = tmp_path_factory.mktemp("blend")
    input_directory, output_directory = write_small_shop(directory / "input", end_day=21), directory / "output"
    arguments = get_directory_arguments(input_directory, output_directory)
    run_cli("run", "001", "--name=first", *arguments)
    run_cli("run", "001", "--name=second", "--set=repurchase.decay_days=1", "--set=popular.days=1", *arguments)
    run_cli("blend", "first", "second", "--name=inner", *arguments)
    run_cli("blend", "second", "blend_inner", "--weight=1", "--weight=3", "--name=outer", *arguments)
    for name in ("first", "second", "blend_inner"):
        shutil.rmtree(output_directory / name)
    return input_directory, output_directory


def test_blend_predicts_its_submission_without_its_runs(blend, tmp_path):
    options = "--exp", "blend_outer", "--count", 50, *get_directory_arguments(*blend)
    run_cli("predict", "--to", tmp_path / "lists.parquet", *options)
    expected = pl.read_parquet(blend[1] / "blend_outer/submission.parquet")
    assert pl.read_parquet(tmp_path / "lists.parquet").equals(expected)


def test_blend_applies_rules_on_a_later_input(blend, tmp_path):
    recommender = Recommender("blend_outer", write_small_shop(tmp_path / "later", end_day=28), blend[1])
    last_picks = recommender.predict()
    picks = recommender.predict(
        exclude=last_picks, max_per={"product": 1}, where="brand!=Brand 0", columns=["brand", "product"]
    )
    assert len(picks.unique(["customer_id", "product"])) == len(picks) == 156 * 12
    assert "Brand 0" not in picks["brand"] and picks.join(last_picks, ["customer_id", "article_id"]).is_empty()
    assert picks["probability"].is_between(0, 1, "none").all()
    with pytest.raises(UserError, match="is a blend, which serves only"):
        recommender.recommend("c1")


def test_blend_without_models_is_rejected(blend, tmp_path):
    directory = shutil.copytree(blend[1] / "blend_outer", tmp_path / "old", ignore=shutil.ignore_patterns("members"))
    with pytest.raises(UserError, match=r"has no models.* second, blend_inner"):
        Recommender(directory, *blend)
