"""Times the Transformer on ragged blocks against the same network on padded batches, with random inputs."""

import math
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np

from bench.timing import time_call
from hmrec.arrays import Array, split_range
from hmrec.runtime.backend import GPU, keras, trace_function

# isort: split
from hmrec.nn.blocks import (
    BLOCK_LENGTH,
    BatchShape,
    compute_batch_shape,
    compute_layout,
    iter_scoring_batches,
    iter_training_batches,
)
from hmrec.nn.list_network import TOKEN_FEATURE_COUNT, compute_self_attention_mask, get_history_attention_inputs
from hmrec.nn.losses import compute_softmax_loss
from hmrec.nn.training import Trainer
from hmrec.nn.transformer import TransformerNetwork

# The statistics of H&M's data.
_CUSTOMER_COUNT = 1_371_980
_MEDIAN_HISTORY = 9
_MEAN_HISTORY = 23
_LONGEST_HISTORY = 1895

_SAMPLE_SIZE = 8192  # queries
_BATCH_SIZE = 1024 if GPU else 128  # queries
_DEFAULT_MAX_HISTORY = 32
_LONG_MAX_HISTORY = 128
_FEATURE_COUNT = 150
_CANDIDATE_COUNT = 100
_CODE_COUNT = 500
_ATTRIBUTE_COUNT = 3
_RELATION_COUNT = 3
_WIDTH = 64
_LEARNING_RATE = 1e-3
_MIN_TIMING_SECONDS = 3  # a fast plan is repeated, because page faults dominate its first pass

BatchPlan = list[tuple[BatchShape, Array]]  # each batch's shape, and its history lengths

_rng = np.random.default_rng(7)


def plan_ragged_batches(lengths: Array) -> BatchPlan:
    """Return hmrec's scoring batches for the history `lengths`, [queries]."""
    return [(shape, lengths[indices]) for shape, indices in iter_scoring_batches(lengths, _BATCH_SIZE)]


def plan_padded_batches(lengths: Array) -> BatchPlan:
    """Return consecutive batches of `lengths`, padded to their longest history and rounded up to limit compilations."""
    plan = []
    for batch_slice in split_range(len(lengths), _BATCH_SIZE):
        max_length = max(int(lengths[batch_slice].max()), 1)
        step = max(BLOCK_LENGTH, 2 ** int(np.log2(max_length) - 1))
        plan.append((BatchShape(_BATCH_SIZE, _BATCH_SIZE, math.ceil(max_length / step) * step), lengths[batch_slice]))
    return plan


@cache
def get_random_inputs(shape: BatchShape) -> dict[str, Any]:
    """Return random tensors for a batch of `shape`. "tokens" and "candidates" are inputs for the attention alone."""
    candidate_shape = shape.query_count, _CANDIDATE_COUNT
    token_shape = shape.row_count, shape.row_length
    float_shapes = {
        "features": (shape.query_count, _FEATURE_COUNT, _CANDIDATE_COUNT),
        "token_features": (*token_shape, TOKEN_FEATURE_COUNT),
        "tokens": (*token_shape, _WIDTH),
        "candidates": (*candidate_shape, _WIDTH),
    }
    code_shapes = {
        "candidate_codes": (_ATTRIBUTE_COUNT, *candidate_shape),
        "candidate_keys": (_RELATION_COUNT, *candidate_shape),
        "token_codes": (_ATTRIBUTE_COUNT, *token_shape),
        "token_keys": (_RELATION_COUNT, *token_shape),
    }
    inputs = {
        **{name: _rng.random(dimensions, dtype=np.float32) for name, dimensions in float_shapes.items()},
        **{
            name: _rng.integers(_CODE_COUNT, size=dimensions, dtype=np.int32)
            for name, dimensions in code_shapes.items()
        },
    }
    return {name: keras.ops.convert_to_tensor(values) for name, values in inputs.items()}


def apply_attention(network: TransformerNetwork, batch: dict[str, Any]) -> Any:
    """Apply only the self-attention and cross-attention layers of `network` to `batch`."""
    tokens = network.self_attention[0](batch["tokens"], batch["tokens"], compute_self_attention_mask(batch))[0]
    return network.cross_attention[0](batch["candidates"], *get_history_attention_inputs(batch, tokens))[0]


