"""The Transformer network, which scores candidates against a customer's history."""

from typing import Any

import keras
from keras import ops

from hmrec.nn.attention import RaggedAttention
from hmrec.nn.feed_forward import FeedForward
from hmrec.nn.list_network import (
    ListNetwork,
    NetworkOutputs,
    build_layer,
    compute_pair_features,
    compute_self_attention_mask,
    get_history_attention_inputs,
)
from hmrec.nn.losses import Tensor


@keras.saving.register_keras_serializable("hmrec")
class TransformerNetwork(ListNetwork):
    """Self-attention over the history, followed by cross-attention from each candidate to the history.

    `sizes` also holds the counts `heads`, `self_layers` and `cross_layers`.
    """

    def __init__(self, sizes: dict[str, Any], **kwargs: Any) -> None:
        super().__init__(sizes, **kwargs)
        width = sizes["width"]
        head_count = sizes["heads"]
        self_layer_count = sizes["self_layers"]
        cross_layer_count = sizes["cross_layers"]
        self.self_attention = [
            build_layer(RaggedAttention(width, head_count), None, width) for _ in range(self_layer_count)
        ]
        self.self_forward = [build_layer(FeedForward(), None, width) for _ in range(self_layer_count)]
        self.cross_attention = [
            build_layer(RaggedAttention(width, head_count, self.pair_feature_count), None, width)
            for _ in range(cross_layer_count)
        ]
        # These lie between the cross-attention layers; `hidden` follows the last one.
        self.cross_forward = [build_layer(FeedForward(), None, width) for _ in range(cross_layer_count - 1)]

    def compute_outputs(self, batch: dict[str, Tensor]) -> NetworkOutputs:
        """Return the scores of `batch`, and the last cross-attention layer's weights averaged over its heads."""
        tokens = self.encode_tokens(batch)
        for attention_layer, feed_forward in zip(self.self_attention, self.self_forward, strict=True):
            update, _ = attention_layer(tokens, tokens, compute_self_attention_mask(batch))
            tokens = feed_forward(tokens + update)

        candidates = self.read_features(self.scale_features(batch)) + self.embed_codes(batch["candidate_codes"])
        candidates = ops.relu(candidates)
        history_inputs = get_history_attention_inputs(batch, tokens)
        pair_features = compute_pair_features(batch)
        mean_weights = None
        for index, attention_layer in enumerate(self.cross_attention):
            if index > 0:
                candidates = self.cross_forward[index - 1](candidates)
            update, weights = attention_layer(candidates, *history_inputs, pair_features=pair_features)
            candidates = candidates + update
            mean_weights = ops.mean(weights, axis=1)
        return NetworkOutputs(self.score_candidates(candidates), mean_weights)
