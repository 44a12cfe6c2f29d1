"""Synthetic photos: a polygon whose shape shows the product type, with the article's colour and pattern."""

import numpy as np
import polars as pl
from PIL import Image, ImageColor, ImageDraw

from hmrec.data.article_metadata import COLOUR, TYPE
from hmrec.data.photos import get_photo_path
from hmrec.data.schema import ARTICLE
from hmrec.runtime.progress import show_progress
from hmrec.runtime.threads import iter_in_threads
from hmrec.synthetic.catalogue import PATTERNS, PRODUCT_TYPES
from hmrec.synthetic.manifest import GeneratorManifest

_VERTICES_PER_SIDE = 5
_BACKGROUND_COLOUR = (235, 235, 235)
_LINE_WIDTH_DIVISOR = 64  # of the photo's width or height
_STRIPES_PER_PATTERN_INDEX = 3
_NOISE_STD = 3.0  # without noise, a JPEG would be far smaller and faster to decode than a real photo
_JPEG_QUALITY = 85


def write_photos(manifest: GeneratorManifest, articles: pl.DataFrame, seed: int, photo_size: tuple[int, int]) -> None:
    """Write a JPEG of `photo_size`, (width, height), for each row of `articles`, and record it in `manifest`."""
    width, height = photo_size
    type_names = [product_type.name for product_type in PRODUCT_TYPES]
    # Coordinates are fractions of the photo's width and height. A product type has the same shape for every seed.
    type_half_widths = np.random.default_rng(0).uniform(0.08, 0.42, (len(type_names), _VERTICES_PER_SIDE))
    side_ys = np.linspace(0.1, 0.9, _VERTICES_PER_SIDE)
    noise = np.random.default_rng(seed).normal(0, _NOISE_STD, (height, width, 1)).astype(np.int16)

    def write_photo(row: tuple[int, str, str, str, str]) -> None:
        index, article_id, type_name, colour, pattern = row
        rng = np.random.default_rng([seed, index])
        half_widths = type_half_widths[type_names.index(type_name)] + rng.normal(0, 0.01, _VERTICES_PER_SIDE)
        xs = 0.5 + np.append(half_widths, -half_widths[::-1])
        ys = np.append(side_ys, side_ys[::-1])
        vertices = np.column_stack([xs, ys]) * photo_size
        image = Image.new("RGB", photo_size, _BACKGROUND_COLOUR)
        canvas = ImageDraw.Draw(image)
        canvas.polygon(vertices.ravel().tolist(), ImageColor.getrgb(colour), "gray", width=width // _LINE_WIDTH_DIVISOR)
        for y in np.linspace(0, height, _STRIPES_PER_PATTERN_INDEX * PATTERNS.index(pattern)):
            canvas.line([0, y, width, y], _BACKGROUND_COLOUR, width=height // _LINE_WIDTH_DIVISOR)
        pixels = (np.asarray(image) + noise).clip(0, 255).astype(np.uint8)
        with manifest.create_file(get_photo_path(manifest.directory, article_id)) as file:
            Image.fromarray(pixels).save(file, "JPEG", quality=_JPEG_QUALITY)

    rows = articles.select(ARTICLE, TYPE, COLOUR, "graphical_appearance_name").with_row_index().rows()
    list(show_progress(iter_in_threads(write_photo, rows), "photos", len(rows)))
