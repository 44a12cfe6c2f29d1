from hmrec import load_experiment
from hmrec.pipeline.description import describe_experiment
from hmrec.workflows.setting_differences import find_setting_differences


def describe(overrides=None):
    return describe_experiment(load_experiment("004", overrides))


def test_differences_use_names_of_set_option():
    overrides = {"lightgbm.leaves": 63, "popular_by_age_band.quota": 3, "without": "ease,prices"}
    blend = {"horizon": 7, "sample": 1.0, "runs": ["a", "b"], "weights": [1.0, 2.0]}
    assert find_setting_differences([describe(overrides), describe(), describe({"seed": 1}), blend]) == [
        {"lightgbm.leaves": 63, "popular_by_age_band.quota": 3, "without": ["ease", "prices"]},
        {},
        {"seed": 1},
        {"runs": ["a", "b"], "weights": [1.0, 2.0]},
    ]


def test_earlier_result_is_reference_in_tie_and_custom_component_is_named():
    custom = describe()
    custom["features"].append({"class": "FrameFeature", "custom": True, "function": "build.<locals>.margin"})
    custom["candidates"].append({"class": "MySource", "custom": True, "quota": 5})
    assert find_setting_differences([describe(), custom]) == [{}, {"with": ["my_source", "margin"]}]
