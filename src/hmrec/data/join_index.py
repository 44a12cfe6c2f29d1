"""The index that joins the frame of a custom component to (customer, article) pairs."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl
from scipy import sparse

from hmrec.arrays import Array
from hmrec.cache.keys import compute_digest
from hmrec.data.frames import Frames
from hmrec.data.key_columns import find_key_columns, is_value_type
from hmrec.data.schema import ARTICLE, CUSTOMER
from hmrec.data.snapshot import Snapshot
from hmrec.errors import UserError

_GROUP_COLUMN = " group"  # the space avoids a collision with any normalised column name


@dataclass(frozen=True)
class JoinIndex:
    """Maps a (customer, article) pair to a row of a frame. Entities with equal key values form one group."""

    customer_groups: Array  # [customers]: group indices
    article_groups: Array  # [articles]: group indices
    rows: sparse.csr_array  # [customer groups, article groups]: the frame's row index plus 1; indices are sorted
    values: dict[str, Array]  # column name -> [1 + frame rows]; element 0 is NaN, for a pair without a row
    has_customer_keys: bool  # whether the frame has a customer key
    has_article_keys: bool  # whether the frame has an article key

    @classmethod
    def from_frame(
        cls,
        frame: pl.DataFrame | pl.LazyFrame,
        snapshot: Snapshot,
        component_name: str,
        keys: Sequence[str] | None = None,
    ) -> Self:
        """Index `frame` by the columns that `find_key_columns` selects for `keys`. All other columns are values.

        The keys are matched against the entities of `snapshot`. `component_name` appears in error messages.
        """
        if isinstance(frame, pl.LazyFrame):
            frame = frame.collect()
        if not isinstance(frame, pl.DataFrame):
            raise UserError(f"'{component_name}' must return a polars frame, not {type(frame).__name__}.")
        frames = snapshot.frames
        customer_keys, article_keys = find_key_columns(frame, frames, component_name, keys)
        value_names = [name for name in frame.columns if name not in (*article_keys, *customer_keys)]
        _validate_value_columns(frame, value_names, component_name)

        customer_groups, row_customer_groups = _assign_groups(
            frame, customer_keys, frames, CUSTOMER, len(snapshot.customers.age)
        )
        article_groups, row_article_groups = _assign_groups(
            frame, article_keys, frames, ARTICLE, len(snapshot.articles)
        )
        matched_rows = np.flatnonzero((row_customer_groups >= 0) & (row_article_groups >= 0))
        if len(frame) and not len(matched_rows):
            raise UserError(
                f"No row of '{component_name}' matches a customer or article of the input. "
                f"Its first row is {frame.row(0)}."
            )
        rows = sparse.csr_array(
            (matched_rows + 1, (row_customer_groups[matched_rows], row_article_groups[matched_rows])),
            shape=(customer_groups.max() + 1, article_groups.max() + 1),
        )
        if rows.nnz < len(matched_rows):
            raise UserError(
                f"'{component_name}' has several rows for one {' and '.join(customer_keys + article_keys)}; "
                "expected at most one. Group the frame by these keys."
            )
        values = {name: np.append(np.float32("nan"), frame[name].cast(pl.Float32).to_numpy()) for name in value_names}
        return cls(customer_groups, article_groups, rows, values, bool(customer_keys), bool(article_keys))

    def compute_digest(self) -> str:
        """Return a digest of the joined values, which does not depend on the order of the frame's rows."""
        values = {name: column[self.rows.data] for name, column in self.values.items()}
        return compute_digest((self.customer_groups, self.article_groups, self.rows.indptr, self.rows.indices, values))


def _validate_value_columns(frame: pl.DataFrame, value_names: list[str], component_name: str) -> None:
    """Raise a UserError unless `frame` has both key and value columns, and all of `value_names` are numeric."""
    if not value_names or len(value_names) == frame.width:
        raise UserError(
            f"'{component_name}' must return {CUSTOMER}, {ARTICLE} or both, and at least one value column. "
            f"Its columns are: {', '.join(frame.columns)}."
        )
    for name in value_names:
        if not is_value_type(frame[name].dtype):
            raise UserError(
                f"The column '{name}' of '{component_name}' is {frame[name].dtype}; expected a numeric or Boolean "
                "type. Cast it, or drop it."
            )


def _assign_groups(
    frame: pl.DataFrame, keys: list[str], frames: Frames, id_column: str, entity_count: int
) -> tuple[Array, Array]:
    """Group the customers or the articles, as `id_column` selects, by their values in the columns `keys`.

    Returns:
        The group index of each entity, shape [entity_count], and that of each row of `frame`, or -1 for no match.
    """
    if not keys:
        return np.zeros(entity_count, dtype=np.int32), np.zeros(len(frame), dtype=np.int32)
    if id_column in keys:
        return np.arange(entity_count, dtype=np.int32), frames.numbers(frame[id_column])
    entity_keys = (frames.articles if id_column == ARTICLE else frames.customers).select(keys)
    groups = entity_keys.unique(maintain_order=True).with_row_index(_GROUP_COLUMN)

    def find_groups(key_frame: pl.DataFrame) -> Array:
        key_frame = key_frame.cast(entity_keys.schema, strict=False)
        joined = key_frame.join(groups, keys, "left", nulls_equal=True, maintain_order="left")
        return joined[_GROUP_COLUMN].cast(pl.Int32).fill_null(-1).to_numpy()

    # Customers that `frames.customers` lacks get an extra group, which matches no row.
    entity_groups = np.full(entity_count, len(groups), dtype=np.int32)
    entity_indices = slice(None) if id_column == ARTICLE else frames.customer_indices
    entity_groups[entity_indices] = find_groups(entity_keys)
    return entity_groups, find_groups(frame.select(keys))
