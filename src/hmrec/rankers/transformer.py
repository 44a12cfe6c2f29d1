"""The settings of the Transformer ranker."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import Field

from hmrec.rankers.neural.ranker import NeuralRanker
from hmrec.rankers.ranker import Training
from hmrec.settings import Depth


@dataclass(frozen=True)
class Transformer(NeuralRanker):
    """Ranks with a `TransformerNetwork`. It also takes the arguments of `NetworkSettings`.

    Args:
        heads: The number of attention heads.
        self_layers: The number of self-attention layers over the history.
        cross_layers: The number of cross-attention layers from the candidates to the history.
    """

    heads: Annotated[int, Field(gt=0, le=32)] = 1
    self_layers: Depth = 1
    cross_layers: Depth = 1

    @property
    def uses_pairwise_features(self) -> bool:
        """Whether there is a cross-attention layer to read the sources' pairwise features."""
        return self.cross_layers > 0

    def create_network(self, sizes: dict[str, Any], feature_names: Sequence[str], training: Training) -> Any:
        """Return an untrained `TransformerNetwork` with the data-dependent `sizes`."""
        from hmrec.nn.transformer import TransformerNetwork

        architecture = {"heads": self.heads, "self_layers": self.self_layers, "cross_layers": self.cross_layers}
        return TransformerNetwork(sizes | architecture)
