"""`hmrec split`, its annotations, and the looks commands that use the detector."""

import json
import shutil

import numpy as np
import pytest
from helpers import create_dataset, get_directory_arguments, read_json, run_cli
from PIL import ExifTags, Image

from hmrec.content.detection.annotations import read_annotations
from hmrec.content.detection.boxes import compute_iou
from hmrec.content.detection.synthetic_photos import draw_worn_looks
from hmrec.content.looks.garments import assign_detector_labels
from hmrec.data.article_metadata import GROUP, TYPE
from hmrec.data.photos import get_photo_path
from hmrec.data.snapshot import take_snapshot
from hmrec.errors import UserError

ANNOTATION_HEADER = "photo,label,x0,y0,x1,y1\n"
TOP_BOX = 38, 40, 102, 100
BOTTOM_BOX = 48, 102, 92, 172


@pytest.fixture(scope="module")
def annotated_directory(tmp_path_factory):
    """A directory with 60 synthetic photos of 140 x 200 pixels, and their boxes.csv."""
    return draw_worn_looks(tmp_path_factory.mktemp("annotated"), 60, (140, 200)).parent


@pytest.fixture(scope="module")
def output_directory(annotated_directory, tiny_resnet, tmp_path_factory):
    """An output directory with a stub tagger, and a detector that was fitted from its backbone."""
    directory = tmp_path_factory.mktemp("output")
    shutil.copytree(tiny_resnet, directory / "tagger")
    (directory / "tagger/model.json").write_text("{}")
    run_cli("split", "fit", annotated_directory / "boxes.csv", "--hold-out", 5, "--epochs", 50, "--output", directory)
    return directory


def run_split_predict(output_directory, *arguments):
    stdout = run_cli("split", "predict", *arguments, "--output", output_directory)
    return [json.loads(line) for line in stdout.splitlines()]


@pytest.mark.slow
def test_detector_generalizes_to_held_out_photos(output_directory):
    report = read_json(output_directory / "split/model.json")
    assert report["weights"] == str(output_directory / "tagger")
    assert (report["photos"], report["held_out_photos"]) == (48, 12)
    assert min(report["average_precision"].values()) > 0.7


@pytest.mark.slow
def test_predict_prints_line_per_photo_in_exif_rotated_coordinates(annotated_directory, output_directory, tmp_path):
    ground_truth = read_annotations(annotated_directory / "boxes.csv")[4]
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6  # rotate 90 degrees clockwise, as in a phone's portrait photo
    Image.open(ground_truth.path).resize((1400, 2000)).rotate(90, expand=True).save(tmp_path / "4.jpg", exif=exif)
    Image.new("RGB", (300, 1), "white").save(tmp_path / "blank.png")
    (tmp_path / "truncated.jpg").write_bytes(ground_truth.path.read_bytes()[:900])
    existing_file = tmp_path / "4.top.jpg"  # the default name of a crop
    existing_file.write_text("user data")
    paths = [ground_truth.path, tmp_path / "truncated.jpg", tmp_path / "4.jpg", tmp_path / "blank.png"]

    records = run_split_predict(output_directory, *paths, "--crops", tmp_path, "--draw", tmp_path / "drawn")
    assert [record["photo"] for record in records] == list(map(str, paths))
    original_record, truncated_record, rotated_record, blank_record = records
    assert truncated_record["error"] == "missing or corrupt"
    assert blank_record["boxes"] == []
    for record, scale in ((original_record, 1), (rotated_record, 10)):
        assert Image.open(record["drawn"]).size == (140 * scale, 200 * scale)
        for detection, label, true_box in zip(record["boxes"][:2], ("top", "bottom"), ground_truth.boxes, strict=True):
            x0, y0, x1, y1 = detection["box"]
            assert detection["label"] == label
            assert compute_iou(np.array(detection["box"]), true_box * scale) > 0.5
            assert Image.open(detection["crop"]).size == (x1 - x0, y1 - y0)
    assert existing_file.read_text() == "user data"


