"""The generator overwrites only unmodified files that it generated."""

import os

import pytest
from helpers import TABLE_FILES, TRANSACTIONS_FILE, create_dataset, open_test_dataset

from hmrec.data.schema import GENERATED_MARKER
from hmrec.errors import UserError
from hmrec.synthetic import MIN_SCALE, generate_shop

FUTURE_TIMESTAMP = 2**32


def generate_minimal_shop(directory, seed=0, photos=None):
    generate_shop(directory, MIN_SCALE, seed, days=5, photos=photos)


@pytest.fixture(params=["with checksums", "version 0.2"])
def generated_directory(request, tmp_path):
    """A generated input with the current marker file, or with that of version 0.2, which has no checksums."""
    directory = tmp_path / "shop"
    generate_minimal_shop(directory)
    if request.param == "version 0.2":
        marker_path = directory / GENERATED_MARKER
        marker_path.write_text(marker_path.read_text().partition("\n")[0] + "\n")
        os.utime(marker_path, (0, 0))
    return directory


def test_generated_directory_is_detected_and_can_be_regenerated(generated_directory):
    original_dataset = open_test_dataset(generated_directory)
    generate_minimal_shop(generated_directory, seed=1)
    assert original_dataset.is_generated
    assert open_test_dataset(generated_directory).fingerprint != original_dataset.fingerprint


@pytest.mark.parametrize("file_name", [*TABLE_FILES, "articles.parquet", "images/010/0100000001.jpg"])
def test_generate_rejects_overwriting_user_file(file_name, generated_directory):
    (generated_directory / file_name).parent.mkdir(parents=True, exist_ok=True)
    (generated_directory / file_name).write_text("custom\ncontent\n")
    os.utime(generated_directory / file_name, (FUTURE_TIMESTAMP, FUTURE_TIMESTAMP))
    original_content = {path: path.read_bytes() for path in generated_directory.rglob("*.*")}
    with pytest.raises(UserError, match="not generated"):
        generate_minimal_shop(generated_directory, photos=(64, 64))
    assert {path: path.read_bytes() for path in generated_directory.rglob("*.*")} == original_content


def test_generated_photos_are_replaced_after_run_without_photos(tmp_path):
    generate_minimal_shop(tmp_path, photos=(64, 64))
    photo_path = next(tmp_path.rglob("*.jpg"))
    original_content = photo_path.read_bytes()
    generate_minimal_shop(tmp_path)
    generate_minimal_shop(tmp_path, photos=(64, 96))
    assert photo_path.read_bytes() != original_content


def test_replaced_transactions_are_not_detected_as_generated(generated_directory):
    (generated_directory / "sample_submission.csv").unlink()
    (generated_directory / TRANSACTIONS_FILE).unlink()
    assert not create_dataset(generated_directory, [(0, "kim", "cap")]).is_generated
