"""Standardization of features of any magnitude and skew."""

from typing import Any

import keras
import numpy as np
from keras import layers, ops

from hmrec.arrays import Array
from hmrec.nn.losses import Tensor

_MAX_Z_SCORE = 6.0
_MAX_MISSING_SHIFT = 3.0  # in standard deviations
_MIN_STD = 1e-6  # a feature with a lower standard deviation is treated as constant


@keras.saving.register_keras_serializable("hmrec")
class SignedLogScaler(layers.Layer):
    """Standardizes `sign(x) * log(1 + |x| / unit)` for each feature, and maps non-finite values to 0."""

    def build(self, input_shape: tuple[Any, ...]) -> None:
        """Create the non-trainable statistics for inputs of `input_shape`, [queries, features, C]."""
        self.inverse_unit, self.mean, self.inverse_spread = (
            self.add_weight((input_shape[1], 1), "zeros", trainable=False, autocast=False) for _ in range(3)
        )

    def adapt(self, sample: Array) -> None:
        """Fit the statistics to `sample` [queries, features, C]. A feature that is constant in it is mapped to 0."""
        statistics = [
            _compute_statistics(sample[:, index].astype(np.float64).ravel()) for index in range(sample.shape[1])
        ]
        self.set_weights(list(np.array(statistics, dtype=np.float32).T[..., None]))

    def call(self, features: Tensor) -> Tensor:
        """Return the standardized `features` [queries, features, C], same shape."""
        features = ops.cast(features, "float32")
        log_features = ops.sign(features) * ops.log(1 + ops.abs(features) * self.inverse_unit)
        z_scores = ops.clip((log_features - self.mean) * self.inverse_spread, -_MAX_Z_SCORE, _MAX_Z_SCORE)
        return ops.where(ops.isfinite(features), z_scores, 0.0)


def _compute_statistics(values: Array) -> tuple[float, float, float]:
    """Return the inverse unit, the shifted mean and the inverse standard deviation of one feature's `values`."""
    finite_values = values[np.isfinite(values)]
    if not finite_values.any():
        return 0.0, 0.0, 0.0
    unit = np.median(np.abs(finite_values[finite_values != 0])) / 2
    log_values = np.sign(finite_values) * np.log1p(np.abs(finite_values) / unit)
    std = log_values.std()
    # Missing values map to 0. To separate the others from them, as for the days since a purchase, the mean is shifted
    # in proportion to the missing fraction.
    shift = _MAX_MISSING_SHIFT * (1 - len(finite_values) / len(values))
    inverse_std = 1 / std if std > _MIN_STD else 0.0
    return 1 / unit, log_values.mean() + shift * std, inverse_std
