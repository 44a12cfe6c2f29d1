"""The cache key of the output of sources or features."""

from typing import NamedTuple

from hmrec.components import Digestible


class OutputKey(NamedTuple):
    """A cache key, `value`. Unless `is_persistent`, it is valid for the current run only."""

    value: object
    is_persistent: bool


def compute_fitted_digest(scorer_or_featurizer: object) -> str | None:
    """Return the digest of `scorer_or_featurizer`, or None if it is not `Digestible`."""
    return scorer_or_featurizer.compute_digest() if isinstance(scorer_or_featurizer, Digestible) else None
