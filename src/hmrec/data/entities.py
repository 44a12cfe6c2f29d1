"""The articles or the customers of a dataset: their ids and their categorical attributes."""

from bisect import bisect_left
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from hmrec.arrays import Array, invert_permutation
from hmrec.data.id_map import IdMap, order_by_first_use


@dataclass(frozen=True, eq=False)
class EncodedColumn:
    """A categorical attribute. A label's code is its index in `labels` plus 1, and 0 means unknown."""

    labels: IdMap
    codes: Array  # [entities]
    fixed_label_count: int = 0  # the number of leading labels whose codes a saved model depends on

    def order_by_first_use(self) -> "EncodedColumn":
        """Return the same values, with codes in the order of their first occurrence."""
        order, _ = order_by_first_use(np.append(np.int32(0), self.codes), len(self.labels) + 1)
        return EncodedColumn(self.labels.take(order[1:] - 1), invert_permutation(order)[self.codes])

    def hide_unseen(self, seen_count: int) -> Array:
        """Return the codes, with one shared code for the labels that none of the first `seen_count` entities has.

        Codes follow the order of first purchase, so distinct codes for those labels would leak the future.
        """
        unseen_code = max(self._running_maximum[seen_count], np.int32(self.fixed_label_count)) + 1
        return np.minimum(self.codes, unseen_code) if unseen_code < self._running_maximum[-1] else self.codes

    @cached_property
    def _running_maximum(self) -> Array:
        """Element i is the largest code among the first i entities."""
        return np.maximum.accumulate(np.append(np.int32(0), self.codes))


@dataclass(frozen=True, eq=False)
class Entities:
    """The ids and attributes of all articles or all customers. A listed entity is one that has a row in its table.

    Indices follow the order of first purchase, so appending days never changes the index of an entity with a purchase.
    """

    id_map: IdMap
    attributes: dict[str, EncodedColumn]
    sorted_indices: Array  # the input's entities: the listed ones in id order, then the others
    listed_count: int
    visible_counts: Array  # [days + 1]: a snapshot at each cutoff holds the indices below this

    @property
    def listed_indices(self) -> Array:
        """The indices of the listed entities, in id order."""
        return self.sorted_indices[: self.listed_count]

    def get_visible_count(self, cutoff: int) -> int:
        """Return the number of entities in a snapshot at day `cutoff`."""
        return int(self.visible_counts[np.clip(cutoff, 0, len(self.visible_counts) - 1)])

    def get_visible_indices(self, cutoff: int) -> Array:
        """Return the indices of the entities visible at day `cutoff`, then the other listed ones in id order."""
        visible_count = self.get_visible_count(cutoff)
        remaining_indices = self.listed_indices[self.listed_indices >= visible_count]
        return np.append(np.arange(visible_count, dtype=np.int32), remaining_indices)

    def find_listed_index(self, entity_id: str) -> int | None:
        """Return the index of `entity_id` by binary search, or None. A scan of a million ids would be far slower."""
        ids = self.id_map.ids
        last_rank = len(self.sorted_indices) - 1
        rank = bisect_left(self.sorted_indices, entity_id, hi=last_rank, key=lambda index: ids[int(index)])
        index = int(self.sorted_indices[rank])
        return index if ids[index] == entity_id else None

    def reindex(self, id_map: IdMap, new_indices: Array, visible_count: int) -> Self:
        """Move entity i to index `new_indices[i]` of `id_map`. The first `visible_count` are visible at any cutoff."""
        attributes = {
            name: replace(column, codes=scatter_rows(column.codes, new_indices, len(id_map)))
            for name, column in self.attributes.items()
        }
        visible_counts = np.full_like(self.visible_counts, visible_count)
        return type(self)(id_map, attributes, new_indices[self.sorted_indices], self.listed_count, visible_counts)


def scatter_rows(values: Array, new_indices: Array, entity_count: int, fill: float = 0) -> Array:
    """Move `values[i]` to `new_indices[i]` of `entity_count` rows. The anonymous customer's row stays last."""
    scattered = np.full(entity_count + len(values) - len(new_indices), fill, dtype=values.dtype)
    scattered[new_indices] = values[: len(new_indices)]
    return scattered
