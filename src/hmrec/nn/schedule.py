"""The learning rate schedule."""

import numpy as np

from hmrec.arrays import Array

_WARMUP_FRACTION = 0.05


def compute_learning_rate(step_count: int) -> Array:
    """Return the learning rate multipliers [step_count]: a linear warmup to 1, then a linear decay to 0."""
    progress = (np.arange(step_count, dtype=np.float32) + 0.5) / step_count
    return np.minimum(progress / _WARMUP_FRACTION, (1 - progress) / (1 - _WARMUP_FRACTION))
