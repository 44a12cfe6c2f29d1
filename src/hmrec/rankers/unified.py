"""The settings of the ranker that has one network for new and returning customers."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from pydantic import NonNegativeFloat

from hmrec.data.attributes import AttributeUse
from hmrec.errors import UserError
from hmrec.rankers.neural.ranker import NeuralRanker
from hmrec.rankers.ranker import Training
from hmrec.settings import Depth


@dataclass(frozen=True)
class Unified(NeuralRanker):
    """Ranks with a `UnifiedNetwork`. It also takes the arguments of `NetworkSettings`.

    Args:
        blocks: The number of feed-forward layers after the pooling of the history.
        type_weight: The weight of the auxiliary loss, which predicts the purchased product type.
    """

    blocks: Depth = 1
    type_weight: NonNegativeFloat = 0.02

    def create_network(self, sizes: dict[str, Any], feature_names: Sequence[str], training: Training) -> Any:
        """Return an untrained `UnifiedNetwork` with `sizes`, for `feature_names` and the attributes of `training`."""
        from hmrec.nn.unified import UnifiedNetwork

        customers = training.customers
        cold_start_names = [f"customer_{name}" for name in ("age", *customers.get_codes_for_use(AttributeUse.VALUE))]
        area_prefixes = tuple(f"{name}_sales_" for name in customers.get_codes_for_use(AttributeUse.GROUP))
        if missing_names := [name for name in cold_start_names if name not in feature_names]:
            raise UserError(
                f"The unified ranker needs the feature family 'habits': the feature '{missing_names[0]}' is missing."
            )

        def find_columns(prefix: str | tuple[str, ...]) -> tuple[int, ...]:
            return tuple(index for index, name in enumerate(feature_names) if name.startswith(prefix))

        levels = training.articles.get_attribute_codes("type")
        architecture = {
            "blocks": self.blocks,
            "attends": True,
            "type_weight": self.type_weight,
            "types": int(levels["type"].max()) + 1 if levels else 1,
            "customer_columns": find_columns("customer_"),
            "cold_columns": tuple(map(feature_names.index, cold_start_names)),
            "area_columns": find_columns(area_prefixes),
        }
        return UnifiedNetwork(sizes | architecture)
