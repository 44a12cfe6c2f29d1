"""Reads and validates the detector's training annotations: a table with one labelled box in each row."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from hmrec.arrays import Array
from hmrec.content.detection import LABELS
from hmrec.data.photos import read_photo
from hmrec.errors import UserError
from hmrec.io.table_files import read_table
from hmrec.io.table_spec import TableSpec
from hmrec.io.value_parsing import parse_numbers
from hmrec.runtime.progress import show_progress
from hmrec.runtime.threads import iter_in_threads

_COORDINATE_COLUMNS = ("x0", "y0", "x1", "y1")
ANNOTATION_TABLE = TableSpec("boxes", ("photo", "label", *_COORDINATE_COLUMNS))
_PROBE_SIZE = 8, 8  # a JPEG decodes fastest at a small size


@dataclass(frozen=True)
class AnnotatedPhoto:
    """A photo and its ground-truth boxes."""

    path: Path
    labels: Array  # [boxes]: indices into LABELS
    boxes: Array  # [boxes, 4], in pixels after EXIF rotation


def read_annotations(path: Path) -> list[AnnotatedPhoto]:
    """Return the photos of the annotation table `path`, in order of first occurrence.

    Photo paths are relative to the table's directory. An invalid row raises a UserError with its row number.
    """
    table = read_table(path, ANNOTATION_TABLE)
    if not len(table):
        raise UserError(f"{path} has no boxes.")

    label_column = table.columns["label"]
    label_indices = label_column.texts.str.to_lowercase().replace_strict(
        LABELS, range(len(LABELS)), default=-1, return_dtype=pl.Int8
    )
    table.reject_values(label_column, label_indices < 0, f"is not one of {', '.join(LABELS)}.")
    labels = label_indices.to_numpy()[label_column.codes]

    coordinates = []
    for column_name in _COORDINATE_COLUMNS:
        column = table.columns[column_name]
        values = parse_numbers(table, column)
        table.reject_values(column, np.isnan(values), "is not a number.")
        coordinates.append(values[column.codes])
    boxes = np.column_stack(coordinates)

    rows_by_photo: dict[Path, list[int]] = {}
    for row, relative_path in enumerate(table.columns["photo"].decode()):
        rows_by_photo.setdefault(path.parent / relative_path.replace("\\", "/"), []).append(row)

    photo_sizes = show_progress(iter_in_threads(_read_photo_size, rows_by_photo), "checking photos", len(rows_by_photo))
    for (photo_path, rows), photo_size in zip(rows_by_photo.items(), photo_sizes, strict=True):
        if not photo_size:
            raise table.create_error(rows[0], f"the photo {str(photo_path)!r} is missing or corrupt.")
        for row in rows:
            if reason := _describe_box_error(boxes[row], photo_size):
                formatted_box = ", ".join(f"{coordinate:g}" for coordinate in boxes[row])
                raise table.create_error(row, f"the box {formatted_box} {reason}")
    return [AnnotatedPhoto(photo_path, labels[rows], boxes[rows]) for photo_path, rows in rows_by_photo.items()]


def _read_photo_size(path: Path) -> tuple[int, int] | None:
    """Return the (width, height) of the photo `path` after EXIF rotation, or None if it is unreadable."""
    photo = read_photo(path, _PROBE_SIZE)
    return photo.size if photo else None


def _describe_box_error(box: Array, photo_size: tuple[int, int]) -> str | None:
    """Return why `box` [4] is invalid in a photo of `photo_size` (width, height), or None if it is valid."""
    if (box < 0).any() or (box.reshape(2, 2) > photo_size).any():
        width, height = photo_size
        return f"extends outside its photo, which has width {width} and height {height} after EXIF rotation."
    if (box[2:] - box[:2] <= 1).any():
        return "must have a width and height above 1. Give the top left and the bottom right corner, in pixels."
    return None