def time_scoring(score_batch: Callable[..., Any], plan: BatchPlan) -> float:
    """Return the seconds that `score_batch` needs for `plan`, extrapolated to all customers, without compilation."""
    batches = [
        get_random_inputs(shape) | {"token_mask": compute_layout(lengths, shape).purchase_indices >= 0}
        for shape, lengths in plan
    ]
    for batch in {batch["token_mask"].shape: batch for batch in batches}.values():
        np.asarray(score_batch(batch))  # compiles each shape
    durations: list[float] = []
    while sum(durations) < _MIN_TIMING_SECONDS:
        durations.append(time_call(lambda: [np.asarray(score_batch(batch)).shape for batch in batches]))
    return float(np.median(durations)) * _CUSTOMER_COUNT / _SAMPLE_SIZE


def time_epoch(network: TransformerNetwork, lengths: Array, shape: BatchShape) -> float:
    """Return the seconds to train `network` for one epoch on histories of `lengths`, in batches of `shape`."""
    labels = np.eye(shape.query_count, _CANDIDATE_COUNT, dtype=np.float32)
    batches = []
    for batch_slice in iter_training_batches(lengths, shape):
        slots, block_queries = compute_layout(lengths[batch_slice], shape)
        inputs = get_random_inputs(shape) | {"token_mask": slots >= 0}
        if block_queries is not None:
            inputs["block_lists"] = block_queries
        batches.append((inputs, labels))

    def compute_loss(batch: dict[str, Any], batch_labels: Any) -> Any:
        return keras.ops.mean(compute_softmax_loss(network(batch), batch_labels))

    trainer = Trainer(network, compute_loss, 0.0, xla=True)
    list(trainer.train(iter(batches[:1]), 1, _LEARNING_RATE))  # compiles
    return time_call(lambda: list(trainer.train(iter(batches), len(batches), _LEARNING_RATE)))


def print_scoring_table(network: TransformerNetwork, history_lengths: Array) -> None:
    """Print the scoring times of `network` for `history_lengths`, [queries], with each batching method."""
    print(
        f"| {_SAMPLE_SIZE:,} queries, scaled to {_CUSTOMER_COUNT:,} | hmrec | padded, random batches "
        "| padded, sorted by length |\n|---|---|---|---|"
    )
    functions: dict[str, Callable[..., Any]] = {"attention": partial(apply_attention, network), "network": network}
    limits = {f"last {_DEFAULT_MAX_HISTORY} purchases": _DEFAULT_MAX_HISTORY, "whole histories": _LONGEST_HISTORY}
    for function_label, function in functions.items():
        score_batch = trace_function(function, xla=True)
        for history_label, max_history in limits.items():
            lengths = history_lengths.clip(max=max_history)
            plans = plan_ragged_batches(lengths), plan_padded_batches(lengths), plan_padded_batches(np.sort(lengths))
            durations = [time_scoring(score_batch, plan) for plan in plans]
            cells = (f"{seconds:,.0f} s ({seconds / durations[0]:.1f}) |" for seconds in durations)
            print(f"| {function_label}, {history_label} |", *cells, flush=True)


def print_training_table(network: TransformerNetwork, history_lengths: Array) -> None:
    """Print the epoch times of `network` for `history_lengths`, [queries], with packed and with padded batches."""
    print(f"\n| an epoch on {_SAMPLE_SIZE:,} queries | packed | padded |\n|---|---|---|")
    for max_history in (_DEFAULT_MAX_HISTORY, _LONG_MAX_HISTORY):
        lengths = history_lengths.clip(max=max_history)
        shapes = compute_batch_shape(lengths, _BATCH_SIZE), BatchShape(_BATCH_SIZE, _BATCH_SIZE, max_history)
        cells = (f"{time_epoch(network, lengths, shape):.1f} s |" for shape in shapes)
        print(f"| last {max_history} purchases |", *cells)


def compare_batching() -> None:
    """Print the scoring and training tables, for log-normal history lengths with H&M's median and mean."""
    sizes = {"features": _FEATURE_COUNT, "codes": _CODE_COUNT, "relations": _RELATION_COUNT, "width": _WIDTH}
    network = TransformerNetwork(sizes | {"heads": 1, "self_layers": 1, "cross_layers": 1})
    sigma = np.sqrt(2 * np.log(_MEAN_HISTORY / _MEDIAN_HISTORY))
    history_lengths = np.rint(_rng.lognormal(np.log(_MEDIAN_HISTORY), sigma, _SAMPLE_SIZE)).astype(np.int32)
    print_scoring_table(network, history_lengths)
    print_training_table(network, history_lengths)


if __name__ == "__main__":
    compare_batching()
