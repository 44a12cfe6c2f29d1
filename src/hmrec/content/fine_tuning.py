"""Batch sampling and the training loop that the photo models share."""

from collections.abc import Callable, Iterator

import numpy as np

from hmrec.arrays import Array, split_range
from hmrec.runtime.backend import keras
from hmrec.runtime.progress import show_progress

# isort: split
from hmrec.nn.losses import Tensor
from hmrec.nn.training import Batch, Trainer

_STEPS_PER_REPORTED_LOSS = 100


def sample_batch_indices(photo_count: int, step_count: int, batch_size: int, rng: np.random.Generator) -> Array:
    """Return photo indices [step_count, batch_size]: consecutive shuffled epochs over `photo_count` photos."""
    sample_count = step_count * batch_size
    indices = np.concatenate([rng.permutation(photo_count) for _ in split_range(sample_count, photo_count)])
    return indices[:sample_count].reshape(step_count, batch_size)


def train_network(
    network: keras.Layer,
    compute_loss: Callable[..., Tensor],
    batches: Iterator[Batch],
    step_count: int,
    learning_rate: float,
    weight_decay: float,
) -> list[float]:
    """Train `network` in place to minimise `compute_loss(*batch)` over `step_count` of the `batches`.

    Returns:
        The mean loss of every 100 steps.
    """
    # On a CPU, XLA's convolutions are many times slower.
    trainer = Trainer(network, compute_loss, weight_decay, xla=False)
    losses = list(show_progress(trainer.train(batches, step_count, learning_rate), "training", step_count))
    return [float(np.mean(losses[step_slice])) for step_slice in split_range(step_count, _STEPS_PER_REPORTED_LOSS)]
