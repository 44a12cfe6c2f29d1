"""The base class of the ranking networks, and the functions that derive attention inputs from a batch."""

from typing import Any, NamedTuple

import keras
import numpy as np
from keras import layers, ops

from hmrec.nn.attention import BlockSegments
from hmrec.nn.blocks import BLOCK_LENGTH
from hmrec.nn.list_blocks import CandidateAttention, ResidualBlock
from hmrec.nn.losses import Tensor
from hmrec.nn.scaler import SignedLogScaler

TOKEN_FEATURE_COUNT = 8  # the number of numeric features per purchase
_EMBEDDING_STDDEV = 0.02


class NetworkOutputs(NamedTuple):
    """All outputs of a `ListNetwork` for one batch."""

    scores: Tensor  # [queries, C]
    attention: Tensor | None  # [blocks, K, C or 1]: the attention weight of each purchase
    type_logits: Tensor | None = None  # [queries, product types]


class ListNetwork(keras.Model):
    """A network that scores the C candidates of each query. A token is one purchase of the query's history.

    A batch is a dict of these tensors, where L is the row length:

        features         [queries, features, C]
        candidate_codes  [attributes, queries, C], row indices of the embedding table
        candidate_keys   [relations, queries, C]; a token and a candidate are related where their keys are equal
        token_features   [rows, L, TOKEN_FEATURE_COUNT]
        token_codes      [attributes, rows, L]
        token_keys       [relations, rows, L]
        token_mask       [rows, L], False for padding
        token_links      [rows, L, links, C] in int8: the sources' pairwise features, if the network uses any
        block_lists      as in `blocks.Layout`, if histories share rows
        noise            [queries, features, C], added to the scaled features, in training only

    Args:
        sizes: The hyperparameters, stored in the .keras file: the counts `features`, `codes`, `relations` and
            optionally `links`, the hidden dimension `width`, and those that the subclass reads.
    """

    def __init__(self, sizes: dict[str, Any], **kwargs: Any) -> None:
        # With autocast, `__call__` (training) would round the batch to bfloat16, and `stateless_call` (scoring) not.
        super().__init__(**kwargs | {"autocast": False})
        self._sizes = tuple(sizes.items())
        width = sizes["width"]
        # The names of the attributes that hold layers are keys in saved .keras files.
        self.scaler = build_layer(SignedLogScaler(dtype="float32"), sizes["features"], None)
        self.read_features = build_layer(layers.Dense(width), None, sizes["features"])
        self.read_token = build_layer(layers.Dense(width), None, TOKEN_FEATURE_COUNT)
        initializer = keras.initializers.RandomNormal(stddev=_EMBEDDING_STDDEV)
        self.embedding = build_layer(layers.Embedding(sizes["codes"], width, initializer))
        self.hidden = build_layer(layers.Dense(width, "relu"), None, width)
        # Zero initialization, so that training starts from the scores of the `SourceMixture`.
        score_layer = layers.Dense(1, use_bias=False, kernel_initializer="zeros", dtype="float32")
        self.score = build_layer(score_layer, None, width)
        # Models of result formats 1 and 2 have neither size.
        self.list_layers = [build_layer(CandidateAttention(), None, width) for _ in range(sizes.get("list_layers", 0))]
        self.residual_blocks = [
            build_layer(ResidualBlock(), None, width) for _ in range(sizes.get("residual_blocks", 0))
        ]
        self.built = True

    @property
    def sizes(self) -> dict[str, Any]:
        """The hyperparameters that were passed to the constructor."""
        return dict(self._sizes)

    @property
    def pair_feature_count(self) -> int:
        """The number of tensors that `compute_pair_features` returns for a batch."""
        return self.sizes["relations"] + self.sizes.get("links", 0)

    def call(self, batch: dict[str, Tensor], return_all_outputs: bool = False) -> Tensor:
        """Return the scores [queries, C] of `batch`, or its `NetworkOutputs` if `return_all_outputs` is set."""
        outputs = self.compute_outputs(batch)
        return outputs if return_all_outputs else outputs.scores

    def compute_outputs(self, batch: dict[str, Tensor]) -> NetworkOutputs:
        """Run the forward pass on `batch`. Subclasses implement it."""
        raise NotImplementedError

    def compute_auxiliary_loss(self, outputs: NetworkOutputs, batch: dict[str, Tensor], labels: Tensor) -> Tensor:
        """Return the loss [queries] to add to the ranking loss, for `outputs` of `batch` and `labels` [queries, C]."""
        return 0.0

    def score_candidates(self, candidates: Tensor) -> Tensor:
        """Return the scores [queries, C] of the vectors `candidates` [queries, C, width]."""
        for layer in (*self.list_layers, *self.residual_blocks):
            candidates = layer(candidates)
        return self.score(self.hidden(candidates))[..., 0]

    def embed_codes(self, codes: Tensor) -> Tensor:
        """Sum the embeddings of `codes` over the attributes: [attributes, n, length] -> [n, length, width]."""
        return sum(self.embedding(attribute_codes) for attribute_codes in ops.unstack(codes))

    def encode_tokens(self, batch: dict[str, Tensor]) -> Tensor:
        """Return the vectors [rows, L, width] of the purchases in `batch`."""
        return self.read_token(batch["token_features"]) + self.embed_codes(batch["token_codes"])

    def scale_features(self, batch: dict[str, Tensor]) -> Tensor:
        """Return the standardized features of `batch` plus its noise, if any, as [queries, C, features]."""
        features = self.scaler(batch["features"])
        if "noise" in batch:
            features = features + ops.cast(batch["noise"], features.dtype)
        return ops.transpose(features, (0, 2, 1))

    def get_config(self) -> dict[str, Any]:
        """Return the constructor arguments, for serialization."""
        return super().get_config() | {"sizes": self.sizes}


