"""Times the photo and text commands, on generated JPEGs with the competition's resolution."""

from pathlib import Path

from bench.timing import Measurement, Measurements, time_hmrec
from bench.workspace import Workspace
from hmrec.content.detection.synthetic_photos import draw_worn_looks
from hmrec.ingest.entity_tables import read_article_metadata
from hmrec.synthetic import generate_shop

_COMPETITION_PHOTO_COUNT = 105_100
_PHOTO_RESOLUTION = (1166, 1750)
_OUTFIT_PHOTO_COUNT = 400


def time_content(scratch_directory: Path, seed: int) -> Measurements:
    """Generate a dataset with photos from `seed` in `scratch_directory`, and yield each command's measurement."""
    workspace = Workspace(scratch_directory)
    time_command = workspace.time_command
    output_option = "--output", workspace.output_directory
    generate_shop(workspace.input_directory, scale=0.001, seed=seed, days=140, photos=_PHOTO_RESOLUTION)
    articles = read_article_metadata(workspace.input_directory)
    photo_count = len(articles.ids)
    mean_kilobytes = articles.photo_stamps[:, 0].mean() / 1000
    pairs_path, sheet_path = scratch_directory / "pairs.csv", scratch_directory / "sheet.jpg"
    pairs = articles.table.select("article_id", other_id=articles.ids.reverse())
    pairs.sample(1_000_000, with_replacement=True, seed=seed).write_csv(pairs_path)

    cold_fit = time_command("look", "fit")
    warm_fit = time_command("look", "fit")
    yield f"`look fit`, with {photo_count:,} photos of {mean_kilobytes:.0f} kB to embed", cold_fit
    yield "`look fit` again", warm_fit
    embedding_seconds = (cold_fit.seconds - warm_fit.seconds) * _COMPETITION_PHOTO_COUNT / photo_count
    yield f"the difference, scaled to {_COMPETITION_PHOTO_COUNT:,} photos", Measurement(embedding_seconds)
    yield "`look suggest --sheet`", time_command("look", "suggest", articles.ids[0], "--sheet", sheet_path)
    yield "`look score`, a million pairs", time_command("look", "score", pairs_path)
    yield "`run 006`, photos cached", time_command("run", "006")
    yield "`run 008`, photos cached", time_command("run", "008")
    yield "`tag fit --epochs 1`", time_command("tag", "fit", "--epochs", 1)
    for count in (1, 1000):
        measurement = time_hmrec("tag", "predict", *articles.photos[:count], *output_option)
        yield f"`tag predict`, {count:,} of the photos", measurement

    outfit_directory = scratch_directory / "outfits"
    annotations_path = draw_worn_looks(outfit_directory, _OUTFIT_PHOTO_COUNT, _PHOTO_RESOLUTION, seed)
    outfit_paths = sorted(outfit_directory.glob("*.jpg"))
    measurement = time_hmrec("split", "fit", annotations_path, "--epochs=5", *output_option)
    yield f"`split fit --epochs 5`, {_OUTFIT_PHOTO_COUNT} photos", measurement
    for count in (1, _OUTFIT_PHOTO_COUNT):
        yield f"`split predict`, {count} of them", time_hmrec("split", "predict", *outfit_paths[:count], *output_option)
    yield "`look find --sheet`", time_command("look", "find", outfit_paths[1], "--sheet", sheet_path)
    yield "`look fit --worn`, with the article photos to embed", time_command("look", "fit", "--worn", outfit_directory)
