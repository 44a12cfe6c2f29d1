"""Converts an experiment to its description, the JSON settings that a result stores, and back."""

import dataclasses
from collections.abc import Iterator, Mapping
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel, ConfigDict, ValidationError, create_model

from hmrec import candidates, features, rankers
from hmrec.components import is_component, is_custom, iter_components
from hmrec.errors import UserError
from hmrec.features import SideFile
from hmrec.pipeline.experiment import Experiment

CLASS_KEY = "class"
CUSTOM_KEY = "custom"
# These class names are public, so a stored description can refer to them.
BUILTIN_CLASSES: dict[str, Any] = {"Experiment": Experiment} | {
    name: getattr(package, name) for package in (candidates, features, rankers) for name in package.__all__
}
_MAX_DEPTH = 4  # values that are nested deeper in a custom object are described by their type's name


def requires_code(component: object) -> bool:
    """Return whether `component` cannot be rebuilt from its description."""
    return is_custom(component) and type(component) is not SideFile


def describe_experiment(experiment: Experiment) -> dict[str, Any]:
    """Return the settings of `experiment` as JSON types. Those of a custom component do not suffice to rebuild it."""
    return describe_value(experiment)


def describe_value(value: Any, depth: int = 0) -> Any:
    """Convert `value` to JSON types. `depth` is its nesting level inside a custom object, or 0 outside any."""
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, Path):
        return str(value)
    if hasattr(value, "__qualname__"):
        return value.__qualname__
    if depth > _MAX_DEPTH:
        return type(value).__qualname__
    item_depth = depth + 1 if depth else 0
    if isinstance(value, Mapping):
        return {str(key): describe_value(item, item_depth) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [describe_value(item, item_depth) for item in value]
    return _describe_object(value, depth)


def _describe_object(value: Any, depth: int) -> dict[str, Any]:
    description: dict[str, Any] = {CLASS_KEY: type(value).__qualname__}
    if depth == 0 and is_component(value) and requires_code(value):
        description[CUSTOM_KEY] = True
    if dataclasses.is_dataclass(value):
        fields = {field.name: getattr(value, field.name, None) for field in dataclasses.fields(value) if field.init}
    else:
        fields = {name: item for name, item in getattr(value, "__dict__", {}).items() if not name.startswith("_")}
    field_depth = depth + 1 if is_custom(value) else depth
    return description | {
        name: describe_value(item, field_depth) for name, item in fields.items() if name not in description
    }


def iter_descriptions(description: Any) -> Iterator[dict[str, Any]]:
    """Yield `description` and the descriptions of the components in it, in the order of `iter_components`."""
    if isinstance(description, list):
        for item in description:
            yield from iter_descriptions(item)
    elif isinstance(description, dict) and CLASS_KEY in description:
        yield description
        if not description.get(CUSTOM_KEY):
            yield from iter_descriptions(list(description.values()))


def restore_experiment(description: dict[str, Any], original: Experiment | None) -> Experiment:
    """Build the experiment of `description`, with the custom components of `original`."""
    custom_components = filter(requires_code, iter_components(original) if original else ())

    def restore_value(value: Any) -> Any:
        if isinstance(value, list):
            return [restore_value(item) for item in value]
        if not isinstance(value, dict) or CLASS_KEY not in value:
            return value
        if value.get(CUSTOM_KEY):
            component = next(custom_components, None)
            _validate_custom_component(component, value)
            return component
        cls = _get_builtin_class(value)
        return cls(**{name: restore_value(item) for name, item in value.items() if name != CLASS_KEY})

    return restore_value(description)


def _get_builtin_class(description: dict[str, Any]) -> Any:
    """Return the class that `description` names. Raise a UserError unless its keys are exactly that class's fields."""
    class_name = description[CLASS_KEY]
    cls = BUILTIN_CLASSES.get(class_name)
    if not dataclasses.is_dataclass(cls):
        raise UserError(f"The run's settings have the class '{class_name}'; expected a built-in component.")
    try:
        _create_schema(cls).model_validate(description)  # type: ignore[arg-type]
    except ValidationError as error:
        problems = []
        for details in error.errors():
            status = "missing" if details["type"] == "missing" else "unknown"
            problems.append(f"the setting '{details['loc'][0]}' is {status}")
        raise UserError(f"In {class_name}, {' and '.join(problems)}.") from None
    return cls


@cache
def _create_schema(cls: type) -> type[BaseModel]:
    """Return a pydantic model that checks only the keys of a description of `cls`. `Settings` checks the values."""
    names = [CLASS_KEY, *(field.name for field in dataclasses.fields(cls) if field.init)]
    fields: dict[str, Any] = dict.fromkeys(names, (Any, ...))
    return create_model(cls.__name__, __config__=ConfigDict(extra="forbid"), **fields)


def _validate_custom_component(component: object, description: dict[str, Any]) -> None:
    """Raise a UserError unless `component` has the class, the numeric settings and the function of `description`."""
    class_name = description[CLASS_KEY]
    if component is None or type(component).__qualname__ != class_name:
        actual_class_name = "none" if component is None else type(component).__qualname__
        raise UserError(
            f"The run had the custom component {class_name}, but the experiment has {actual_class_name} there."
        )
    if not dataclasses.is_dataclass(component):
        return  # `fit` may change the attributes of other objects
    for field in dataclasses.fields(component):
        expected = description.get(field.name)
        actual = describe_value(getattr(component, field.name, None), depth=1)
        # Other strings may be paths, which change with the directory.
        is_comparable = isinstance(expected, int | float) or (field.name == "function" and isinstance(expected, str))
        if is_comparable and repr(actual) != repr(expected):
            raise UserError(f"The run had {class_name}({field.name}={expected}), but the experiment has {actual}.")
