"""The options and the JSON Lines output that the photo commands share."""

import json
from collections.abc import Iterable, Sequence
from typing import Annotated, Any

import typer

from hmrec.content import DEFAULT_PHOTO_MODEL
from hmrec.errors import UserError

PhotosArgument = Annotated[list[str], typer.Argument(metavar="PHOTO...")]
BackboneOption = Annotated[
    str | None,
    typer.Option(
        "--weights",
        metavar="MODEL",
        help=f"A ResNet on Hugging Face, or a directory. [default: the tagger's, or {DEFAULT_PHOTO_MODEL}]",
    ),
]
MinConfidenceOption = Annotated[
    float, typer.Option(min=0, max=1, metavar="SHARE", help="Discard detections with a lower confidence.")
]


def print_photo_predictions(photo_paths: Sequence[str], predictions: Iterable[dict[str, Any] | None]) -> None:
    """Print one JSON line for each of `photo_paths`, with its entry of `predictions`, or an error if that is None.

    Raise a UserError if no photo was readable.
    """
    import numpy as np

    from hmrec.data.photos import report_skipped_photos

    is_readable = []
    for path, prediction in zip(photo_paths, predictions, strict=True):
        print(json.dumps({"photo": path} | (prediction or {"error": "missing or corrupt"})))
        is_readable.append(bool(prediction))
    if not any(is_readable):
        raise UserError("No photo could be read.")
    report_skipped_photos(np.array(is_readable))
