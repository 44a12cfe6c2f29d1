"""`Forest`, against LightGBM's prediction."""

import lightgbm
import numpy as np
import pytest

from hmrec.rankers.lightgbm.forest import Forest


def create_rows(rng, row_count, nan_columns):
    """Return four numeric columns and a categorical one, with 20% NaN in `nan_columns`."""
    rows = rng.normal(size=(row_count, 5)).round(1).astype(np.float32)
    rows[:, 4] = rng.integers(0, 40, row_count)
    for column in nan_columns:
        rows[rng.random(row_count) < 0.2, column] = np.nan
    return rows


@pytest.mark.parametrize(("leaf_count", "min_leaf_rows"), [(2, 20), (200, 5), (31, 10**6)])
def test_scores_equal_booster_predictions(leaf_count, min_leaf_rows):
    rng = np.random.default_rng(0)
    rows = create_rows(rng, 5000, nan_columns=[0, 1])
    target = np.isnan(rows[:, 0]) * 3 + np.nan_to_num(rows[:, 1], nan=-2) * rows[:, 2] + rows[:, 3] + rows[:, 4] % 3
    parameters = {
        "num_leaves": leaf_count,
        "min_data_in_leaf": min_leaf_rows,
        "feature_pre_filter": False,
        "verbosity": -1,
    }
    trained_booster = lightgbm.train(parameters, lightgbm.Dataset(rows, target, categorical_feature=[4]), 40)
    booster = lightgbm.Booster(model_str=trained_booster.model_to_string())

    test_rows = create_rows(rng, 3001, nan_columns=[0, 1, 2, 3])  # columns 2 and 3 had no NaN in training
    test_rows[:50, 4] = 99  # an unseen category
    test_rows[50:100, :4] = np.inf
    test_rows[100:150, :4] = -np.inf
    assert Forest(booster)(test_rows.T.copy()).tolist() == booster.predict(test_rows, raw_score=True).tolist()
