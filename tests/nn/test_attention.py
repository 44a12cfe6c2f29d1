"""`RaggedAttention`, against dense masked attention."""

import numpy as np
import pytest

from hmrec.nn.attention import RaggedAttention
from hmrec.nn.blocks import BLOCK_LENGTH, BatchShape, compute_layout
from hmrec.nn.list_network import compute_self_attention_mask, get_history_attention_inputs, split_into_blocks
from hmrec.runtime.tensorflow import keras, tf

HISTORY_LENGTHS = np.array([0, 1, BLOCK_LENGTH - 1, BLOCK_LENGTH, BLOCK_LENGTH + 1, 1895, 0, 2 * BLOCK_LENGTH])
HISTORY_OFFSETS = np.cumsum([0, *HISTORY_LENGTHS])
QUERY_COUNT = len(HISTORY_LENGTHS)
TOKEN_COUNT = HISTORY_LENGTHS.sum()
WIDTH = 8
HEAD_COUNT = 2
CANDIDATE_COUNT = 5
PADDING_LENGTH = 3

parametrize_layout = pytest.mark.parametrize(
    "layout",
    [
        compute_layout(HISTORY_LENGTHS, BatchShape(QUERY_COUNT, row_count, 120 * BLOCK_LENGTH))
        for row_count in (2, QUERY_COUNT)
    ],
    ids=["shared_rows", "one_row_per_query"],
)


def compute_dense_attention(layer, queries, keys, mask, pair_feature=None):
    """Apply the weights of `layer` to one history: `queries` [Q, width], `keys` [K, width], `pair_feature` [Q, K]."""

    def project_keys(projection):
        return tf.reshape(projection(keys), (len(keys), HEAD_COUNT, -1))

    logits = tf.einsum("qd,khd->hqk", queries, project_keys(layer.key)) * WIDTH**-0.5
    if pair_feature is not None:
        logits += pair_feature * (2 + tf.transpose(project_keys(layer.bonus)[..., 0])[:, None, :])
    logits_with_zero_key = tf.pad(tf.where(mask, logits, -np.inf), [(0, 0), (0, 0), (0, 1)])
    weights = tf.nn.softmax(logits_with_zero_key)[..., :-1]
    output = tf.einsum("hqk,khd->qd", weights, project_keys(layer.value))
    if pair_feature is None:
        return output
    return output + layer.read_matches(tf.einsum("hqk,qk->qh", weights, pair_feature))


def pad_history(values, query_index):
    """Return the rows of `values` for one history followed by `PADDING_LENGTH` rows of ones, and the padding mask."""
    history = values[HISTORY_OFFSETS[query_index] : HISTORY_OFFSETS[query_index + 1]]
    padding = tf.ones((PADDING_LENGTH, *history.shape[1:]), history.dtype)
    length = HISTORY_LENGTHS[query_index]
    return tf.concat([history, padding], 0), np.arange(length + PADDING_LENGTH) < length


def assert_outputs_and_gradients_close(compute_actual, compute_expected, variables):
    def compute_with_gradients(function):
        with tf.GradientTape() as tape:
            output = function()
            loss = tf.reduce_sum(tf.sin(output)) / output.shape[0] ** 0.5
        return [output, *map(tf.convert_to_tensor, tape.gradient(loss, variables))]

    run_compiled = tf.function(lambda: compute_with_gradients(compute_actual), jit_compile=True, autograph=False)
    for actual, expected in zip(run_compiled(), compute_with_gradients(compute_expected), strict=True):
        np.testing.assert_allclose(actual, expected, atol=1e-5, rtol=1e-5)


def create_batch(layout):
    batch = {"token_mask": layout.purchase_indices >= 0}
    if layout.block_segment_ids is not None:
        batch["block_lists"] = layout.block_segment_ids
    return batch


def create_layer(pair_feature_count):
    keras.utils.set_random_seed(0)
    layer = RaggedAttention(WIDTH, HEAD_COUNT, pair_feature_count)
    layer.build((None, None, WIDTH))
    return layer


def create_tokens():
    return tf.Variable(np.random.default_rng(0).normal(size=(TOKEN_COUNT, WIDTH)).astype(np.float32))


@parametrize_layout
def test_self_attention_equals_dense_masked_attention(layout):
    layer = create_layer(pair_feature_count=0)
    tokens = create_tokens()

    def compute_ragged():
        rows = tf.gather(tokens, layout.purchase_indices.clip(min=0))
        output, _ = layer(rows, rows, compute_self_attention_mask(create_batch(layout)))
        return tf.gather(tf.reshape(output, (-1, WIDTH)), np.argsort(layout.purchase_indices, None)[-TOKEN_COUNT:])

    def compute_dense():
        histories = [pad_history(tokens, index) for index in range(QUERY_COUNT)]
        outputs = [compute_dense_attention(layer, keys[:-PADDING_LENGTH], keys, mask) for keys, mask in histories]
        return tf.concat(outputs, 0)

    variables = [tokens, *(variable.value for variable in layer.trainable_variables)]
    assert_outputs_and_gradients_close(compute_ragged, compute_dense, variables)


@parametrize_layout
def test_candidate_attention_equals_dense_masked_attention(layout):
    layer = create_layer(pair_feature_count=1)
    tokens = create_tokens()
    rng = np.random.default_rng(1)
    queries = tf.Variable(rng.normal(size=(QUERY_COUNT, CANDIDATE_COUNT, WIDTH)).astype(np.float32))
    is_related = rng.random((TOKEN_COUNT, CANDIDATE_COUNT)) < 0.2

    def compute_ragged():
        batch = create_batch(layout)
        rows = tf.gather(tokens, layout.purchase_indices.clip(min=0))
        pair_features = [split_into_blocks(batch, is_related[layout.purchase_indices])]
        return layer(tf.identity(queries), *get_history_attention_inputs(batch, rows), pair_features=pair_features)[0]

    def compute_dense():
        outputs = []
        for index in range(QUERY_COUNT):
            pair_feature = tf.transpose(pad_history(np.float32(is_related), index)[0])
            outputs.append(compute_dense_attention(layer, queries[index], *pad_history(tokens, index), pair_feature))
        return tf.stack(outputs)

    variables = [tokens, queries, *(variable.value for variable in layer.trainable_variables)]
    assert_outputs_and_gradients_close(compute_ragged, compute_dense, variables)
