"""The format of inputs.json."""

from helpers import read_json

from hmrec.rankers.neural.inputs import NetworkInputs


def test_inputs_round_trip_with_stable_keys(tmp_path):
    inputs = NetworkInputs({"type": 8}, [3, -1], ["item2vec"], 0.25)
    inputs.save(tmp_path)
    expected = {"embedded": {"type": 8}, "vocabulary": [3, -1], "links": ["item2vec"], "peak": 0.25}
    assert read_json(tmp_path / "inputs.json") == expected
    assert NetworkInputs.load(tmp_path) == inputs


def test_absent_optional_keys_get_defaults(tmp_path):
    (tmp_path / "inputs.json").write_text('{"embedded": {}, "vocabulary": []}')
    assert NetworkInputs.load(tmp_path) == NetworkInputs({}, [], (), None)
