"""Validation and overriding of settings, and sanitising of error messages."""

from dataclasses import replace

import pytest
from helpers import TRANSACTIONS_FILE, get_directory_arguments, run_cli_process

import hmrec
from hmrec.candidates import Popular, Repurchase
from hmrec.errors import UserError
from hmrec.pipeline import Experiment
from hmrec.rankers import Blend, Estimator, LightGBM, Transformer


@pytest.mark.parametrize(
    ("create_settings", "message"),
    [
        (lambda: Experiment([Popular()], LightGBM(), horizon=0), r"Experiment\(horizon=0\): .* greater than 0"),
        (lambda: Transformer(loss="typo"), "loss='typo'.*'softmax'"),
        (lambda: replace(Popular(), days=10**30), "less than or equal"),
        (lambda: Repurchase(decay_days=float("nan")), "finite"),
        (lambda: Experiment([Popular()], "lightgbm"), "ranker='lightgbm'"),
        (lambda: Blend([]), "at least 1"),
        (lambda: Blend([LightGBM()], weights=(1, 2)), "1 members, but 2 weights"),
        (lambda: LightGBM(baging_fraction=0.5), "Did you mean 'bagging_fraction'"),
        (lambda: Estimator(object()), "`fit`"),
    ],
)
def test_constructor_rejects_invalid_setting(create_settings, message):
    with pytest.raises(UserError, match=message):
        create_settings()


def test_override_applies_to_nested_components():
    experiment = hmrec.load_experiment("006", {"item2vec.dim": 8, "lightgbm.min_data_in_leaf": 5})
    assert [experiment.candidates[-2].dim, experiment.candidates[-1].item2vec.dim] == [8, 8]
    assert experiment.ranker.members[1].parameters == {"min_data_in_leaf": "5"}


def test_error_message_strips_escape_codes_from_input(input_copy, tmp_path):
    with (input_copy / TRANSACTIONS_FILE).open("a") as file:
        file.write("2030-10-20,ann,0100001001,\x1b[2J,1\n")
    process = run_cli_process("prepare", *get_directory_arguments(input_copy, tmp_path))
    assert "[2J" in process.stderr
    assert "\x1b" not in process.stderr
