"""The XLA-compiled functions of a network. Networks of the same class, sizes and precision share each compilation."""

import json
from functools import cache
from typing import Any

from hmrec.runtime.backend import keras, trace_function
from hmrec.runtime.device import resolve_precision
from hmrec.runtime.fast_startup import EAGER_MODE

# isort: split
from hmrec.nn.list_network import ListNetwork
from hmrec.nn.losses import LISTWISE_LOSSES, Tensor
from hmrec.nn.training import KERAS_LOCK, Trainer

Weights = tuple[list[Any], list[Any]]  # the trainable and the non-trainable values
_compilation_count = 0


class CompiledNetwork:
    """A `network_class` with the sizes `sizes_json` that computes in `precision`, and its inference functions.

    Weights, losses and softmax stay in float32.

    Attributes:
        compute_network: The shared instance. Training copies weights into and out of it.
        compute_scores: Maps `(weights, batch)` to the scores [queries, C].
        compute_outputs: Maps `(weights, batch)` to the `NetworkOutputs`.
    """

    def __init__(self, network_class: type[ListNetwork], sizes_json: str, precision: str) -> None:
        previous_policy = keras.config.dtype_policy()
        keras.config.set_dtype_policy(precision)
        network = network_class(json.loads(sizes_json))
        keras.config.set_dtype_policy(previous_policy)
        self.compute_network = network
        self.compute_scores = _compile_function(lambda weights, batch: network.stateless_call(*weights, batch)[0])
        self.compute_outputs = _compile_function(
            lambda weights, batch: network.stateless_call(*weights, batch, return_all_outputs=True)[0]
        )


_get_cached_network = cache(CompiledNetwork)


def get_compiled_network(network: ListNetwork, precision: str) -> CompiledNetwork:
    """Return the shared `CompiledNetwork` for the class and sizes of `network` and the setting `precision`."""
    network_class: Any = type(network)
    sizes_json = json.dumps(network.sizes, sort_keys=True)
    with KERAS_LOCK:
        return _get_cached_network(network_class, sizes_json, resolve_precision(precision))


@cache
def get_trainer(compiled_network: CompiledNetwork, loss: str, weight_decay: float, optimizer: str) -> Trainer:
    """Return the trainer of `compiled_network` for the settings `loss`, `weight_decay` and `optimizer`.

    It is cached, because a new trainer would compile again.
    """
    network = compiled_network.compute_network

    def compute_loss(batch: dict[str, Tensor], labels: Tensor, logit_offsets: Tensor, query_weights: Tensor) -> Tensor:
        outputs = network(batch, return_all_outputs=True)
        ranking_losses = LISTWISE_LOSSES[loss](outputs.scores + logit_offsets, labels)
        losses = ranking_losses + network.compute_auxiliary_loss(outputs, batch, labels)
        return keras.ops.mean(losses * query_weights)

    return Trainer(network, compute_loss, weight_decay, xla=True, use_muon=optimizer == "muon")


def get_compilation_count() -> int:
    """Return the number of inference compilations in this process."""
    return _compilation_count


def copy_weights(network: ListNetwork) -> Weights:
    """Return copies of the weights of `network`, as `stateless_call` takes them."""
    return (
        [keras.ops.copy(variable.value) for variable in network.trainable_variables],
        [keras.ops.copy(variable.value) for variable in network.non_trainable_variables],
    )


def _compile_function(function: Any) -> Any:
    """Wrap `function(weights, batch)` so that it runs under XLA, or eagerly if `EAGER_MODE` is set."""
    if EAGER_MODE.is_set():
        return lambda weights, batch: function(weights, keras.tree.map_structure(keras.ops.convert_to_tensor, batch))

    def count_and_call(weights: Weights, batch: dict[str, Tensor]) -> Any:
        global _compilation_count
        _compilation_count += 1  # Python code runs only during tracing
        return function(weights, batch)

    return trace_function(count_and_call, xla=True)
