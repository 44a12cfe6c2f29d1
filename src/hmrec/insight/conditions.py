"""Parses the conditions of `--where`, and evaluates them on the articles table."""

import math
import operator
import re
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from hmrec.arrays import Array
from hmrec.data.dataset import Dataset
from hmrec.errors import UserError
from hmrec.ingest.entity_tables import read_article_numbers

Where = Mapping[str, Any] | str | Iterable[str]  # the values to keep by column, or conditions as `--where` takes them
_ValuesByColumn = tuple[tuple[str, tuple[str, ...]], ...]

_COMPARISONS = {">=": operator.ge, "<=": operator.le, ">": operator.gt, "<": operator.lt}
_CONDITION_PATTERN = re.compile(r"(.+?)(>=|<=|!=|=|>|<)(.*)", re.DOTALL)


class Conditions(NamedTuple):
    """What an article's row must satisfy, in a hashable form."""

    required: _ValuesByColumn
    excluded: _ValuesByColumn
    comparisons: tuple[tuple[str, str, float], ...]  # the column, a key of `_COMPARISONS` and the threshold
    search: str

    def compute_mask(self, dataset: Dataset) -> Array:
        """Return the mask [articles] of those in `dataset` that satisfy all conditions. A blank fails a comparison."""
        metadata = dataset.article_metadata
        mask = metadata.compute_match_mask(dict(self.required), dict(self.excluded), self.search)
        for name, symbol, threshold in self.comparisons:
            values = read_article_numbers(dataset.config, metadata.find_column(name), dataset.article_ids)
            if np.isnan(values).all():
                raise UserError(f"The article column '{name}' has no numbers to compare with {threshold:g}.")
            mask &= _COMPARISONS[symbol](values, threshold)
        return mask


def parse_conditions(where: Where, where_not: Mapping[str, Any], search: str) -> Conditions:
    """Return the conditions of the parameters of these names in `Recommender.recommend`."""
    required = _list_values(where) if isinstance(where, Mapping) else {}
    excluded = _list_values(where_not)
    comparisons = []
    for condition in [] if isinstance(where, Mapping) else _wrap_scalar(where):
        if not (match := _CONDITION_PATTERN.fullmatch(str(condition))):
            raise UserError(
                f"--where takes COLUMN=VALUE, COLUMN!=VALUE or a comparison such as 'COLUMN>=50' in quotes, "
                f"not '{condition}'."
            )
        name, symbol, value = match.groups()
        if symbol in _COMPARISONS:
            comparisons.append((name.strip(), symbol, _parse_threshold(condition, value)))
        else:
            (required if symbol == "=" else excluded).setdefault(name.strip(), []).append(value)
    required_values, excluded_values = (
        tuple((name, tuple(values)) for name, values in mapping.items()) for mapping in (required, excluded)
    )
    return Conditions(required_values, excluded_values, tuple(comparisons), search.strip())


def _parse_threshold(condition: str, text: str) -> float:
    try:
        threshold = float(text)
    except ValueError:
        threshold = math.nan
    if not math.isfinite(threshold):
        raise UserError(f"--where '{condition}' compares with '{text.strip()}'; expected a number such as 49.5.")
    return threshold


def _list_values(values_by_column: Mapping[str, Any]) -> dict[str, list[str]]:
    return {name: list(map(str, _wrap_scalar(values))) for name, values in values_by_column.items()}


def _wrap_scalar(values: Any) -> Iterable[Any]:
    return [values] if isinstance(values, str) or not isinstance(values, Iterable) else values
