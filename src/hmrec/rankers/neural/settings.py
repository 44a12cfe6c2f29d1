"""The settings that all neural rankers share."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import Field, NonNegativeFloat

from hmrec.rankers.ranker import Training
from hmrec.rankers.scaled_default import ScaledDefault
from hmrec.settings import Count, Depth, Rate, Settings, SmallCount, SubsamplingRatio

if TYPE_CHECKING:
    from hmrec.nn.list_network import ListNetwork


_LARGE_QUERY_COUNT = 50_000  # a training set with at least this many queries gets the `large` defaults
_SCALED_DEFAULTS = {
    "width": ScaledDefault(small=64, large=96),
    "vocabulary": ScaledDefault(small=0, large=5000),  # on a small training set, id embeddings only overfit
    "epochs": ScaledDefault(small=2, large=4),
    "batch_size": ScaledDefault(small=64, large=128),
    "learning_rate": ScaledDefault(small=0.005, large=0.0015),
    "weight_decay": ScaledDefault(small=0.2, large=1.0),  # with less, a long training memorizes best sellers
    "noise": ScaledDefault(small=0.3, large=0.0),
    "optimizer": ScaledDefault(small="adamw", large="muon"),
}
_MAX_DEFAULT_THINNING = 4


@dataclass(frozen=True)
class NetworkSettings(Settings):
    """The settings of a `ListNetwork` ranker. One that is None gets a default by the number of training queries.

    Args:
        width: The hidden dimension.
        max_history: The number of most recent purchases that the network reads.
        vocabulary: The number of best-selling articles that get an id embedding.
        follow_surges: Whether to calibrate the best sellers' scores to the sales forecast. It needs the candidate
            source `Forecast`, so it has no effect with `without=forecast`; the run then logs that.
        loss: The listwise loss.
        sampled: The number of candidates per query in a training step of the softmax loss. Other losses use all.
        epochs: The minimum number of epochs.
        thinning: The `threshold_ratio` of `subsample_queries`, which is applied again in each epoch.
        min_steps: The number of steps to reach by adding epochs, up to four times `epochs` in total.
        batch_size: The number of queries per training step.
        optimizer: AdamW for all weights, or Muon for the hidden matrices.
        learning_rate: The maximum of the learning rate schedule.
        weight_decay: The decoupled weight decay.
        noise: The standard deviation of the Gaussian noise that training adds to the standardized features.
        precision: The Keras dtype policy. "auto" is "mixed_bfloat16" on a GPU that supports it, else "float32".
        list_layers: The number of self-attention layers among the candidates of a query.
        residual_blocks: The number of residual blocks before the output layers.
    """

    width: SmallCount | None = None
    max_history: SmallCount = 32
    vocabulary: Annotated[int, Field(ge=0, le=1_000_000)] | None = None
    follow_surges: bool = True
    loss: Literal["softmax", "approx_ndcg", "rank_difference"] = "softmax"
    sampled: Annotated[int, Field(ge=2, le=20_000)] = 40
    epochs: SmallCount | None = None
    thinning: SubsamplingRatio | None = None
    min_steps: Count = 1
    batch_size: SmallCount | None = None
    optimizer: Literal["adamw", "muon"] | None = None
    learning_rate: Rate | None = None
    weight_decay: NonNegativeFloat | None = None
    noise: NonNegativeFloat | None = None
    precision: Literal["auto", "float32", "mixed_bfloat16"] = "auto"
    list_layers: Depth = 1
    residual_blocks: Depth = 1

    @property
    def uses_pairwise_features(self) -> bool:
        """Whether the candidates attend to the history, and so use the sources' pairwise features."""
        return True

    def resolve_defaults(self, query_count: int) -> dict[str, Any]:
        """Return the values, by name, of the settings whose defaults depend on the training set's `query_count`."""
        thinning = ScaledDefault(small=0, large=min(query_count / _LARGE_QUERY_COUNT, _MAX_DEFAULT_THINNING))
        defaults = {
            name: default.large if query_count >= _LARGE_QUERY_COUNT else default.small
            for name, default in (_SCALED_DEFAULTS | {"thinning": thinning}).items()
        }
        return defaults | {name: getattr(self, name) for name in defaults if getattr(self, name) is not None}

    def create_network(self, sizes: dict[str, Any], feature_names: Sequence[str], training: Training) -> "ListNetwork":
        """Return an untrained network for the `feature_names` of `training`, with the data-dependent `sizes`."""
        raise NotImplementedError
