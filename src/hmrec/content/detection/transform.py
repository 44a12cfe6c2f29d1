"""The mapping between a photo's coordinates and those of the detector's input image."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from PIL import Image

from hmrec.arrays import Array
from hmrec.content.backbone import INPUT_SIZE
from hmrec.data.photos import Photo


@dataclass(frozen=True)
class InputTransform:
    """An affine transform: input coordinates = photo coordinates * `scale` + `translation`."""

    scale: Array  # [2]: x and y
    translation: Array  # [2]: x and y, in input pixels

    @classmethod
    def from_photo_size(
        cls, photo_size: tuple[int, int], zoom: Array | float = 1.0, shift: Array | float = 0.0
    ) -> Self:
        """Return the transform that fits and centers a photo of `photo_size` (width, height) in the input image.

        The photo is then scaled by `zoom`, and moved by `shift` times the input size. Each is a scalar or (x, y).
        """
        fit_scale = np.divide(INPUT_SIZE, photo_size).min()
        resized_size = np.rint(np.multiply(photo_size, zoom) * fit_scale).clip(min=1)
        translation = np.rint((INPUT_SIZE - resized_size) / 2 + np.multiply(INPUT_SIZE, shift))
        return cls(resized_size / photo_size, translation)

    def render_photo(self, photo: Photo) -> Image.Image:
        """Return the input image: the transformed `photo` on a white background."""
        resized_size = np.rint(self.scale * photo.size).astype(int)
        resized_image = photo.image.resize(tuple(resized_size), Image.Resampling.BILINEAR)
        canvas = Image.new("RGB", INPUT_SIZE, "white")
        canvas.paste(resized_image, tuple(self.translation.astype(int)))
        return canvas

    def map_boxes_to_input(self, boxes: Array) -> Array:
        """Convert `boxes` [..., 4] from photo coordinates to input coordinates."""
        return boxes * np.tile(self.scale, 2) + np.tile(self.translation, 2)

    def map_boxes_to_photo(self, boxes: Array) -> Array:
        """Convert `boxes` [..., 4] from input coordinates to photo coordinates."""
        return (boxes - np.tile(self.translation, 2)) / np.tile(self.scale, 2)
