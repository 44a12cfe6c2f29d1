"""The pretrained photo and text models, and the cache of their vectors."""

import os
import shutil
import sys
from unittest.mock import Mock

import numpy as np
import pytest
from helpers import create_dataset, open_test_dataset
from PIL import ExifTags, Image

from hmrec.content import DEFAULT_PHOTO_MODEL, DEFAULT_TEXT_MODEL, backbone, vectors
from hmrec.content.weights import BACKBONE_FILE, read_weights, resolve_backbone_path
from hmrec.data.photos import get_photo_path
from hmrec.data.snapshot import take_snapshot
from hmrec.errors import UserError
from hmrec.nn.resnet import ResNet

requires_hub = pytest.mark.skipif(bool(os.environ.get("HF_HUB_OFFLINE")), reason="downloads a pretrained model")


def take_latest_snapshot(input_directory):
    dataset = open_test_dataset(input_directory)
    return take_snapshot(dataset.with_unsold(dataset.day_count), dataset.day_count)


@requires_hub
def test_resnet_matches_timm_outputs():
    pixels = (np.arange(96 * 64 * 3).reshape(1, 96, 64, 3) * 7 % 251).astype(np.uint8)
    last_stage = backbone.load_resnet(resolve_backbone_path(DEFAULT_PHOTO_MODEL))(pixels).numpy()[0, -512:]
    # From timm 1.0.27 on PyTorch 2.13: the pooled features of these pixels, summed in blocks of 128.
    np.testing.assert_allclose(last_stage.reshape(4, -1).sum(axis=1), [8.7169, 16.1674, 15.6209, 12.4687], rtol=1e-4)


def test_resnet_weights_round_trip(tiny_resnet):
    weights = read_weights(tiny_resnet / BACKBONE_FILE)
    np.testing.assert_equal(ResNet(weights).get_state_dict(), weights)


def test_photo_vectors_skip_unreadable_photos_and_recompute_only_changed_chunks(
    few_images_directory, tiny_resnet, tmp_path, monkeypatch
):
    input_directory = shutil.copytree(few_images_directory, tmp_path / "input")
    model_name = str(tiny_resnet)
    open_photo_spy = Mock(wraps=backbone.open_photo)
    monkeypatch.setattr(backbone, "open_photo", open_photo_spy)
    monkeypatch.setattr(vectors, "_MEAN_CHUNK_SIZE", 25)
    old_snapshot = take_latest_snapshot(input_directory)
    old_vectors = vectors.get_photo_vectors(old_snapshot, model_name)
    assert np.isfinite(old_vectors).all()

    open_photo_spy.reset_mock()
    photo_paths = old_snapshot.listed.photos
    photo_paths[3].unlink()
    photo_paths[4].write_bytes(photo_paths[4].read_bytes()[:700])
    shutil.copyfile(photo_paths[-1], photo_paths[5])
    new_snapshot = take_latest_snapshot(input_directory)
    new_vectors = vectors.get_photo_vectors(new_snapshot, model_name)
    assert np.flatnonzero(np.isnan(new_vectors[:, 0])).tolist() == [3, 4]
    assert (new_vectors[5] == old_vectors[-1]).all()
    assert (new_vectors[6:] == old_vectors[6:]).all()
    assert 0 < open_photo_spy.call_count < len(old_vectors) / 3
    old_stamp = vectors.get_photo_stamp(old_snapshot.listed, model_name)
    assert vectors.get_photo_stamp(new_snapshot.listed, model_name) != old_stamp


def test_read_photos_normalizes_color_mode_orientation_and_transparency(tmp_path):
    image = Image.new("RGB", (800, 1200), "white")
    image.paste((200, 30, 30), (200, 100, 600, 600))
    image.save(tmp_path / "rgb.jpg")
    image.convert("CMYK").save(tmp_path / "cmyk.jpg")
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6  # rotate 90 degrees clockwise
    image.rotate(90, expand=True).save(tmp_path / "rotated.jpg", exif=exif)
    transparent_image = image.convert("RGBA")
    transparent_image.paste((0, 0, 0, 0), (0, 700, 800, 1200))
    transparent_image.save(tmp_path / "transparent.png")

    pixels, is_readable = backbone.read_photos(sorted(tmp_path.iterdir()), backbone.INPUT_SIZE)
    assert is_readable.all()
    assert np.abs(pixels - pixels[0].astype(float)).mean(axis=(1, 2, 3)).max() < 2


@requires_hub
def test_similar_descriptions_have_similar_vectors(tmp_path):
    texts = ["A warm wool jumper.", "Knitted woollen sweater.", "Leather sandals.", None, "A warm wool jumper."]
    columns = {"article_id": list("abcde"), "detail_desc": texts}
    snapshot = take_snapshot(create_dataset(tmp_path / "input", [(0, "x", "a")], articles=columns), 1)
    jumper, sweater, sandals, missing, duplicate = vectors.embed_catalog_texts(snapshot, DEFAULT_TEXT_MODEL).astype(
        np.float32
    )
    assert jumper @ sweater > jumper @ sandals + 0.2
    assert np.isnan(missing).all()
    assert (duplicate == jumper).all()


def test_missing_or_corrupt_weights_raise_user_error(tmp_path, few_images_directory):
    with pytest.raises(UserError, match=r"has no model\.safetensors"):
        resolve_backbone_path(str(tmp_path))
    with pytest.raises(UserError, match="is not a directory"):
        resolve_backbone_path(str(tmp_path / "missing" / "model"))
    article_id = take_latest_snapshot(few_images_directory).listed.ids[0]
    shutil.copyfile(get_photo_path(few_images_directory, article_id), tmp_path / BACKBONE_FILE)
    with pytest.raises(UserError, match="is damaged"):
        backbone.load_resnet(tmp_path / BACKBONE_FILE)


def test_missing_content_extra_error_names_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "huggingface_hub", None)
    with pytest.raises(UserError, match=r"pip install '\.\[content\]'"):
        resolve_backbone_path("some/model")
