"""One network for new and returning customers: two towers, a warm-start/cold-start gate, and a reranking head."""

from typing import Any

import keras
from keras import layers, ops

from hmrec.nn.attention import RaggedAttention
from hmrec.nn.feed_forward import FeedForward
from hmrec.nn.list_network import (
    ListNetwork,
    NetworkOutputs,
    build_layer,
    compute_pair_features,
    get_history_attention_inputs,
)
from hmrec.nn.losses import Tensor, average_over_positives


@keras.saving.register_keras_serializable("hmrec")
class UnifiedNetwork(ListNetwork):
    """Represents a customer by their features plus the pooled vectors of their purchases, as SVD++ does (Koren, 2008).

    `sizes` also holds:

        customer_columns  the indices of the features that describe the customer
        cold_columns      the indices of those that need no history
        area_columns      the indices of the candidate's sales in the customer's groups, such as the postal area
        attributes        the number of embedded article attributes
        blocks            the number of feed-forward layers in the warm-start branch
        attends           whether each candidate attends to the history; absent in older saved models
        types             the number of product types, which the auxiliary output predicts
        type_weight       the weight of that output's loss
    """

    def __init__(self, sizes: dict[str, Any], **kwargs: Any) -> None:
        super().__init__(sizes, **kwargs)
        width = sizes["width"]
        self.query = build_layer(layers.Dense(width), 1, len(sizes["customer_columns"]))
        self.pool = build_layer(RaggedAttention(width, heads=1), 1, width)
        self.blocks = [build_layer(FeedForward(), 1, width) for _ in range(sizes["blocks"])]
        self.cold = build_layer(layers.Dense(width, "relu"), 1, len(sizes["cold_columns"]) + width)
        self.gate = build_layer(layers.Dense(1, "sigmoid"), 1, 2 * width)
        # Projects the customer vector to preferences over the article attributes.
        self.taste = build_layer(layers.Dense(width, kernel_initializer="zeros"), 1, width)
        self.type_head = build_layer(layers.Dense(sizes["types"], dtype="float32"), width)
        self.has_cross_attention = sizes.get("attends", False)
        if self.has_cross_attention:
            self.attention = build_layer(RaggedAttention(width, 1, self.pair_feature_count), None, width)

    def compute_outputs(self, batch: dict[str, Tensor]) -> NetworkOutputs:
        """Return the scores of `batch`, the pooling weights of its purchases, and the product type logits."""
        features = ops.cast(self.scale_features(batch), self.compute_dtype)
        # Article id embeddings are excluded: multiplied by preferences, they would memorize the training buyers.
        attribute_vectors = self.embed_codes(batch["candidate_codes"][: self.sizes["attributes"]])

        def select_columns(values: Tensor, indices_key: str) -> Tensor:
            return ops.take(values, list(self.sizes[indices_key]), axis=2)

        pooling_query = self.query(select_columns(features[:, :1], "customer_columns"))
        history_inputs = get_history_attention_inputs(batch, self.encode_tokens(batch))
        pooled_history, pooling_weights = self.pool(pooling_query, *history_inputs)
        warm_vector = pooling_query + pooled_history
        for block in self.blocks:
            warm_vector = block(warm_vector)

        area_vector = ops.zeros_like(warm_vector)
        if self.sizes["area_columns"]:
            area_sales = ops.mean(ops.relu(select_columns(features, "area_columns")), axis=2, keepdims=True)
            weighted_sum = ops.sum(area_sales * attribute_vectors, axis=1, keepdims=True)
            area_vector = weighted_sum / (ops.sum(area_sales, axis=1, keepdims=True) + 1)
        cold_vector = self.cold(ops.concatenate([select_columns(features[:, :1], "cold_columns"), area_vector], axis=2))

        gate = self.gate(ops.concatenate([warm_vector, cold_vector], axis=2))
        customer_vector = gate * warm_vector + (1 - gate) * cold_vector  # [queries, 1, width]
        article_vectors = self.embed_codes(batch["candidate_codes"]) if self.has_cross_attention else attribute_vectors
        candidates = self.read_features(features) + customer_vector + article_vectors
        candidates = ops.relu(candidates + attribute_vectors * self.taste(customer_vector))
        if self.has_cross_attention:
            update, _ = self.attention(candidates, *history_inputs, pair_features=compute_pair_features(batch))
            candidates += update
        scores = self.score_candidates(candidates)
        return NetworkOutputs(scores, pooling_weights[:, 0], self.type_head(customer_vector[:, 0]))

    def compute_auxiliary_loss(self, outputs: NetworkOutputs, batch: dict[str, Tensor], labels: Tensor) -> Tensor:
        """Return the weighted cross-entropy [queries] of `outputs.type_logits` for the positives in `labels`."""
        product_types = batch["candidate_keys"][-1]  # the last relation, if the articles have a type
        if self.sizes["types"] <= 1:
            product_types = ops.zeros_like(product_types)
        cross_entropy = -ops.take_along_axis(ops.log_softmax(outputs.type_logits), product_types, axis=1)
        return self.sizes["type_weight"] * average_over_positives(cross_entropy, labels)
