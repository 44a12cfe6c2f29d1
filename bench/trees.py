"""Times hmrec's tree inference against LightGBM's `predict`, on random rows and one thread."""

import lightgbm
import numpy as np

from bench.timing import print_peer_comparison, time_call
from hmrec.rankers import LightGBM
from hmrec.rankers.lightgbm.forest import Forest

_FEATURE_COUNT = 150


def compare_tree_inference(row_count: int = 100_000) -> None:
    """Train a booster of the default size on `row_count` rows, and print both implementations' prediction times."""
    settings = LightGBM()
    rng = np.random.default_rng(7)
    rows = rng.standard_normal((row_count, _FEATURE_COUNT), dtype=np.float32)
    labels = np.tanh(rows @ rng.standard_normal(_FEATURE_COUNT) / 10) + rng.standard_normal(row_count)
    parameters = {
        "num_leaves": settings.leaves,
        "feature_fraction": settings.feature_fraction,
        "max_bin": 63,
        "verbosity": -1,
    }
    booster = lightgbm.train(parameters, lightgbm.Dataset(rows, labels), settings.trees)
    forest = Forest(booster)
    columns = np.ascontiguousarray(rows.T)

    max_error = np.abs(forest(columns) - booster.predict(rows)).max()
    hmrec_seconds = time_call(lambda: forest(columns))
    lightgbm_seconds = time_call(lambda: booster.predict(rows, num_threads=1))
    task = f"{settings.trees} trees of {settings.leaves} leaves on {row_count:,} rows"
    print_peer_comparison(task, hmrec_seconds, f"LightGBM (scores differ by at most {max_error:.0e})", lightgbm_seconds)


if __name__ == "__main__":
    compare_tree_inference()
