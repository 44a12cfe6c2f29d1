"""Loads the ResNet backbone, and runs networks on photos in batches."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np

from hmrec.arrays import Array, pad_rows, split_range
from hmrec.content.weights import read_weights
from hmrec.data.photos import open_photo
from hmrec.errors import UserError
from hmrec.runtime.backend import GPU, trace_function
from hmrec.runtime.threads import map_in_threads, prefetch

# isort: split
from hmrec.nn.losses import Tensor
from hmrec.nn.resnet import ResNet

INPUT_WIDTH, INPUT_HEIGHT = INPUT_SIZE = 128, 192  # in pixels
INFERENCE_BATCH_SIZE = 256 if GPU else 16


def load_resnet(path: Path) -> ResNet:
    """Build a ResNet from the safetensors file `path`, whose keys must be timm's."""
    try:
        return ResNet(read_weights(path))
    except (KeyError, IndexError, ValueError) as error:
        raise UserError(f"{path} is not a standard ResNet with timm's weight names ({error}).") from error


def read_photos(paths: Sequence[Path], image_size: tuple[int, int]) -> tuple[Array, Array]:
    """Decode the photos at `paths`, resized and padded to `image_size` (width, height).

    Returns:
        The pixels [photos, height, width, 3], zero for an unreadable photo, and the mask [photos] of readable ones.
    """
    images = map_in_threads(lambda path: open_photo(path, image_size), paths)
    width, height = image_size
    placeholder = np.zeros((height, width, 3), dtype=np.uint8)
    pixels = np.stack([np.asarray(image or placeholder) for image in images])
    return pixels, np.array([image is not None for image in images])


def create_pixel_predictor(network: Callable[[Tensor], Tensor]) -> Callable[[Array], Array]:
    """Return a function that maps pixels [photos >= 1, height, width, 3] to the outputs [photos, ...] of `network`."""
    traced_network = trace_function(network, xla=False)

    def predict_from_pixels(pixels: Array) -> Array:
        # Every batch is padded to the same shape, so that a photo's output does not depend on the number of photos.
        batch_outputs = [
            np.asarray(traced_network(pad_rows(pixels[batch_slice], INFERENCE_BATCH_SIZE)))
            for batch_slice in split_range(len(pixels), INFERENCE_BATCH_SIZE)
        ]
        return np.concatenate(batch_outputs)[: len(pixels)]

    return predict_from_pixels


def create_photo_predictor(network: Callable[[Tensor], Tensor]) -> Callable[[Sequence[Path]], Iterator[Array]]:
    """Return a function that yields the output vector of `network` for each path, or NaN for an unreadable photo."""
    predict_from_pixels = create_pixel_predictor(network)

    def predict_from_paths(paths: Sequence[Path]) -> Iterator[Array]:
        batch_slices = split_range(len(paths), INFERENCE_BATCH_SIZE)
        for pixels, is_readable in prefetch(
            read_photos(paths[batch_slice], INPUT_SIZE) for batch_slice in batch_slices
        ):
            yield from np.where(is_readable[:, None], predict_from_pixels(pixels), np.float32("nan"))

    return predict_from_paths
