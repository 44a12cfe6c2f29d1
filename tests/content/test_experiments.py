"""Experiments that use photos: Item2Vec with content vectors (006) and the looks source (008)."""

import shutil

import numpy as np
import pytest
from helpers import QUICK_NETWORK, get_directory_arguments, get_set_arguments, open_test_dataset, read_json, run_cli

from hmrec.candidates import Item2Vec, RareArticles
from hmrec.data.photos import get_photo_path
from hmrec.data.snapshot import take_snapshot
from hmrec.errors import UserError
from hmrec.workflows.job import Job


@pytest.mark.slow
def test_unsold_articles_with_identical_photos_are_neighbours(few_images_directory, tiny_resnet, tmp_path):
    input_directory = shutil.copytree(few_images_directory, tmp_path / "input")
    snapshot = take_snapshot(open_test_dataset(input_directory).with_unsold(35), 35)
    article_id, duplicate_id = snapshot.listed.ids.filter(snapshot.sales(35) == 0)[[0, -1]]
    # Without attribute columns, only the photos can make two unsold articles similar.
    snapshot.listed.ids.to_frame("article_id").write_csv(input_directory / "articles.csv")
    shutil.copyfile(get_photo_path(input_directory, article_id), get_photo_path(input_directory, duplicate_id))

    directory_arguments = get_directory_arguments(input_directory, tmp_path)
    set_arguments = get_set_arguments(
        f"item2vec.photos={tiny_resnet}", "item2vec.texts=none", "train_periods=1", *QUICK_NETWORK
    )
    run_cli("run", "006", "--validate-only", *set_arguments, *directory_arguments)
    assert "rare_articles" in read_json(next(tmp_path.glob("006*/metrics.json")))["recall"]["by_source"]
    assert duplicate_id in run_cli("similar", article_id, "--exp", "006", "--count", 100, *directory_arguments)


@pytest.mark.parametrize("sales_limit", [1, 3])
def test_rare_articles_cover_every_sales_count_below_limit(sales_limit, dataset):
    snapshot = take_snapshot(dataset.with_unsold(28), 28)
    scorer = RareArticles(Item2Vec(), below=sales_limit).fit(snapshot)
    candidates = scorer(snapshot.histories(np.arange(100))).top(20)
    assert (candidates >= 0).all()
    assert set(snapshot.sales(28)[candidates].ravel()) == set(range(sales_limit))


@pytest.mark.parametrize(("experiment", "component"), [("006", "item2vec"), ("008", "looks")])
def test_deleted_photo_changes_cache_keys(experiment, component, few_images_directory, tiny_resnet, tmp_path):
    input_directory = shutil.copytree(few_images_directory, tmp_path / "input")
    overrides = (f"{component}.photos={tiny_resnet}", "item2vec.texts=none")

    def compute_cache_keys():
        job = Job(experiment, input_directory, tmp_path / "output", overrides)
        fold = job.create_fold(28)
        return job.compute_identity(), fold.snapshot.cached("probe", fold.sources.compute_key().value, lambda _: None)

    original_keys = compute_cache_keys()
    assert compute_cache_keys() == original_keys
    next(input_directory.glob("images/*/*.jpg")).unlink()
    assert set(compute_cache_keys()).isdisjoint(original_keys)


def test_looks_experiment_rejects_input_without_photos(input_directory, tiny_resnet, tmp_path):
    with pytest.raises(UserError, match="No article has a readable photo"):
        run_cli("run", "008", f"--set=looks.photos={tiny_resnet}", *get_directory_arguments(input_directory, tmp_path))
