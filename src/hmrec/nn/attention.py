"""Attention over ragged sequences, computed only for the blocks that contain purchases."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import keras
from keras import layers, ops

from hmrec.nn.losses import MASKED_LOGIT, Tensor

_INITIAL_PAIR_BIAS = 2.0  # an untrained layer already attends more to the keys that are related to a query


class BlockSegments(NamedTuple):
    """The mapping from blocks of keys to groups of queries. If `segment_ids` is None, block i belongs to group i."""

    segment_ids: Tensor | None = None  # [blocks]: the group index of each block
    group_count: int | None = None

    def gather_to_blocks(self, values: Tensor) -> Tensor:
        """Copy each group's `values` to its blocks: [groups, ...] -> [blocks, ...]."""
        return values if self.segment_ids is None else ops.take(values, self.segment_ids, axis=0)

    def reduce_to_groups(self, values: Tensor, reduction: Callable[..., Tensor] = ops.segment_sum) -> Tensor:
        """Apply `reduction` to the `values` of each group's blocks: [blocks, ...] -> [groups, ...]."""
        return values if self.segment_ids is None else reduction(values, self.segment_ids, self.group_count)


def compute_segment_softmax(logits: Tensor, segments: BlockSegments) -> Tensor:
    """Return the softmax of `logits` [blocks, heads, K, Q] over all keys of each group in `segments`, same shape.

    The denominator includes an implicit key with logit 0. A query without keys therefore gets zero weights, and the
    total weight distinguishes one matching key from ten.
    """
    block_max = ops.max(ops.stop_gradient(logits), axis=2)
    group_max = ops.maximum(segments.reduce_to_groups(block_max, ops.segment_max), 0.0)
    exponentials = ops.exp(logits - segments.gather_to_blocks(group_max)[:, :, None, :])
    denominator = segments.reduce_to_groups(ops.sum(exponentials, axis=2)) + ops.exp(-group_max)
    return exponentials * segments.gather_to_blocks(1 / denominator)[:, :, None, :]


@keras.saving.register_keras_serializable("hmrec")
class RaggedAttention(layers.Layer):
    """Multi-head attention from each group of Q queries to its blocks of K keys.

    Each head's query and output projections are merged into its full-width key and value projections. That is equally
    expressive, and moves the computation from about 100 candidates to about a dozen purchases.

    Args:
        width: The dimension of the queries, the keys and the output.
        heads: The number of attention heads.
        relations: The number of `pair_features` that `call` receives.
    """

    def __init__(self, width: int, heads: int, relations: int = 0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.width = width
        self.head_count = heads
        self.pair_feature_count = relations
        # The names of the attributes that hold layers are keys in saved .keras files.
        self.key = layers.Dense(heads * width)
        self.value = layers.Dense(heads * width)
        if relations:
            self.bonus = layers.Dense(heads * relations)  # the logit bias for each head and pair feature
            self.read_matches = layers.Dense(width, use_bias=False)  # projects the attention on each pair feature

    def build(self, queries_shape: tuple[Any, ...]) -> None:
        """Create the weights for queries of shape `queries_shape`."""
        self.key.build(queries_shape)
        self.value.build(queries_shape)
        if self.pair_feature_count:
            self.bonus.build(queries_shape)
            self.read_matches.build((None, None, self.head_count * self.pair_feature_count))

    def call(
        self,
        queries: Tensor,
        keys: Tensor,
        attention_mask: Tensor,
        segment_ids: Tensor | None = None,
        pair_features: Sequence[Tensor] = (),
    ) -> tuple[Tensor, Tensor]:
        """Attend from `queries` to `keys`, which are also the source of the values.

        Args:
            queries: [groups, Q, width].
            keys: [blocks, K, width].
            attention_mask: [blocks, K, Q or 1], True where a query may attend to a key.
            segment_ids: [blocks], as in `BlockSegments`.
            pair_features: Each [blocks, K, Q], nonzero where a key and a query are related. Each adds a learned bias
                to the logit, and the output also encodes the total attention on each pair feature.

        Returns:
            The output [groups, Q, width] and the attention weights [blocks, heads, K, Q].
        """
        block_count, key_count = keys.shape[:2]

        def project_keys(projection: layers.Layer) -> Tensor:
            """Return `projection(keys)` as [blocks, heads * K, units per head]."""
            projected = ops.reshape(projection(keys), (block_count, key_count, self.head_count, -1))
            return ops.reshape(ops.transpose(projected, (0, 2, 1, 3)), (block_count, self.head_count * key_count, -1))

        segments = BlockSegments(segment_ids, queries.shape[0])
        per_head_shape = (block_count, self.head_count, key_count, -1)
        dot_products = ops.einsum("bkd,bqd->bkq", project_keys(self.key), segments.gather_to_blocks(queries))
        logits = ops.reshape(ops.cast(dot_products, "float32"), per_head_shape) * self.width**-0.5
        float_features = [ops.cast(feature, "float32")[:, None] for feature in pair_features]
        for index, feature in enumerate(float_features):
            biases = ops.reshape(ops.cast(project_keys(self.bonus), "float32"), per_head_shape)
            logits += feature * (_INITIAL_PAIR_BIAS + biases[..., index, None])
        weights = compute_segment_softmax(ops.where(attention_mask[:, None], logits, MASKED_LOGIT), segments)

        flat_weights = ops.transpose(ops.cast(ops.reshape(weights, dot_products.shape), queries.dtype), (0, 2, 1))
        output = segments.reduce_to_groups(ops.matmul(flat_weights, project_keys(self.value)))
        if float_features:
            totals = ops.concatenate([ops.sum(weights * feature, axis=2) for feature in float_features], axis=1)
            output += self.read_matches(ops.transpose(segments.reduce_to_groups(totals), (0, 2, 1)))
        return output, weights

    def get_config(self) -> dict[str, Any]:
        """Return the constructor arguments, for serialization."""
        arguments = {"width": self.width, "heads": self.head_count, "relations": self.pair_feature_count}
        return super().get_config() | arguments
