"""`Experiment`: the components and the settings of a pipeline, as an immutable value."""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Annotated, Any

from pydantic import Field

from hmrec.candidates.from_frame import FrameSource
from hmrec.candidates.scores import Source
from hmrec.components import ProposesUnsold, contains_custom, needs_training
from hmrec.data.schema import K
from hmrec.errors import UserError
from hmrec.features import STANDARD_FEATURES, Feature
from hmrec.features.from_frame import FrameFeature
from hmrec.rankers.blend import Blend
from hmrec.rankers.ranker import Ranker
from hmrec.settings import Days, Settings, get_component_name

_DEFAULT_MAX_PERIODS = 26
_MAX_LIST_SIZE = 20_000
_MAX_SEED_COUNT = 30


@dataclass(frozen=True)
class Experiment(Settings):
    """The sources, features and ranker of a pipeline, and how they are trained.

    Args:
        candidates: The candidate sources, with distinct names. A function becomes a `FrameSource`.
        ranker: Scores the candidates.
        features: Add columns to the feature table. A function becomes a `FrameFeature`.
        list_size: The number of candidates per customer.
        rerank_size: The number of those that a pre-ranker passes on to `ranker`. None means no pre-ranker.
        horizon: The number of days in a period.
        train_periods: The minimum number of training periods.
        enough_buyers: Earlier periods are added until the training periods have this many buyers in total.
        max_periods: The maximum number of training periods, which also limits `train_periods`. None means 26, or
            `train_periods` if that is greater.
        hide_histories: The fraction of buyers whose history is hidden in training, to simulate new customers.
        sample: The fraction of customers that is trained on and scored.
        diversity: Above 0, trades accuracy for more product types in each customer's recommendations.
        seed: The random seed of the sources and the ranker.
        seeds: The number of times that `ranker` is fitted, each with another seed. Their scores are averaged.
    """

    candidates: Sequence[Source]
    ranker: Ranker
    features: Sequence[Feature] = STANDARD_FEATURES
    list_size: Annotated[int, Field(ge=K, le=_MAX_LIST_SIZE)] = 100
    horizon: Days = 7
    train_periods: Days = 6
    enough_buyers: Annotated[int, Field(ge=0, lt=2**31)] = 50_000
    max_periods: Days | None = None
    hide_histories: Annotated[float, Field(ge=0, lt=1)] = 0.0
    sample: Annotated[float, Field(gt=0, le=1)] = 1.0
    diversity: Annotated[float, Field(ge=0, le=100)] = 0.0
    seed: Annotated[int, Field(ge=0, lt=2**31)] = 0
    rerank_size: Annotated[int, Field(ge=K, le=_MAX_LIST_SIZE)] | None = None
    seeds: Annotated[int, Field(ge=1, le=_MAX_SEED_COUNT)] = 1

    @property
    def ensemble(self) -> Ranker:
        """`ranker`, or the average of `seeds` copies of it. They share the candidates and the feature tables."""
        return self.ranker if self.seeds == 1 else Blend([self.ranker] * self.seeds, shortlist=_MAX_LIST_SIZE)

    @property
    def components(self) -> list[Any]:
        """The sources and the features."""
        return [*self.candidates, *self.features]

    @property
    def uses_pre_ranker(self) -> bool:
        """Whether a pre-ranker shortens the candidate lists for `ranker`."""
        return needs_training(self.ranker) and (self.rerank_size or self.list_size) < self.list_size

    @property
    def may_use_unsold(self) -> bool:
        """Whether a source or a feature may need the listed articles that have no sale yet."""
        return any(
            contains_custom(component) or (isinstance(component, ProposesUnsold) and component.proposes_unsold)
            for component in self.components
        )

    @property
    def custom_feature_indices(self) -> list[int]:
        """The indices in `features` of those that contain a custom component."""
        return [index for index, feature in enumerate(self.features) if contains_custom(feature)]

    @property
    def builtin_feature_indices(self) -> list[int]:
        """The indices in `features` of those that contain no custom component."""
        return [index for index, feature in enumerate(self.features) if not contains_custom(feature)]

    @property
    def period_count_range(self) -> tuple[int, int]:
        """The minimum and the maximum number of training periods, given enough days of transactions."""
        max_count = self.max_periods or max(_DEFAULT_MAX_PERIODS, self.train_periods)
        return min(self.train_periods, max_count), max_count

    def __post_init__(self) -> None:
        self._wrap_functions("candidates", FrameSource)
        self._wrap_functions("features", FrameFeature)
        super().__post_init__()
        self._validate_sources()
        if self.seeds > 1 and not needs_training(self.ranker):
            raise UserError(
                f"seeds={self.seeds} needs a trained ranker, but '{get_component_name(self.ranker)}' is not trained; "
                "expected seeds=1."
            )

    def _wrap_functions(self, field_name: str, wrapper_class: type) -> None:
        items = getattr(self, field_name)
        if isinstance(items, list | tuple):  # `Settings` validates any other type
            components = [wrapper_class(item) if _is_function(item) else item for item in items]
            object.__setattr__(self, field_name, components)

    def _validate_sources(self) -> None:
        names = [get_component_name(source) for source in self.candidates]
        if duplicates := [name for name in names if names.count(name) > 1]:
            raise UserError(
                f"`candidates` has several sources named '{duplicates[0]}'; expected distinct names. "
                "Give one of them another `name`."
            )
        for name, source in zip(names, self.candidates, strict=True):
            if not isinstance(source.quota, Real) or source.quota < 0:
                raise UserError(f"The source '{name}' has the quota {source.quota!r}; expected a number of at least 0.")
        if not any(source.quota for source in self.candidates):
            raise UserError("`candidates` has no source with a quota above 0; expected at least one.")


def _is_function(value: object) -> bool:
    return callable(value) and not isinstance(value, type) and not hasattr(value, "fit")
