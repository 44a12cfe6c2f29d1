"""AdamW, optionally with Muon (Jordan et al., 2024) for the hidden matrices of a network trained from scratch."""

import keras
from keras import ops

from hmrec.nn.losses import Tensor

_MIN_MUON_DIMENSION = 16  # a matrix with fewer rows or columns is an input or output layer, not a hidden one
_MUON_UPDATE_RMS = 0.4  # the root mean square of an update, as a multiple of the learning rate


class Optimizer(keras.optimizers.Muon):
    """AdamW with `weight_decay` and gradient clipping. With `use_muon`, Muon updates the hidden matrices.

    Muon's update has equal singular values, so nearly collinear features do not slow its convergence.
    """

    def __init__(self, weight_decay: float, use_muon: bool) -> None:
        super().__init__(
            learning_rate=0.0,  # `Trainer` assigns it before each step
            weight_decay=weight_decay,
            adam_weight_decay=weight_decay,
            adam_beta_2=0.99,
            rms_rate=_MUON_UPDATE_RMS,
            global_clipnorm=1.0,
            name="optimizer",
        )
        self._use_muon = use_muon

    def _should_use_adamw(self, variable: keras.Variable) -> bool:
        return not self._use_muon or super()._should_use_adamw(variable) or min(variable.shape) < _MIN_MUON_DIMENSION

    def apply(self, grads: list[Tensor], trainable_variables: list[keras.Variable] | None = None) -> None:
        """Convert `grads` to dense tensors, and apply them to `trainable_variables`."""
        # TensorFlow returns one gradient row per embedding lookup, and None for an unused weight. Keras would square
        # the rows before summing them, and would not decay the unused weight. A reshape sums the rows.
        dense_gradients = [
            ops.zeros(variable.shape, variable.dtype) if gradient is None else ops.reshape(gradient, variable.shape)
            for gradient, variable in zip(grads, trainable_variables or grads, strict=True)
        ]
        super().apply(dense_gradients, trainable_variables)
