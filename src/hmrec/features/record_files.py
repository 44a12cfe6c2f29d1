"""Binary files with one fixed-size record per query."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from hmrec.arrays import Array


def append_records(path: Path, records: Array) -> None:
    """Append the bytes of the contiguous array `records` to the file `path`, which is created if needed."""
    with path.open("ab") as file:
        if records.size:
            file.write(records.view(np.uint8).data)


@dataclass(frozen=True)
class RecordReader:
    """Reads several files as one sequence of records.

    The files are not memory-mapped, since their pages would then count toward the resident memory of the process.

    Attributes:
        paths: The files, in the order of their queries.
        offsets: The index of each file's first query, then the query count, [files + 1].
        dtype: The type of a record's elements.
        shape: The shape of a record.
    """

    paths: list[Path]
    offsets: Array
    dtype: np.dtype[Any]
    shape: tuple[int, ...] = ()

    def locate_records(self, selection: slice | Array) -> tuple[Array, Array]:
        """Return the file index of each query in `selection`, and its record index in that file."""
        query_indices = np.arange(*selection.indices(self.offsets[-1])) if isinstance(selection, slice) else selection
        file_indices = np.searchsorted(self.offsets, query_indices, side="right") - 1
        return file_indices, query_indices - self.offsets[file_indices]

    def read_records(self, selection: slice | Array) -> Array:
        """Return the records of the queries in `selection`, [queries, *shape]."""
        file_indices, record_indices = self.locate_records(selection)
        records = np.empty((len(file_indices), *self.shape), self.dtype)
        bytes_per_record = math.prod(self.shape) * self.dtype.itemsize
        buffers = records.view(np.uint8).reshape(len(records), bytes_per_record)
        byte_offsets = (record_indices * bytes_per_record).tolist()
        for file_index in np.unique(file_indices):
            with self.paths[file_index].open("rb", buffering=0) as file:
                for row in np.flatnonzero(file_indices == file_index).tolist():
                    file.seek(byte_offsets[row])
                    file.readinto(buffers[row])
        return records
