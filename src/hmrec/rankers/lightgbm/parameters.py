"""The parameters that hmrec fixes for LightGBM, and the validation of those that a user passes through."""

from collections.abc import Iterable, Mapping
from functools import cache
from typing import Any

import numpy as np

from hmrec.errors import UserError, create_unknown_name_error
from hmrec.runtime.lightgbm import import_lightgbm
from hmrec.runtime.threads import get_core_count

_DEFAULTS = {
    "max_bin": 63,
    "bin_construct_sample_cnt": 100_000,
    "cat_smooth": 100,
    "cat_l2": 100,
    "max_cat_threshold": 8,
    "metric": "None",
    "deterministic": True,
    "force_col_wise": True,
    "is_enable_sparse": False,  # sparse and bundled columns are slower here
    "enable_bundle": False,
    "bagging_freq": 10,  # or a bagging_fraction from the user would have no effect
    "verbosity": -1,
}
# The reason for the error message -> the main names (not aliases) of the unsupported parameters.
_UNSUPPORTED_NAMES_BY_REASON = {
    "the setting `objective` selects the loss: softmax, lambdarank or binary": "objective",
    "training has no validation set; set `trees` for the number of iterations": """
        early_stopping_round early_stopping_min_delta first_metric_only metric metric_freq eval_at
        is_provide_training_metric valid""",
    "it belongs to a multi-class, regression or other objective that is not offered": """
        num_class multi_error_top_k auc_mu_weights alpha fair_c poisson_max_delta_step tweedie_variance_power reg_sqrt
        objective_seed""",
    "hmrec builds the training data, with its labels, weights, groups, initial scores and categorical columns": """
        data header label_column weight_column group_column ignore_column categorical_feature two_round save_binary
        precise_float_parser parser_config_file boost_from_average lambdarank_position_bias_regularization""",
    "it applies only to LightGBM's command line": """
        config task input_model output_model output_result snapshot_freq saved_feature_importance_type convert_model
        convert_model_language refit_decay_rate""",
    "it applies to prediction, and hmrec always predicts the raw score of all trees": """
        start_iteration_predict num_iteration_predict predict_raw_score predict_leaf_index predict_contrib
        predict_disable_shape_check pred_early_stop pred_early_stop_freq pred_early_stop_margin""",
    "a model is trained on one machine": """
        tree_learner top_k num_machines machines machine_list_filename local_listen_port time_out pre_partition""",
}
_REASONS_BY_NAME = {name: reason for reason, names in _UNSUPPORTED_NAMES_BY_REASON.items() for name in names.split()}
_SUPPORTED_OBJECTIVES = {
    **dict.fromkeys(("is_unbalance", "scale_pos_weight", "pos_bagging_fraction", "neg_bagging_fraction"), ("binary",)),
    **dict.fromkeys(("lambdarank_truncation_level", "lambdarank_norm", "label_gain"), ("lambdarank",)),
    # With a custom objective, LightGBM never samples the queries for bagging, so the model learns nothing.
    **dict.fromkeys(("sigmoid", "bagging_by_query"), ("lambdarank", "binary")),
}
# Values that equal the fixed behavior, and so are accepted. `--set` passes strings, so values are compared
# as lower-case strings.
_FALSE_STRINGS = ("false", "0", "-")
_UNIT_STRINGS = ("1", "1.0")
_NEUTRAL_VALUES = {
    **dict.fromkeys(("early_stopping_round", "is_unbalance", "bagging_by_query", "boost_from_average"), _FALSE_STRINGS),
    **dict.fromkeys(("first_metric_only", "is_provide_training_metric", "two_round", "save_binary"), _FALSE_STRINGS),
    **dict.fromkeys(("num_class", "num_machines", "scale_pos_weight"), _UNIT_STRINGS),
    **dict.fromkeys(("pos_bagging_fraction", "neg_bagging_fraction"), _UNIT_STRINGS),
    "metric": ("none", "null", "na", "custom"),
    "task": ("train",),
    "tree_learner": ("serial",),
}
# These depend on the features, on files or on the machine, so only training can check their values.
_CHECKED_IN_TRAINING = {
    *("monotone_constraints", "feature_contri", "max_bin_by_feature", "interaction_constraints", "device_type"),
    *("cegb_penalty_feature_lazy", "cegb_penalty_feature_coupled", "forcedsplits_filename", "forcedbins_filename"),
}
_PROBE_ROW_COUNT = 10_000


