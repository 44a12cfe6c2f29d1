"""Finds what distinguishes the stored settings of several results, under the names that `--set` uses."""

import json
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from hmrec.errors import UserError
from hmrec.pipeline.description import BUILTIN_CLASSES, CLASS_KEY, CUSTOM_KEY, iter_descriptions
from hmrec.settings import get_component_name

_COMPONENT_FIELDS = ("candidates", "features")
_ORIGIN_KEYS = ("runs", "weights", "validation", "test")  # of a blend or an import


def find_setting_differences(descriptions: Sequence[dict[str, Any]]) -> list[dict[str, Any]]:
    """Return the settings of each of `descriptions` that differ from the most common value. The earlier one wins a tie.

    Sources and features are listed under "with" and "without". A blend or an import always lists what it was made of.
    """
    flat_settings = list(map(_flatten_settings, descriptions))
    component_names = [_get_component_names(description) for description in descriptions if CLASS_KEY in description]
    is_usual = {
        name: _find_mode([name in names for names in component_names]) for names in component_names for name in names
    }
    modes = {
        name: _find_mode([settings[name] for settings in flat_settings if name in settings])
        for name in set().union(*flat_settings)
    }
    all_differences = []
    for description, settings in zip(descriptions, flat_settings, strict=True):
        differences = {
            name: value
            for name, value in settings.items()
            if (value is not None if name in _ORIGIN_KEYS else value != modes[name])
        }
        if CLASS_KEY in description:
            names = _get_component_names(description)
            changes = {
                "with": [name for name in names if not is_usual[name]],
                "without": [name for name in is_usual if is_usual[name] and name not in names],
            }
            differences |= {key: changed_names for key, changed_names in changes.items() if changed_names}
        all_differences.append(differences)
    return all_differences


def _find_mode(values: list[Any]) -> Any:
    """Return the first of the most common of the JSON `values`."""
    return json.loads(Counter(map(json.dumps, values)).most_common(1)[0][0])


def _flatten_settings(description: dict[str, Any]) -> dict[str, Any]:
    """Return the values in `description` by setting name. A nested component's value is its name."""
    settings: dict[str, Any] = {}
    for component in list(iter_descriptions(description)) or [description]:
        prefix = "" if component is description else f"{_get_name(component)}."
        for field_name, value in component.items():
            if field_name in (CLASS_KEY, CUSTOM_KEY) or (not prefix and field_name in _COMPONENT_FIELDS):
                continue
            settings[prefix + field_name] = value if component.get(CUSTOM_KEY) else _replace_components(value)
    return settings


def _replace_components(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_replace_components, value))
    return _get_name(value) if isinstance(value, dict) and CLASS_KEY in value else value


def _get_component_names(description: dict[str, Any]) -> list[str]:
    return [_get_name(component) for field_name in _COMPONENT_FIELDS for component in description[field_name]]


def _get_name(description: dict[str, Any]) -> str:
    """Return the name of the component with `description`, without running custom code."""
    if isinstance(name := description.get("name") or description.get("function"), str):
        return name.rpartition(".")[2].strip("<>")
    class_name = description[CLASS_KEY]
    if class_name in BUILTIN_CLASSES and not description.get(CUSTOM_KEY):
        with suppress(UserError, TypeError):  # it has nested components, or settings of an earlier version
            fields = {name: value for name, value in description.items() if name != CLASS_KEY}
            return get_component_name(BUILTIN_CLASSES[class_name](**fields))
    return get_component_name(type(class_name.rpartition(".")[2], (), {})())
