"""The description of a trained network's inputs other than the feature columns, stored as inputs.json."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

_INPUTS_FILE = "inputs.json"
# The key in the file -> the field. The keys belong to the result format, and must not change with the fields.
_FIELDS_BY_KEY = {
    "embedded": "code_counts",
    "vocabulary": "vocabulary",
    "links": "pairwise_names",
    "peak": "surge_threshold",
}


@dataclass(frozen=True)
class NetworkInputs:
    """The input encoding that is fixed in training and reused in scoring.

    Attributes:
        code_counts: The number of codes of each embedded attribute. A higher code is treated as missing.
        vocabulary: The indices of the articles with an id embedding, padded with -1. The others share one embedding.
        pairwise_names: The names of the sources' pairwise features, in the network's order.
        surge_threshold: The `threshold` of `compute_surge_offsets`; only models of result format 2 have one.
    """

    code_counts: dict[str, int]
    vocabulary: Sequence[int]
    pairwise_names: Sequence[str] = ()
    surge_threshold: float | None = None

    def save(self, model_directory: Path) -> None:
        """Write inputs.json in `model_directory`."""
        values = {key: getattr(self, field_name) for key, field_name in _FIELDS_BY_KEY.items()}
        (model_directory / _INPUTS_FILE).write_text(json.dumps(values))

    @classmethod
    def load(cls, model_directory: Path) -> Self:
        """Read inputs.json in `model_directory`. An absent optional key gets its field's default."""
        values = json.loads((model_directory / _INPUTS_FILE).read_bytes())
        return cls(**{_FIELDS_BY_KEY[key]: value for key, value in values.items()})
