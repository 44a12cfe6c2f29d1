"""The files that sources and features fit: cached for a run, saved with its result, and loaded from there."""

from dataclasses import dataclass, field, replace
from pathlib import Path

from hmrec.cache.keys import compute_stable_digest
from hmrec.cache.store import BuildFunction
from hmrec.data.store import Checkpoint, Store

_CUSTOM_STAGE = "custom"


def _get_entry_name(stage: str, settings: object, is_custom: bool) -> str:
    """Return the directory name of a saved entry. A built-in component has one entry per stage."""
    return compute_stable_digest((stage, settings)) if is_custom else stage


@dataclass(frozen=True)
class SavedState:
    """The fitted state in a result.

    Attributes:
        directory: Holds each entry at COMPONENT/ENTRY.
        cutoff: The cutoff at which it was fitted, as a day of the current input.
        is_current: Whether it was fitted on exactly the current input and cutoff.
    """

    directory: Path
    cutoff: int
    is_current: bool

    def get_path(self, component_name: str, stage: str, settings: object, is_custom: bool) -> Path:
        """Return the directory, which may not exist, of the entry of `component_name` for `stage` and `settings`."""
        return self.directory / component_name / _get_entry_name(stage, settings, is_custom)


@dataclass(frozen=True, eq=False)
class ComponentStore(Store):
    """The store of one component at one cutoff.

    Attributes:
        component_name: The component's directory in a `SavedState`.
        is_custom: Whether the component is custom, in which case its entries last for one run.
        saved_state: The state of the result that is being applied, if any.
        entries: The cache entries to save with the result, by entry name.
    """

    component_name: str
    is_custom: bool
    saved_state: SavedState | None = None
    entries: dict[str, Path] = field(default_factory=dict)

    def get_or_build(self, stage: str, snapshot_key: object, settings: object, build: BuildFunction) -> Path:
        """Return the saved entry for `stage` and `settings` if it is current, or else the one that `build` caches."""
        if self.saved_state and self.saved_state.is_current:
            saved_path = self.saved_state.get_path(self.component_name, stage, settings, self.is_custom)
            if saved_path.is_dir():
                return saved_path
        entry_name = _get_entry_name(stage, settings, self.is_custom)
        if self.is_custom:
            key = self.component_name, snapshot_key, entry_name
            entry = self.cache.get_or_build(_CUSTOM_STAGE, key, build, persistent=False)
        else:
            entry = super().get_or_build(stage, snapshot_key, settings, build)
        self.entries[entry_name] = entry
        return entry

    def find(self, stage: str, snapshot_key: object, settings: object) -> Path | None:
        """Return the persistent entry for `stage`, `snapshot_key` and `settings`. A custom component has none."""
        return None if self.is_custom else super().find(stage, snapshot_key, settings)

    def get_checkpoint(self, stage: str) -> Checkpoint | None:
        """Return the saved entry for `stage`, if it was fitted on an earlier input or cutoff."""
        if not self.saved_state or self.saved_state.is_current:
            return None
        directory = self.saved_state.directory / self.component_name / stage
        return Checkpoint(directory, self.saved_state.cutoff) if directory.is_dir() else None

    def for_intermediate_results(self) -> Store:
        """Return a copy whose entries are neither loaded from a result nor saved with one."""
        return replace(self, saved_state=None, entries={})
