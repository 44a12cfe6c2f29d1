"""Applies `--set NAME=VALUE`, where NAME is a field of the experiment, or COMPONENT.FIELD."""

import dataclasses
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, get_type_hints

from pydantic import ValidationError

from hmrec.components import find_components, is_component
from hmrec.errors import UserError, create_unknown_name_error
from hmrec.pipeline.experiment import Experiment
from hmrec.settings import create_type_adapter, get_component_name

_WITHOUT = "without"  # `--set without=A,B` removes the sources and features with these names
_EXTRA_PARAMETERS_FIELD = "parameters"  # a dict field of this name receives the component's unknown settings


def apply_overrides(experiment: Experiment, overrides: Sequence[str]) -> Experiment:
    """Return a copy of `experiment` with `overrides` applied, each of the form NAME=VALUE."""
    changes = {}
    for override in overrides:
        name, separator, text = (token.strip() for token in override.partition("="))
        if not separator:
            raise UserError(f"--set got '{override}'; expected NAME=VALUE.")
        if name == _WITHOUT:
            experiment = _remove_components(experiment, [token.strip() for token in text.split(",")])
        else:
            changes[name] = text
    _validate_setting_names(experiment, list(changes))
    return _apply_changes(experiment, changes)


def _validate_setting_names(experiment: Experiment, names: list[str]) -> None:
    valid_names = [_WITHOUT, *_iter_setting_names(experiment)]
    extensible_prefixes = tuple(
        name.removesuffix(_EXTRA_PARAMETERS_FIELD)
        for name in valid_names
        if name.endswith(f".{_EXTRA_PARAMETERS_FIELD}")
    )
    for name in names:
        if name not in valid_names and not name.startswith(extensible_prefixes):
            raise create_unknown_name_error("setting", name, valid_names)


def _get_field_names(component: Any) -> list[str]:
    if not dataclasses.is_dataclass(component):
        return []
    return [field.name for field in dataclasses.fields(component) if field.init]


def _get_setting_prefix(component: Any) -> str:
    return "" if isinstance(component, Experiment) else f"{get_component_name(component)}."


def _iter_setting_names(component: Any) -> Iterator[str]:
    """Yield the names of the settings of `component`, or of the experiment, and of all components nested in it."""
    for field_name in _get_field_names(component):
        children = find_components(getattr(component, field_name))
        if not children:
            yield _get_setting_prefix(component) + field_name
        for child in children:
            yield from _iter_setting_names(child)


def _apply_changes(component: Any, changes: dict[str, str]) -> Any:
    """Return `component`, or the experiment, with `changes` (setting name -> text) applied recursively."""
    field_names = _get_field_names(component)
    prefix = _get_setting_prefix(component)
    new_values = {}
    for field_name in field_names:
        value = getattr(component, field_name)
        setting_name = prefix + field_name
        if is_component(value):
            new_values[field_name] = _apply_changes(value, changes)
        elif find_components(value):
            items = [_apply_changes(item, changes) if is_component(item) else item for item in value]
            new_values[field_name] = tuple(items) if isinstance(value, tuple) else items
        elif field_name == _EXTRA_PARAMETERS_FIELD and isinstance(value, dict):
            texts = {name.removeprefix(prefix): text for name, text in changes.items() if name.startswith(prefix)}
            new_values[field_name] = value | {name: text for name, text in texts.items() if name not in field_names}
        elif setting_name in changes:
            annotation = get_type_hints(type(component), include_extras=True)[field_name]
            new_values[field_name] = _parse_value(setting_name, changes[setting_name], annotation)
    return dataclasses.replace(component, **new_values) if new_values else component


def _parse_value(setting_name: str, text: str, annotation: Any) -> Any:
    """Convert `text` to the type `annotation`: as None, or else as a scalar, or else as a comma-separated list."""
    adapter = create_type_adapter(annotation)
    if text.lower() == "none":
        with suppress(ValidationError):
            return adapter.validate_python(None)
    try:
        return adapter.validate_python(text)
    except ValidationError as scalar_error:
        with suppress(ValidationError):
            return adapter.validate_python(text.split(","))
        raise UserError(f"--set {setting_name}={text}: {scalar_error.errors()[0]['msg']}.") from None


def _remove_components(experiment: Experiment, names: list[str]) -> Experiment:
    valid_names = [get_component_name(component) for component in experiment.components]
    if unknown_names := [name for name in names if name not in valid_names]:
        raise create_unknown_name_error("source or feature", unknown_names[0], valid_names)
    return dataclasses.replace(
        experiment,
        candidates=[source for source in experiment.candidates if get_component_name(source) not in names],
        features=[feature for feature in experiment.features if get_component_name(feature) not in names],
    )
