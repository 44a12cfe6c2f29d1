"""A ranker that is a weighted sum of other rankers."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, NamedTuple

import numpy as np
from pydantic import Field

from hmrec.arrays import Array
from hmrec.cache.store import copy_entry
from hmrec.data.schema import K
from hmrec.data.snapshot import Catalogue
from hmrec.errors import UserError
from hmrec.features.table import Model, Table
from hmrec.rankers.ranker import Ranker, Training, get_attention, rank_candidates
from hmrec.rankers.shortlist import merge_shortlist_scores
from hmrec.settings import Rate, Settings, get_component_name

_WEIGHTS_FILE = "weights.json"
_STD_QUERY_COUNT = 2048  # the training queries on which each member's standard deviation is measured
_STD_EPSILON = 1e-9


@dataclass(frozen=True)
class Blend(Settings):
    """Sums the scores of several rankers, each scaled to the same standard deviation.

    Args:
        members: The rankers. The first scores all candidates, and the others only the shortlist.
        shortlist: The number of the first member's top candidates that are rescored. They stay above all others.
        weights: The relative weight of each member; equal by default.
    """

    members: Annotated[Sequence[Ranker], Field(min_length=1)]
    shortlist: Annotated[int, Field(ge=K)] = 24
    weights: tuple[Rate, ...] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.weights is not None and len(self.weights) != len(self.members):
            raise UserError(
                f"Blend has {len(self.members)} members, but {len(self.weights)} weights; expected one per member."
            )

    def fit(self, training: Training, model_directory: Path) -> None:
        """Fit each member on `training`, and save the members and their scaled weights in `model_directory`."""
        member_directories = self._get_member_directories(model_directory)
        member_types = [type(member) for member in self.members]
        for index, (member, directory) in enumerate(zip(self.members, member_directories, strict=True)):
            variant = member_types[:index].count(type(member))  # members of the same class get different seeds
            copy_entry(training.fit_ranker(member, variant=variant), directory)

        table = training.all_lists
        model = BlendModel(self._load_members(model_directory, training.articles), self.shortlist, weights=[])
        scores = model.compute_member_scores(table.sample_evenly(_STD_QUERY_COUNT)).shortlist_scores
        stds = scores.std(axis=1).mean(axis=0, dtype=np.float64) + _STD_EPSILON
        relative_weights = np.array(self.weights or [1.0] * len(self.members))
        weights = (relative_weights / relative_weights.sum() * stds[0] / stds).tolist()
        member_names = [directory.name for directory in member_directories]
        (model_directory / _WEIGHTS_FILE).write_text(json.dumps(dict(zip(member_names, weights, strict=True))))

    def load(self, model_directory: Path, articles: Catalogue) -> Model:
        """Return the model saved in `model_directory`, for scoring `articles`."""
        weights = json.loads((model_directory / _WEIGHTS_FILE).read_text()).values()
        return BlendModel(self._load_members(model_directory, articles), self.shortlist, list(weights))

    def _get_member_directories(self, model_directory: Path) -> list[Path]:
        return [
            model_directory / f"{index}_{get_component_name(member)}"
            for index, member in enumerate(self.members, start=1)
        ]

    def _load_members(self, model_directory: Path, articles: Catalogue) -> list[Model]:
        directories = self._get_member_directories(model_directory)
        return [member.load(directory, articles) for member, directory in zip(self.members, directories, strict=True)]


class MemberScores(NamedTuple):
    """The unweighted scores of a blend's members, for shortlists of length S."""

    first_scores: Array  # [queries, C]: those of the first member
    shortlist_indices: Array  # [queries, S]: indices into the candidates, by descending `first_scores`
    shortlist_scores: Array  # [queries, S, members]


@dataclass(frozen=True)
class BlendModel:
    """A fitted `Blend`: the members' models and their scaled weights."""

    members: list[Model]
    shortlist_length: int
    weights: list[float]

    def __call__(self, table: Table) -> Array:
        """Return the blended scores [queries, C] of `table`."""
        first_scores, shortlist_indices, shortlist_scores = self.compute_member_scores(table)
        blended_scores = sum(weight * shortlist_scores[..., index] for index, weight in enumerate(self.weights))
        return merge_shortlist_scores(first_scores, shortlist_indices, np.asarray(blended_scores))

    def compute_member_scores(self, table: Table) -> MemberScores:
        """Score `table` with the first member, and the resulting shortlist with the others."""
        first_scores = self.members[0](table)
        indices = rank_candidates(first_scores, table.candidates)[:, : self.shortlist_length]
        shortlist_table = table.take_candidates(indices)
        scores = [np.take_along_axis(first_scores, indices, axis=1)]
        scores += [model(shortlist_table) for model in self.members[1:]]
        return MemberScores(first_scores, indices, np.stack(scores, axis=-1, dtype=np.float32))

    def attention(self, table: Table) -> Array | None:
        """Return the first member's attention weights for `table`, as in `AttentionModel`."""
        return get_attention(self.members[0], table)
