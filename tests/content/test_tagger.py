"""`hmrec tag`, the tagger's network and its labels."""

import json
import shutil

import numpy as np
import polars as pl
import pytest
from helpers import get_directory_arguments, read_json, read_text_table, run_cli

from hmrec.content.backbone import load_resnet
from hmrec.content.tagger.labels import ATTRIBUTES, AttributeLabels
from hmrec.content.tagger.network import TaggerNetwork
from hmrec.content.weights import BACKBONE_FILE
from hmrec.data.article_metadata import COLOUR, GROUP, TYPE
from hmrec.errors import UserError
from hmrec.ingest.entity_tables import read_article_metadata


@pytest.fixture(scope="module")
def output_directory(image_input_directory, tiny_resnet, tmp_path_factory):
    """An output directory with a tagger that was fitted without the product codes divisible by 5."""
    directory = tmp_path_factory.mktemp("output")
    options = "--weights", tiny_resnet, "--epochs", 3, "--hold-out", 5
    run_cli("tag", "fit", *options, *get_directory_arguments(image_input_directory, directory))
    return directory


def run_tag_predict(output_directory, *photo_paths):
    stdout = run_cli("tag", "predict", *photo_paths, "--output", output_directory)
    return [json.loads(line) for line in stdout.splitlines()]


@pytest.mark.slow
def test_loaded_tagger_reproduces_reported_held_out_accuracy(output_directory, image_input_directory):
    article_metadata = read_article_metadata(image_input_directory)
    report = read_json(output_directory / "tagger/model.json")
    held_out_articles = np.flatnonzero(article_metadata.column("product_code").cast(int) % 5 == 0)
    assert report["photos"] == len(article_metadata.ids) - len(held_out_articles)
    assert report["held_out_photos"] == len(held_out_articles)

    photo_paths = [str(article_metadata.photos[article]) for article in held_out_articles]
    records = run_tag_predict(output_directory, *photo_paths)
    assert [record["photo"] for record in records] == photo_paths
    for attribute in ATTRIBUTES:
        expected_classes = article_metadata.column(attribute).gather(held_out_articles)
        is_correct = expected_classes == pl.Series([record[attribute] for record in records])
        assert is_correct.mean() == pytest.approx(report["accuracy"][attribute])
        assert all(0 < record["confidence"][attribute] <= 1 for record in records)
    assert report["accuracy"][TYPE] > 0.4
    assert report["accuracy"]["perceived_colour_master_name"] > 0.6


@pytest.mark.slow
def test_predict_prints_error_line_for_unreadable_photo(output_directory, image_input_directory):
    photo_path = read_article_metadata(image_input_directory).photos[0]
    non_image_path = image_input_directory / "articles.csv"
    records = run_tag_predict(output_directory, non_image_path, photo_path, "missing.jpg")
    assert ["error" in record for record in records] == [True, False, True]
    with pytest.raises(UserError, match="No photo could be read"):
        run_tag_predict(output_directory, non_image_path)


def test_network_never_predicts_invalid_group_type_pair(tiny_resnet):
    is_valid_pair = np.array([[1, 0, 0], [0, 1, 1], [0, 0, 0]], dtype=bool)
    network = TaggerNetwork(load_resnet(tiny_resnet / BACKBONE_FILE), [3, 3], is_valid_pair)
    network.heads.kernel.assign(np.zeros(network.heads.kernel.shape))
    network.heads.bias.assign([3, 0, 9, 0, 9, 0])  # without the mask, the heads predict group 2 and type 1
    assert network.predict_classes(np.zeros((1, 32, 32, 3))).numpy()[0, :2].tolist() == [0, 0]


def test_labels_merge_spellings_and_skip_missing_values(tmp_path):
    columns = {attribute: ["x"] * 4 for attribute in ATTRIBUTES}
    columns |= {TYPE: ["Dress", "dress ", "Dress", None], GROUP: list("aabb")}
    pl.DataFrame({"article_id": list("abcd")} | columns).write_csv(tmp_path / "articles.csv")
    labels = AttributeLabels.from_metadata(read_article_metadata(tmp_path))
    assert labels.class_names[TYPE] == ["Dress"]
    assert labels.class_indices[:, ATTRIBUTES.index(TYPE)].tolist() == [0, 0, 0, -1]
    assert labels.group_type_pairs == [[0, 0], [1, 0]]


def test_predict_without_tagger_names_fit_command(tmp_path):
    with pytest.raises(UserError, match="Run `hmrec tag fit`"):
        run_tag_predict(tmp_path, "a.jpg")


@pytest.mark.slow
def test_failed_fit_reports_cause_and_keeps_previous_tagger(
    output_directory, image_input_directory, tiny_resnet, tmp_path
):
    output_copy = shutil.copytree(output_directory, tmp_path / "output")
    articles = read_text_table(image_input_directory / "articles.csv")
    # The input in `tmp_path` has no photos. The tagger needs the column TYPE, but not COLOUR.
    for dropped_column, expected_message in ((COLOUR, "No article has a readable photo"), (TYPE, f"column {TYPE}")):
        articles.drop(dropped_column).write_csv(tmp_path / "articles.csv")
        with pytest.raises(UserError, match=expected_message):
            run_cli("tag", "fit", "--weights", tiny_resnet, *get_directory_arguments(tmp_path, output_copy))
    assert read_json(output_copy / "tagger/model.json") == read_json(output_directory / "tagger/model.json")