@pytest.mark.parametrize(
    ("row", "expected_message"),
    [
        ("1.jpg,hat,1,1,50,50", "label 'hat' is not one of top, bottom, full"),
        ("1.jpg,top,1,1,141,50", "the box 1, 1, 141, 50 extends outside its photo, which has width 140"),
        ("1.jpg,top,1,-1,50,50", "the box .* extends outside"),
        ("1.jpg,top,60,1,50,50", "the box .* must have a width and height above 1"),
        ("1.jpg,top,0.1,0.1,0.9,0.9", "the box .* in pixels"),
        ("1.jpg,top,1,NaN,50,50", "y0 'NaN' is not a number"),
        ("none.jpg,top,1,1,50,50", "the photo .*none.jpg' is missing"),
    ],
)
def test_read_annotations_rejects_invalid_row_with_row_number(row, expected_message, annotated_directory):
    (annotated_directory / "invalid.csv").write_text(f"{ANNOTATION_HEADER}0.jpg,Full,0,0,140,200\n\n{row}\n")
    with pytest.raises(UserError, match=f"row 4: {expected_message}"):
        read_annotations(annotated_directory / "invalid.csv")


def write_single_color_catalog(input_directory):
    """Write an input with a top and a bottom in each of four colors, and without a basket of two articles."""
    articles = [(half, color) for half in ("Upper", "Lower") for color in ("red", "orange", "blue", "black")]
    article_ids = [f"{half}-{color}" for half, color in articles]
    columns = {"article_id": article_ids, GROUP: [f"Garment {half} body" for half, _ in articles]}
    create_dataset(input_directory, [(0, "a", "Upper-red"), (1, "b", "Lower-red")], articles=columns)
    for article_id, (_, color) in zip(article_ids, articles, strict=True):
        photo_path = get_photo_path(input_directory, article_id)
        photo_path.parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (60, 70), color).save(photo_path)


def write_worn_looks(directory, color_pairs):
    """Write 0.png, 1.png and so on, each with the top color and the bottom color of one of `color_pairs`."""
    directory.mkdir()
    for index, (top_color, bottom_color) in enumerate(color_pairs):
        image = Image.new("RGB", (140, 200), (220, 220, 220))
        image.paste(top_color, TOP_BOX)
        image.paste(bottom_color, BOTTOM_BOX)
        image.save(directory / f"{index}.png")


@pytest.mark.slow
def test_look_fit_learns_worn_pairs_and_find_matches_detector_labels(output_directory, tmp_path):
    write_single_color_catalog(tmp_path / "input")
    directory_arguments = get_directory_arguments(tmp_path / "input", output_directory)
    worn_directory = tmp_path / "worn"
    write_worn_looks(worn_directory, [("red", "black"), ("orange", "blue")] * 20)
    (worn_directory / "corrupt.jpg").touch()

    run_cli("look", "fit", "--worn", worn_directory, *directory_arguments)
    assert read_json(output_directory / "looks/model.json")["worn_pairs"] == 40
    for top_color, paired_color, unpaired_color in (("red", "black", "blue"), ("orange", "blue", "black")):
        suggestions = json.loads(run_cli("look", "suggest", f"Upper-{top_color}", "--json", *directory_arguments))
        scores = {suggestion["article_id"]: suggestion["score"] for suggestion in suggestions}
        assert scores[f"Lower-{paired_color}"] > scores[f"Lower-{unpaired_color}"] + 0.1

    sheet_path = tmp_path / "sheet.png"
    find_arguments = "--count", 3, "--json", "--sheet", sheet_path, *directory_arguments
    matches = json.loads(run_cli("look", "find", worn_directory / "1.png", *find_arguments))
    assert [(match["label"], match["articles"][0]["article_id"]) for match in matches] == [
        ("top", "Upper-orange"),
        ("bottom", "Lower-blue"),
    ]
    assert Image.open(sheet_path).size == (4 * 192, 2 * 312)  # 4 x 2 tiles
    with pytest.raises(UserError, match="would overwrite the photo"):
        run_cli("look", "find", sheet_path, *find_arguments)


def test_detector_label_uses_product_group_before_product_type(tmp_path):
    expected_labels = {
        ("Garment Upper body", "Jumpsuit"): "top",
        ("Garment Full body", "Garment Set"): "full",
        ("Swimwear", "Bikini top"): "",
        ("Clothing", "T-Shirts"): "top",
        ("", "Shirt dress"): "full",
        ("", "Dress shirt"): "top",
        ("", "Jeans"): "bottom",
        ("", "Laptop"): "",
    }
    groups, product_types = zip(*expected_labels, strict=True)
    article_ids = list("abcdefgh")
    columns = {"article_id": article_ids, GROUP: groups, TYPE: product_types}
    snapshot = take_snapshot(create_dataset(tmp_path / "input", [(0, "x", "a")], articles=columns).with_unsold(1), 1)
    label_by_id = dict(zip(snapshot.listed.ids, assign_detector_labels(snapshot.listed), strict=True))
    assert [label_by_id[article_id] for article_id in article_ids] == list(expected_labels.values())
