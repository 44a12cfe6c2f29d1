"""Protocols for the optional capabilities of components (sources, features and rankers), and their traversal."""

import dataclasses
from collections.abc import Iterator
from typing import Any, ClassVar, Protocol, runtime_checkable

from hmrec.cache.code import is_builtin
from hmrec.data.snapshot import Snapshot


@runtime_checkable
class Stamped(Protocol):
    """A built-in component whose output depends on more than its settings and the snapshot."""

    def stamp(self, snapshot: Snapshot, /) -> object:
        """Return the state of those other inputs, such as photos or the device. It is part of the cache key."""


@runtime_checkable
class DeclaresTraining(Protocol):
    """A component that declares whether it trains a model.

    A source whose `trains` is true is fitted on the main thread, and may use the GPU. A ranker whose `trains` is false
    needs no training tables.
    """

    trains: ClassVar[bool]


@runtime_checkable
class ProposesUnsold(Protocol):
    """A built-in source whose snapshot must include the listed articles that have no sale."""

    proposes_unsold: ClassVar[bool]


@runtime_checkable
class FollowsSurges(Protocol):
    """A ranker with the setting `follow_surges`, which calibrates its scores to the sales forecast."""

    follow_surges: bool


@runtime_checkable
class UsesEvents(Protocol):
    """A built-in component whose snapshot must include the articles that have an event but no sale."""

    uses_events: ClassVar[bool]


@runtime_checkable
class Conditional(Protocol):
    """A source that some inputs have no data for. There it has no columns and no quota."""

    def applies_to(self, snapshot: Snapshot, /) -> bool:
        """Return whether `snapshot` has the data that the source needs."""


@runtime_checkable
class WrapsCustomInput(Protocol):
    """A built-in class that holds the user's function, estimator or file, and so counts as custom."""

    wraps_custom_input: ClassVar[bool]


@runtime_checkable
class Digestible(Protocol):
    """A scorer or featurizer whose output depends only on its arrays."""

    def compute_digest(self) -> str:
        """Return a digest that changes whenever its output does."""


def is_component(value: object) -> bool:
    """Return whether `value` is a source, a feature or a ranker."""
    return hasattr(value, "fit") and not isinstance(value, type)


def find_components(value: Any) -> list[Any]:
    """Return the components in `value`, which is the value of a setting."""
    items = value if isinstance(value, list | tuple) else [value]
    return [item for item in items if is_component(item)]


def is_custom(component: object) -> bool:
    """Return whether `component` itself is defined by the user, or wraps something that is."""
    return not is_builtin(type(component)) or (isinstance(component, WrapsCustomInput) and component.wraps_custom_input)


def iter_components(root: Any) -> Iterator[Any]:
    """Yield `root`, and depth first the components in its settings. Custom components are leaves."""
    yield root
    if not is_custom(root):
        for field in dataclasses.fields(root):
            for component in find_components(getattr(root, field.name)):
                yield from iter_components(component)


def contains_custom(root: object) -> bool:
    """Return whether `root` or any component in its settings is custom."""
    return any(map(is_custom, iter_components(root)))


def needs_training(ranker: object) -> bool:
    """Return whether `ranker` may read the training tables."""
    return not isinstance(ranker, DeclaresTraining) or ranker.trains


def get_builtin_key(component: object, snapshot: Snapshot) -> object:
    """Return the cache key of the built-in `component`: its settings, and its components' stamps for `snapshot`."""
    stamps = [nested.stamp(snapshot) for nested in iter_components(component) if isinstance(nested, Stamped)]
    return component, stamps
