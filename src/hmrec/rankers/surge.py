"""The score offset that models of result format 2 apply to articles whose forecast exceeds the maximum of training."""

import numpy as np

from hmrec.arrays import Array
from hmrec.features.table import Table
from hmrec.rankers.calibration import FORECAST_COLUMN


def compute_surge_offsets(table: Table, threshold: float | None) -> Array | float:
    """Return `log(max(forecast / threshold, 1))` [queries, C] for `table`, or 0 if `threshold` is None."""
    if not threshold:
        return 0.0
    return np.log(np.fmax(table.column(FORECAST_COLUMN) / np.float32(threshold), 1))
