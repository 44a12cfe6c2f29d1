"""The storage behind `Snapshot.cached`, for state that is fitted on a snapshot."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from hmrec.cache.store import BuildFunction, Cache


class Checkpoint(NamedTuple):
    """The `directory` of the state that a finished run fitted at day `cutoff`."""

    directory: Path
    cutoff: int


@dataclass(frozen=True, eq=False)
class Store:
    """Stores entries in `cache`, keyed by stage, snapshot key and settings.

    The pipeline gives each component a subclass that also saves the entries with the result, and loads them from it.
    """

    cache: Cache

    def get_or_build(self, stage: str, snapshot_key: object, settings: object, build: BuildFunction) -> Path:
        """Return the directory for `stage`, `snapshot_key` and `settings`. If it is absent, `build` fills it first."""
        return self.cache.get_or_build(stage, (snapshot_key, settings), build)

    def find(self, stage: str, snapshot_key: object, settings: object) -> Path | None:
        """Return the directory for `stage`, `snapshot_key` and `settings`, or None if it has not been built."""
        return self.cache.find(stage, (snapshot_key, settings))

    def get_checkpoint(self, stage: str) -> Checkpoint | None:
        """Return the entry for `stage` of the finished run that is being applied to a later input, or None."""
        return None

    def for_intermediate_results(self) -> "Store":
        """Return the store for a derived snapshot, whose entries are not saved with the result."""
        return self