def build_layer(layer: layers.Layer, *shape: int | None) -> Any:
    """Create the weights of `layer` for inputs [batch, *shape], and return it. This is faster than tracing a call."""
    layer.build((None, *shape))
    return layer


def compute_self_attention_mask(batch: dict[str, Tensor]) -> Tensor:
    """Return the self-attention mask [rows, L keys, L queries or 1] of `batch`.

    It is True where the key is not padding and both tokens belong to the same history.
    """
    is_purchase = batch["token_mask"][:, :, None]
    if "block_lists" not in batch:
        return is_purchase
    segment_ids = ops.repeat(batch["block_lists"], BLOCK_LENGTH, axis=1)
    return is_purchase & (segment_ids[:, :, None] == segment_ids[:, None, :])


def split_into_blocks(batch: dict[str, Tensor], tokens: Tensor) -> Tensor:
    """Reshape `tokens` [rows, L, ...] to [blocks, K, ...], so that each block belongs to one history.

    If the histories of `batch` do not share rows, each row is one block.
    """
    return ops.reshape(tokens, (-1, BLOCK_LENGTH, *tokens.shape[2:])) if "block_lists" in batch else tokens


def get_history_attention_inputs(batch: dict[str, Tensor], tokens: Tensor) -> tuple[Tensor, Tensor, Tensor | None]:
    """Return the `keys`, `attention_mask` and `segment_ids` of `RaggedAttention`, with one group per history.

    `tokens` [rows, L, width] are the vectors of the purchases in `batch`.
    """
    keys = split_into_blocks(batch, tokens)
    attention_mask = split_into_blocks(batch, batch["token_mask"])[:, :, None]
    return keys, attention_mask, _get_segment_ids(batch)


def compute_pair_features(batch: dict[str, Tensor]) -> list[Tensor]:
    """Return the features of the purchase-candidate pairs of `batch`, each [blocks, K, C].

    There is one equality test per relation, followed by the sources' pairwise features scaled from int8 to [-1, 1].
    """
    segments = BlockSegments(_get_segment_ids(batch))
    keys_by_relation = zip(ops.unstack(batch["token_keys"]), ops.unstack(batch["candidate_keys"]), strict=True)
    pair_features = [
        split_into_blocks(batch, token_keys)[:, :, None] == segments.gather_to_blocks(candidate_keys)[:, None, :]
        for token_keys, candidate_keys in keys_by_relation
    ]
    if "token_links" in batch:
        source_features = ops.cast(split_into_blocks(batch, batch["token_links"]), "float32") / np.iinfo(np.int8).max
        pair_features += ops.unstack(source_features, axis=2)
    return pair_features


def _get_segment_ids(batch: dict[str, Tensor]) -> Tensor | None:
    """Return each block's query index [blocks], or None if row i is query i. Empty blocks are masked, and get 0."""
    return ops.maximum(ops.reshape(batch["block_lists"], (-1,)), 0) if "block_lists" in batch else None
