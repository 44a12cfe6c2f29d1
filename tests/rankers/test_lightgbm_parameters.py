"""The validation of the parameters that are passed through to LightGBM."""

import pytest

from hmrec.errors import UserError
from hmrec.rankers import LightGBM
from hmrec.rankers.lightgbm.parameters import find_ineffective_parameters


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"boosting": "rf"}, "random forest"),
        ({"boosting_type": "random_forest", "objective": "binary"}, "random forest"),
        *(({name: "binary"}, "setting `objective`") for name in ("loss", "app", "application", "objective_type")),
        ({"early_stopping_rounds": 10}, "no validation set"),
        ({"metric": "auc"}, "no validation set"),
        ({"num_class": 3}, "multi-class"),
        ({"cat_feature": [0]}, "categorical columns"),
        ({"label": 1}, "labels"),
        ({"model_in": "model.txt"}, "command line"),
        ({"num_iteration_predict": 5}, "applies to prediction"),
        ({"tree_learner": "data"}, "one machine"),
        ({"is_unbalance": True}, "needs the objective binary, not softmax"),
        ({"bagging_by_query": "true"}, "needs the objective lambdarank or binary"),
        ({"subsample": 0.5, "bagging_fraction": 0.8}, "bagging_fraction=0.8 sets the same parameter"),
        ({"boosting": "goss", "subsample": 0.5}, "Cannot use bagging in GOSS"),
        ({"boosting": "forest"}, "Unknown boosting type"),
        ({"max_depth": "deep"}, "should be of type int"),
        ({"subsample": 2}, "bagging_fraction"),
        ({"n_estimators": 0}, "at least 1 iteration"),
    ],
)
def test_constructor_rejects_unsupported_parameter(parameters, message):
    with pytest.raises(UserError, match=rf"LightGBM\({next(iter(parameters))}=.*cannot work: .*{message}"):
        LightGBM(**parameters)


def test_stored_settings_are_valid_without_ineffective_parameters():
    stored_parameters = {
        "loss": "l2",
        "max_depth": 4,
        "subsample": 0.5,
        "bagging": 0.8,
        "sigmoid": 2,
        "scale_pos_weight": 3,
    }
    ineffective_names = find_ineffective_parameters(stored_parameters, "lambdarank")
    assert list(ineffective_names) == ["loss", "subsample", "scale_pos_weight"]
    parameters = {name: value for name, value in stored_parameters.items() if name not in ineffective_names}
    assert LightGBM(objective="lambdarank", parameters=parameters).parameters == parameters


def test_constructor_accepts_machine_and_feature_dependent_parameters():
    parameters = {"device": "cuda", "monotone_constraints": [1, 0, 0], "forced_splits": "missing.json"}
    assert LightGBM(**parameters).parameters == parameters
