"""`hmrec look fit`, `suggest` and `score`, and the sampling of training triplets."""

import io
import json
import shutil
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl
import pytest
from helpers import TRANSACTIONS_FILE, create_dataset, get_directory_arguments, read_json, read_text_table, run_cli
from PIL import Image

from hmrec.content.looks.garments import Garments
from hmrec.content.looks.triplets import compute_negative_weights, sample_basket_pairs
from hmrec.data.article_metadata import AUDIENCE, COLOUR, GROUP, TYPE
from hmrec.data.photos import get_photo_path
from hmrec.data.snapshot import take_snapshot
from hmrec.errors import UserError

BOTTOM_COLOR_BY_TOP_COLOR = {"Black": "Red", "White": "Green", "Blue": "Yellow"}
AUDIENCES = ["Ladieswear", "Young", "Sport"]  # their wearers do not conflict
UNSOLD_TOP_COUNT = 30
UNSOLD_BOTTOM_COUNT = 10


class FittedLooks(NamedTuple):
    input_directory: Path
    output_directory: Path
    unsold_tops: pl.DataFrame
    unsold_bottoms: pl.DataFrame

    def run_command(self, *arguments, input_directory=None):
        """Run `hmrec look` with this model, by default on the input that it was fitted on."""
        directory_arguments = get_directory_arguments(input_directory or self.input_directory, self.output_directory)
        return run_cli("look", *arguments, *directory_arguments)


@pytest.fixture(scope="module")
def fitted_looks(image_input_directory, tiny_resnet, tmp_path_factory):
    """A looks model, fitted on baskets of one top and one bottom whose colors follow BOTTOM_COLOR_BY_TOP_COLOR."""
    root_directory = tmp_path_factory.mktemp("looks")
    input_directory = shutil.copytree(image_input_directory, root_directory / "input")
    articles = read_text_table(input_directory / "articles.csv").filter(pl.col(AUDIENCE).is_in(AUDIENCES))
    articles = articles.sample(fraction=1, shuffle=True, seed=0)
    top_colors = list(BOTTOM_COLOR_BY_TOP_COLOR)
    bottom_colors = list(BOTTOM_COLOR_BY_TOP_COLOR.values())
    tops = articles.filter(pl.col(GROUP) == "Garment Upper body", pl.col(COLOUR).is_in(top_colors))
    bottoms = articles.filter(pl.col(GROUP) == "Garment Lower body", pl.col(COLOUR).is_in(bottom_colors))
    sold_tops = tops[UNSOLD_TOP_COUNT:]
    sold_bottoms = bottoms[UNSOLD_BOTTOM_COUNT:]
    bottom_ids_by_color = {color: sold_bottoms.filter(pl.col(COLOUR) == color)["article_id"] for color in bottom_colors}

    rng = np.random.default_rng(0)
    csv_lines = ["t_dat,customer_id,article_id\n"]
    for basket_index, (top_id, top_color) in enumerate(sold_tops.select("article_id", COLOUR).rows() * 8):
        bottom_id = rng.choice(bottom_ids_by_color[BOTTOM_COLOR_BY_TOP_COLOR[top_color]])
        date = f"2020-01-0{1 + basket_index % 7}"
        csv_lines += [f"{date},c{basket_index},{article_id}\n" for article_id in (top_id, bottom_id)]
    (input_directory / TRANSACTIONS_FILE).write_text("".join(csv_lines))
    (input_directory / "sample_submission.csv").unlink()

    output_directory = root_directory / "output"
    shutil.copytree(tiny_resnet, output_directory / "tagger")  # a stub tagger provides the default backbone
    (output_directory / "tagger/model.json").write_text("{}")
    run_cli("look", "fit", *get_directory_arguments(input_directory, output_directory))
    return FittedLooks(input_directory, output_directory, tops[:UNSOLD_TOP_COUNT], bottoms[:UNSOLD_BOTTOM_COUNT])


@pytest.mark.slow
def test_scores_generalize_to_unsold_articles(fitted_looks, tmp_path):
    report = read_json(fitted_looks.output_directory / "looks/model.json")
    assert report["weights"] == str(fitted_looks.output_directory / "tagger")

    tops = fitted_looks.unsold_tops.select(
        "article_id", expected_color=pl.col(COLOUR).replace(BOTTOM_COLOR_BY_TOP_COLOR)
    )
    # Ids without their leading zeros must match too.
    bottoms = fitted_looks.unsold_bottoms.select(COLOUR, other_id=pl.col("article_id").str.strip_chars_start("0"))
    pairs = tops.join(bottoms, how="cross")
    pairs.write_csv(tmp_path / "pairs.csv")
    scored_pairs = read_text_table(io.StringIO(fitted_looks.run_command("score", tmp_path / "pairs.csv")))
    assert scored_pairs.drop("score").equals(pairs.select("article_id", "other_id"))

    scores = scored_pairs["score"].cast(float).to_numpy()
    is_positive = (pairs["expected_color"] == pairs[COLOUR]).to_numpy()
    auc = (scores[is_positive, None] > scores[~is_positive]).mean()
    assert auc > 0.9