def normalize_names(parameters: Mapping[str, Any]) -> dict[str, Any]:
    """Return `parameters` under LightGBM's main names, without those that are None."""
    return {_get_main_names()[name]: value for name, value in parameters.items() if value is not None}


def add_defaults(parameters: Mapping[str, Any]) -> dict[str, Any]:
    """Return hmrec's defaults, overridden by `parameters`, which has main names."""
    is_row_wise = str(parameters.get("force_row_wise", False)).lower() not in _FALSE_STRINGS
    return _DEFAULTS | {"force_col_wise": not is_row_wise} | dict(parameters)


def validate_parameters(parameters: Mapping[str, Any], objective: str, field_names: Iterable[str]) -> None:
    """Raise for a parameter that is unknown, has no effect, or would fail in training.

    `field_names` are the ranker's other settings, which the error suggests for a misspelled name.
    """
    if not parameters:
        return
    if unknown_names := [name for name in parameters if name not in _get_main_names()]:
        raise create_unknown_name_error("setting of LightGBM", unknown_names[0], {*_get_main_names(), *field_names})
    for name, reason in find_ineffective_parameters(parameters, objective).items():
        raise UserError(f"LightGBM({name}={parameters[name]!r}) cannot work: {reason}.")
    _validate_values(parameters, objective)


def find_ineffective_parameters(parameters: Mapping[str, Any], objective: str) -> dict[str, str]:
    """Return the reason, by name as in `parameters`, for each parameter that cannot work with the setting `objective`.

    A saved model predicts the same without them, so a migration can drop them from stored settings.
    """
    reasons = {}
    last_names = {_get_main_names().get(name, name): name for name in parameters}
    for name, value in parameters.items():
        main_name = _get_main_names().get(name, name)
        value_string = str(value).lower()
        last_name = last_names[main_name]
        objectives = _SUPPORTED_OBJECTIVES.get(main_name, (objective,))
        if value_string != str(parameters[last_name]).lower():
            reasons[name] = f"{last_name}={parameters[last_name]!r} sets the same parameter; keep one"
        elif value is None or value_string in _NEUTRAL_VALUES.get(main_name, ()):
            continue
        elif main_name in _REASONS_BY_NAME:
            reasons[name] = _REASONS_BY_NAME[main_name]
        elif objective not in objectives:
            reasons[name] = f"it needs the objective {' or '.join(objectives)}, not {objective}"
        elif main_name == "boosting" and value_string in ("rf", "random_forest"):
            reasons[name] = "a random forest takes no custom objective or initial scores; expected gbdt, dart or goss"
    return reasons


def _validate_values(parameters: Mapping[str, Any], objective: str) -> None:
    """Create a booster on dummy rows, so that LightGBM checks types, ranges and combinations itself."""
    lightgbm = import_lightgbm()
    overrides = {name: value for name, value in normalize_names(parameters).items() if name not in _CHECKED_IN_TRAINING}
    probe_parameters = add_defaults(
        {"objective": "none" if objective == "softmax" else objective, "num_threads": get_core_count()} | overrides
    )
    labels = np.arange(_PROBE_ROW_COUNT, dtype=np.float32) % 2
    try:
        train_set = lightgbm.Dataset(labels[:, None], labels, group=[len(labels)], params=probe_parameters)
        lightgbm.Booster(probe_parameters, train_set)
        if int(probe_parameters.get("num_iterations", 1)) < 1:
            raise ValueError("expected at least 1 iteration")
    except (lightgbm.basic.LightGBMError, TypeError, ValueError) as error:
        arguments = ", ".join(f"{name}={value!r}" for name, value in parameters.items())
        raise UserError(f"LightGBM({arguments}) cannot work: {str(error).partition(' at /')[0].strip()}") from error


@cache
def _get_main_names() -> dict[str, str]:
    """Return the main name for each name and alias."""
    aliases_by_name = import_lightgbm().basic._ConfigAliases._get_all_param_aliases()
    return {alias: name for name, aliases in aliases_by_name.items() for alias in (name, *aliases)}
