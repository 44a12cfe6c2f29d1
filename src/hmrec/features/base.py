"""The `Feature` protocol, its types, and a featurizer for columns that depend only on the article."""

from collections.abc import Callable
from typing import Protocol, runtime_checkable

import numpy as np

from hmrec.arrays import Array
from hmrec.data.histories import Histories
from hmrec.data.snapshot import Snapshot

# Each column is [customers, C], or [customers, 1] if it is the same for all candidates. NaN means unknown.
Columns = dict[str, Array]
# (histories, candidates [customers, C]) -> columns
Featurizer = Callable[[Histories, Array], Columns]


@runtime_checkable
class Feature(Protocol):
    """A component that adds named columns to the feature table."""

    def fit(self, snapshot: Snapshot) -> Featurizer:
        """Compute from `snapshot` what all customers share, and return the function that featurizes a batch."""


def create_article_featurizer(tables: dict[str, Array]) -> Featurizer:
    """Return a featurizer that looks up each candidate in `tables`, which maps column names to [articles] arrays."""
    tables = {name: values.astype(np.float32) for name, values in tables.items()}

    def featurize(histories: Histories, candidates: Array) -> Columns:
        article_indices = candidates.astype(np.intp)
        return {name: values.take(article_indices) for name, values in tables.items()}

    return featurize
