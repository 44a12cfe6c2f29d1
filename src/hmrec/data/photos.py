"""Locating, decoding and resizing photos."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from math import ceil, floor
from pathlib import Path

from PIL import Image, ImageOps

from hmrec.arrays import Array
from hmrec.data.schema import PHOTO_DIRECTORY_NAME
from hmrec.errors import UserError
from hmrec.runtime.progress import logger

_SUBDIRECTORY_NAME_LENGTH = 3
_MIN_RESIZED_SIDE = 2  # pixels

_log_once = cache(logger.info)


def get_photo_path(input_directory: Path, article_id: str) -> Path:
    """Return the path of the photo of `article_id` in Kaggle's layout, such as images/010/0108775015.jpg.

    Path separators in the id are replaced, so the path is always inside `input_directory`.
    """
    stem = article_id.replace("/", "_").replace("\\", "_")
    subdirectory = stem[:_SUBDIRECTORY_NAME_LENGTH].replace(".", "_")
    return input_directory / PHOTO_DIRECTORY_NAME / subdirectory / f"{stem}.jpg"


def list_photos(directory: Path) -> list[Path]:
    """Return the sorted paths of the image files under `directory`. Raise a UserError if there is none."""
    suffixes = {suffix for suffix, image_format in Image.registered_extensions().items() if image_format in Image.OPEN}
    paths = sorted(path for path in directory.rglob("[!.]*") if path.suffix.lower() in suffixes)
    if not paths:
        raise UserError(f"{directory} is not a directory that contains image files.")
    return paths


@dataclass(frozen=True)
class Photo:
    """A decoded photo, with its EXIF orientation applied."""

    image: Image.Image  # RGB; it may have been decoded at a reduced resolution
    size: tuple[int, int]  # (width, height) at full resolution

    def crop(self, box: Sequence[float]) -> Image.Image:
        """Crop `image` to `box`, (left, top, right, bottom) in full-resolution pixels, rounded outward."""
        left, top, right, bottom = box
        width, height = self.image.size
        full_width, full_height = self.size
        return self.image.crop(
            (
                floor(left * width / full_width),
                floor(top * height / full_height),
                ceil(right * width / full_width),
                ceil(bottom * height / full_height),
            )
        )


def read_photo(path: Path, min_size: tuple[int, int] | None = None) -> Photo | None:
    """Decode the photo at `path`, or return None if it is missing or corrupt. Transparent pixels become white.

    With `min_size`, (width, height), a larger JPEG is decoded at a reduced resolution, which is much faster.
    """
    try:
        with Image.open(path) as stored_image:
            full_size = stored_image.size
            stored_image.draft("RGB", min_size)
            image = ImageOps.exif_transpose(stored_image)
        if image.size != stored_image.size:  # rotated by 90 degrees
            full_size = full_size[::-1]
        if image.has_transparency_data:
            image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
        return Photo(image.convert("RGB"), full_size)
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError):
        return None


def resize_with_padding(image: Image.Image, target_size: tuple[int, int]) -> Image.Image:
    """Resize `image` to fit `target_size`, (width, height), and centre it on a white background."""
    # With an extreme aspect ratio the short side would round to 0 pixels, so such an image is stretched.
    if min(image.size) * max(target_size) < _MIN_RESIZED_SIDE * max(image.size):
        return image.resize(target_size)
    return ImageOps.pad(image, target_size, Image.Resampling.BILINEAR, "white")


def open_photo(path: Path, target_size: tuple[int, int]) -> Image.Image | None:
    """Return the photo at `path` resized and padded to `target_size`, or None if it is missing or corrupt."""
    photo = read_photo(path, target_size)
    return resize_with_padding(photo.image, target_size) if photo else None


def report_skipped_photos(is_readable: Array, required: bool = False) -> None:
    """Log the number of false values in the mask `is_readable`. If `required`, raise a UserError if all are false."""
    if required and not is_readable.any():
        raise UserError(
            f"No article has a readable photo. Expected files such as {PHOTO_DIRECTORY_NAME}/010/0108775015.jpg in the "
            "input directory."
        )
    if not is_readable.all():
        _log_once(f"{(~is_readable).sum():,} of {len(is_readable):,} photos are missing or corrupt, and are skipped.")
