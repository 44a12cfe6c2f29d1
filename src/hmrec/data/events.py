"""The rows of the input that are not purchases, such as views, carts and returns. They are history, never labels."""

from dataclasses import dataclass, fields
from typing import Self

import numpy as np

from hmrec.arrays import Array
from hmrec.data.history_index import HistoryIndex
from hmrec.data.id_map import IdMap

MAX_EVENT_HISTORY = 4096  # the built-in components read this many of a customer's latest events


@dataclass(frozen=True)
class Events:
    """Columns of shape [events], sorted by day. A customer's events of one day and article are contiguous, by type."""

    day: Array  # day indices; negative before the first purchase
    customer: Array  # customer indices
    article: Array  # article indices
    type: Array  # indices of event types

    def __len__(self) -> int:
        return len(self.day)

    def __getitem__(self, rows: slice | Array) -> Self:
        return type(self)(self.day[rows], self.customer[rows], self.article[rows], self.type[rows])


EVENT_COLUMNS = tuple(column.name for column in fields(Events))
NO_EVENTS = Events(*(np.empty(0, dtype) for dtype in (np.int16, np.int32, np.int32, np.int8)))


@dataclass(frozen=True, eq=False)
class EventLog:
    """All events of a dataset."""

    rows: Events
    day_offsets: Array  # [days + 1]: the number of events before each cutoff; 0 for the first
    history_index: HistoryIndex
    types: IdMap  # normalized labels, in order of first use
    type_counts: Array  # [days + 1]: a snapshot at each cutoff has the types below this

    def count_rows(self, cutoff: int) -> int:
        """Return the number of events in a snapshot at day `cutoff`."""
        return int(self.day_offsets[np.clip(cutoff, 0, len(self.day_offsets) - 1)])

    def get_types(self, cutoff: int) -> tuple[str, ...]:
        """Return the event types of a snapshot at day `cutoff`, in index order."""
        return tuple(self.types.ids.head(int(self.type_counts[np.clip(cutoff, 0, len(self.type_counts) - 1)])))
