"""Presents results of older formats as the current one. Their directories are never changed."""

from hmrec.artifacts.migrations.format1 import Format1Result
from hmrec.artifacts.migrations.format2 import Format2Result
from hmrec.artifacts.stored_result import StoredResult

OLD_RESULT_CLASSES: dict[int, type[StoredResult]] = {1: Format1Result, 2: Format2Result}
