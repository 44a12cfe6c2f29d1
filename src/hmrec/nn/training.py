"""The training loop of all networks. It uses only the backend-independent Keras API."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import keras
import numpy as np
from keras import ops

from hmrec.errors import UserError
from hmrec.nn.losses import Tensor
from hmrec.nn.optimizer import Optimizer
from hmrec.nn.schedule import compute_learning_rate
from hmrec.runtime.threads import prefetch

Batch = tuple[Any, ...]  # the arguments of a loss function: arrays of at least one axis, or tuples and dicts of them

# Held while a network is created and trained: Keras's seed and dtype policy are global, and trainers are reused.
KERAS_LOCK = threading.RLock()


@contextmanager
def set_keras_seed(seed: int) -> Iterator[None]:
    """Hold `KERAS_LOCK` and set Keras's global `seed`. Create and train a network inside this context."""
    with KERAS_LOCK:
        keras.utils.set_random_seed(seed)
        yield


class Trainer:
    """Minimizes a loss with `Optimizer`. Each batch shape is compiled once, across all calls of `train`.

    Args:
        network: A built layer, whose trainable weights are updated.
        loss_function: Returns the scalar loss when called as `loss_function(*batch)`.
        weight_decay: The decoupled weight decay.
        xla: Whether to compile the training step with XLA.
        use_muon: Whether Muon, instead of AdamW, updates the hidden matrices.
    """

    def __init__(
        self,
        network: keras.Layer,
        loss_function: Callable[..., Tensor],
        weight_decay: float,
        xla: bool,
        use_muon: bool = False,
    ) -> None:
        self._network = network
        self._loss_function = loss_function
        self._use_xla = xla
        self._optimizer = Optimizer(weight_decay, use_muon)
        self._optimizer.build(network.trainable_variables)
        self._models_by_shape: dict[tuple[Any, ...], _LossModel] = {}

    @property
    def compilation_count(self) -> int:
        """The number of batch shapes compiled so far."""
        return len(self._models_by_shape)

    def train(
        self, batches: Iterator[Batch], step_count: int, learning_rate: float, advice: str = ""
    ) -> Iterator[float]:
        """Reset the optimizer, train from the network's current weights, and yield the loss of each step.

        Steps run lazily, so the caller may read the weights between them. Another thread prefetches the next batch.

        Args:
            batches: Exactly `step_count` batches.
            step_count: The length of the learning rate schedule.
            learning_rate: The maximum of the schedule.
            advice: Appended to the error message for a non-finite loss.
        """
        for variable in self._optimizer.variables:
            variable.assign(ops.zeros(variable.shape, variable.dtype))
        for rate, batch in zip(learning_rate * compute_learning_rate(step_count), prefetch(batches), strict=True):
            self._optimizer.learning_rate.assign(rate)
            loss = float(self._get_loss_model(batch).train_on_batch(batch, return_dict=True)["loss"])
            if not np.isfinite(loss):
                message = f"The network's loss is {loss} with learning_rate={learning_rate:g}: it is no longer finite."
                raise UserError(f"{message} {advice}".strip())
            yield loss

    def _get_loss_model(self, batch: Batch) -> "_LossModel":
        # For a second shape, Keras would retrace a shared model with dynamic dimensions, which the layers reject.
        shapes = tuple(array.shape for array in keras.tree.flatten(batch))
        if shapes not in self._models_by_shape:
            self._models_by_shape[shapes] = _LossModel(self._network, self._loss_function)
            self._models_by_shape[shapes].compile(self._optimizer, jit_compile=self._use_xla)
        return self._models_by_shape[shapes]


class _LossModel(keras.Model):
    """A model whose output is its loss, so that `train_on_batch` minimizes any `loss_function` of `network`."""

    def __init__(self, network: keras.Layer, loss_function: Callable[..., Tensor]) -> None:
        super().__init__(name="step", dtype="float32", autocast=False)
        self.network = network
        self.loss_function = loss_function
        self.built = True

    def call(self, batch: Batch) -> Tensor:
        return self.loss_function(*batch)

    def compute_loss(self, x: Batch, y: None, y_pred: Tensor, sample_weight: None, training: bool = True) -> Tensor:
        return y_pred

    def compute_metrics(self, x: Batch, y: None, y_pred: Tensor, sample_weight: None = None) -> dict[str, Tensor]:
        return {"loss": y_pred}

    def reset_metrics(self) -> None:
        """Do nothing: no running mean is read, and a reset would traverse every layer at every step."""
