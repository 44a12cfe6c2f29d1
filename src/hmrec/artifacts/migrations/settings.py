"""Converts the settings of formats 1 and 2, which do not mark custom components."""

import dataclasses
from collections.abc import Callable
from copy import deepcopy
from pathlib import Path
from typing import Any

from hmrec.components import iter_components
from hmrec.pipeline.description import (
    BUILTIN_CLASSES,
    CLASS_KEY,
    CUSTOM_KEY,
    describe_value,
    iter_descriptions,
    requires_code,
)
from hmrec.pipeline.experiment import Experiment
from hmrec.rankers.lightgbm.parameters import find_ineffective_parameters

_OLD_NETWORK_SETTINGS: dict[str, object] = {"list_layers": 0, "residual_blocks": 0}
# By class, the settings that formats 1 and 2 lack, with the values that reproduce their behaviour.
_ADDED_SETTINGS: dict[str, dict[str, object]] = {
    "Experiment": {"rerank_size": None, "seeds": 1},
    "Forecast": {"trees": 0},
    "Item2Vec": {"forecast_periods": 8},
    "Transformer": _OLD_NETWORK_SETTINGS,
    "Unified": _OLD_NETWORK_SETTINGS,
}
_WRAPPER_CLASSES = ("FrameSource", "FrameFeature", "Estimator")


def migrate_settings(
    metrics: dict[str, Any], get_original: Callable[[], Experiment], code_directory: Path
) -> dict[str, Any]:
    """Return the settings in `metrics` as a current description.

    `get_original` loads the experiment's code, and `code_directory` has its saved files.
    """
    settings = deepcopy(metrics["settings"])
    for description in iter_descriptions(settings):  # it does not descend into what is marked as custom
        class_name = description[CLASS_KEY]
        if class_name == "SideFile":
            description["path"] = _find_side_file(Path(*description["path"]["state"][0]), code_directory)
        elif class_name not in BUILTIN_CLASSES or class_name in _WRAPPER_CLASSES:
            description[CUSTOM_KEY] = True
    descriptions = list(iter_descriptions(settings))
    has_side_file = any(description[CLASS_KEY] == "SideFile" for description in descriptions)
    if any(CUSTOM_KEY in description for description in descriptions) or (
        metrics.get("has_users_parts") and not has_side_file
    ):
        _mark_shadowing_components(settings, get_original())

    for description in iter_descriptions(settings):
        if description.get(CUSTOM_KEY):
            continue
        description.update(_ADDED_SETTINGS.get(description[CLASS_KEY], {}))
        if metrics["format"] == 1:
            _add_defaults(description)
        if parameters := description.get("parameters"):  # of LightGBM, which now rejects these
            for name in find_ineffective_parameters(parameters, description["objective"]):
                del parameters[name]
    settings["max_periods"] = max(settings["max_periods"], settings["train_periods"])  # lower values had no effect
    return settings


def _mark_shadowing_components(settings: dict[str, Any], original: Experiment) -> None:
    """Mark the components in `settings` that are custom in `original` but have the name of a built-in class."""
    unmatched = [describe_value(component) for component in iter_components(original) if requires_code(component)]
    for description in iter_descriptions(settings):
        if not unmatched or unmatched[0][CLASS_KEY] != description[CLASS_KEY]:
            continue
        if description.get(CUSTOM_KEY) or unmatched[0] == description | {CUSTOM_KEY: True}:
            description[CUSTOM_KEY] = True
            unmatched.pop(0)


def _add_defaults(description: dict[str, Any]) -> None:
    for field in dataclasses.fields(BUILTIN_CLASSES[description[CLASS_KEY]]):
        if field.name not in description:
            description[field.name] = (
                field.default if field.default_factory is dataclasses.MISSING else field.default_factory()
            )


def _find_side_file(original_path: Path, code_directory: Path) -> Path:
    """Return the copy of `original_path` in `code_directory`, or itself: files elsewhere were not saved."""
    copies = (code_directory.joinpath(*original_path.parts[start:]) for start in range(1, len(original_path.parts)))
    return next((path for path in copies if path.is_file()), original_path)
