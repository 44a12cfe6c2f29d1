"""The type of a default that depends on the number of training queries."""

from typing import Any, NamedTuple


class ScaledDefault(NamedTuple):
    """The default of a setting for a `small` and for a `large` training set. Each ranker defines those sizes."""

    small: Any
    large: Any
