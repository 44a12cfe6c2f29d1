"""Validation and naming of the settings of an experiment and its components."""

import dataclasses
import re
from functools import cache, wraps
from typing import Annotated, Any, get_type_hints

from pydantic import ConfigDict, Field, TypeAdapter, ValidationError

from hmrec.errors import UserError

Quota = Annotated[int, Field(ge=0, le=10_000)]  # the number of candidates that a source contributes
Count = Annotated[int, Field(gt=0, lt=2**31)]
SmallCount = Annotated[
    int, Field(gt=0, le=4096)
]  # a count with a low limit, as it costs memory for each article or query
Depth = Annotated[int, Field(ge=0, le=32)]  # a number of layers
Days = Annotated[int, Field(gt=0, le=10_000)]
DecayDays = Annotated[float, Field(ge=0.1, le=1e6)]  # the time constant of an exponential decay
Rate = Annotated[float, Field(ge=1e-9, le=1e9)]
SubsamplingRatio = Annotated[
    float, Field(ge=0, le=10)
]  # at most 1 / value of the training queries are sampled; 0 uses all


class Settings:
    """Base class of a frozen dataclass whose fields are validated against their annotations on construction."""

    def __post_init__(self) -> None:
        for name, adapter in _get_field_adapters(type(self)).items():  # type: ignore[arg-type]
            try:
                object.__setattr__(self, name, adapter.validate_python(getattr(self, name)))
            except ValidationError as error:
                details = error.errors()[0]
                raise UserError(f"{type(self).__name__}({name}={details['input']!r:.80}): {details['msg']}.") from None


def accept_extra_parameters(cls: Any) -> Any:
    """Decorate the dataclass `cls` so that keyword arguments that match no field are merged into `parameters`."""
    original_init = cls.__init__
    field_names = {field.name for field in dataclasses.fields(cls)}

    @wraps(original_init)
    def init_with_extra_parameters(self: Any, *args: Any, **kwargs: Any) -> None:
        field_values = {name: value for name, value in kwargs.items() if name in field_names}
        extra_parameters = {name: value for name, value in kwargs.items() if name not in field_names}
        if extra_parameters:
            field_values["parameters"] = field_values.get("parameters", {}) | extra_parameters
        original_init(self, *args, **field_values)

    cls.__init__ = init_with_extra_parameters
    return cls


@cache
def _get_field_adapters(cls: type) -> dict[str, TypeAdapter[Any]]:
    type_hints = get_type_hints(cls, include_extras=True)
    return {field.name: create_type_adapter(type_hints[field.name]) for field in dataclasses.fields(cls) if field.init}


def create_type_adapter(type_hint: Any) -> TypeAdapter[Any]:
    """Return a pydantic validator for `type_hint` that accepts arbitrary classes, and rejects NaN and infinity."""
    if dataclasses.is_dataclass(type_hint):  # pydantic accepts no config for a dataclass
        return TypeAdapter(type_hint)
    return TypeAdapter(type_hint, config=ConfigDict(arbitrary_types_allowed=True, allow_inf_nan=False))


def get_component_name(component: object) -> str:
    """Return the name of `component` in settings, feature columns and reports.

    It is the `name` attribute if there is one, else the function's name, else the class name in snake case.
    """
    function = getattr(component, "func", component)  # unwraps a functools.partial
    return (
        getattr(component, "name", None)
        or getattr(function, "__name__", "").strip("<>")
        or re.sub(r"(?<=[a-z])(?=[A-Z])", "_", type(component).__name__).lower()
    )