@pytest.mark.slow
def test_suggest_excludes_substitutes_near_duplicates_and_other_wearers(fitted_looks, tmp_path):
    top_id = fitted_looks.unsold_tops.filter(pl.col(AUDIENCE) == "Ladieswear")["article_id"][0]
    suggestions = json.loads(fitted_looks.run_command("suggest", top_id, "--count", 10**6, "--json"))
    suggested_ids = [suggestion["article_id"] for suggestion in suggestions]
    articles = read_text_table(fitted_looks.input_directory / "articles.csv")
    suggested_articles = articles.filter(pl.col("article_id").is_in(suggested_ids))
    assert len(suggested_articles) > 1000
    assert "Garment Upper body" not in suggested_articles[GROUP]
    assert set(suggested_articles[AUDIENCE]) == set(AUDIENCES)

    modified_input = shutil.copytree(fitted_looks.input_directory, tmp_path / "input")
    duplicate_id = suggested_ids[0]
    shutil.copyfile(get_photo_path(modified_input, top_id), get_photo_path(modified_input, duplicate_id))
    stdout = fitted_looks.run_command("suggest", top_id, "--count", 10**6, input_directory=modified_input)
    assert duplicate_id not in stdout


@pytest.mark.slow
def test_suggest_writes_contact_sheet(fitted_looks, tmp_path):
    top_id = fitted_looks.unsold_tops.filter(pl.col(AUDIENCE) == "Ladieswear")["article_id"][0]
    fitted_looks.run_command("suggest", top_id, "--sheet", tmp_path / "sheet.png")
    assert Image.open(tmp_path / "sheet.png").size == (7 * 192, 2 * 312)  # 7 x 2 tiles


@pytest.mark.slow
def test_score_keeps_row_without_photo_and_rejects_unknown_id(fitted_looks, tmp_path):
    top_id = fitted_looks.unsold_tops["article_id"][0]
    id_without_photo, id_with_photo = fitted_looks.unsold_bottoms["article_id"][:2]
    modified_input = shutil.copytree(fitted_looks.input_directory, tmp_path / "input")
    get_photo_path(modified_input, id_without_photo).unlink()
    pairs_path = tmp_path / "pairs.csv"
    pairs_path.write_text(f"article_id,other_id\n{top_id},{id_without_photo}\n{top_id},{id_with_photo}\n")
    lines = fitted_looks.run_command("score", pairs_path, input_directory=modified_input).splitlines()
    baseline_lines = fitted_looks.run_command("score", pairs_path).splitlines()
    assert lines == ["article_id,other_id,score", f"{top_id},{id_without_photo},", baseline_lines[2]]

    pairs_path.write_text(f"article_id,other_id\n{top_id},{id_without_photo}\n{top_id},unknown\n")
    with pytest.raises(UserError, match="row 3: other_id 'unknown' is not in articles"):
        fitted_looks.run_command("score", pairs_path)


def test_pairs_share_basket_and_negatives_follow_curriculum(tmp_path):
    columns = {
        "article_id": list("abcdef"),
        GROUP: ["top", "top", "bottom", "bottom", "bottom", "bottom"],
        TYPE: ["shirt", "vest", "skirt", "skirt", "jeans", "chinos"],
        AUDIENCE: ["Ladieswear"] * 4 + ["Divided", "Menswear"],
    }
    purchases = [(0, f"x{customer_index}", article_id) for customer_index in range(20) for article_id in "abcf"]
    purchases += [(1, "x0", "d"), (0, "y", "e")]  # another day and another customer
    snapshot = take_snapshot(create_dataset(tmp_path / "input", purchases, articles=columns), 2)
    has_photo = np.ones(6, dtype=bool)
    pairs = sample_basket_pairs(
        snapshot.log, Garments.from_metadata(snapshot.listed), has_photo, np.random.default_rng(0)
    )
    assert {"".join(sorted(snapshot.listed.ids.gather(pair))) for pair in pairs} == {"ac", "bc"}

    garments = Garments.from_metadata(snapshot.listed.listing)
    anchors = np.array([0, 1, 1, 1])
    positives = np.array([2, 3, 4, 5])
    initial_weights = compute_negative_weights(anchors, positives, garments, progress=0)[0]
    final_weights = compute_negative_weights(anchors, positives, garments, progress=1)[0]
    assert positives[initial_weights.argmax()] == 5  # for another wearer
    assert positives[final_weights.argmax()] == 3  # of the positive's product type
