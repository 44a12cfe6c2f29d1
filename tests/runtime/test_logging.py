"""The routing of log messages when hmrec is used as a library."""

import logging
import sys

import pytest

import hmrec
from hmrec.insight import Recommender

DROPPED_ROWS_MESSAGE = "Rows dropped from transactions_train.csv"
hmrec_logger = logging.getLogger("hmrec")
root_logger = logging.getLogger()


@pytest.fixture(autouse=True)
def reset_logging(monkeypatch):
    """Reset the logging configuration, which in-process commands change, before and after each test."""
    for name, value in {"handlers": [], "filters": [], "propagate": True, "disabled": False, "level": 0}.items():
        monkeypatch.setattr(hmrec_logger, name, value)
    monkeypatch.setattr(root_logger, "level", logging.WARNING)
    logging.disable(logging.NOTSET)  # also clears the loggers' cached levels
    yield
    monkeypatch.undo()
    logging.disable(logging.NOTSET)


@pytest.fixture
def input_directory(tmp_path):
    """An input with one row that lacks a customer id, so that loading it logs `DROPPED_ROWS_MESSAGE`."""
    rows = [f"2024-05-{day:02d},c{index},a{(day + index) % 15}\n" for day in range(1, 29) for index in range(5)]
    directory = tmp_path / "input"
    directory.mkdir()
    (directory / "transactions_train.csv").write_text("".join(["date,customer,article\n", *rows, "2024-05-03,,a1\n"]))
    return directory


def test_each_entry_point_reports_dropped_rows_once(input_directory, tmp_path, capsys):
    for entry_point, options in [(hmrec.run, {}), (hmrec.backtest, {"weeks": 1}), (Recommender, {})]:
        entry_point("001", input_directory, tmp_path / "output", **options)
        stdout, stderr = capsys.readouterr()
        assert (stdout, stderr.count(DROPPED_ROWS_MESSAGE)) == ("", 1)


# The application's handlers write to stdout, so that the expected counts are (application, default handler).
CONFIGURATIONS = {
    "none": (lambda: None, (0, 1)),
    "root handler": (lambda: logging.basicConfig(stream=sys.stdout), (0, 1)),
    "root handler at INFO": (lambda: logging.basicConfig(stream=sys.stdout, level=logging.INFO), (1, 0)),
    "hmrec handler": (lambda: hmrec_logger.addHandler(logging.StreamHandler(sys.stdout)), (1, 0)),
    "hmrec at INFO": (lambda: hmrec_logger.setLevel(logging.INFO), (0, 1)),
    "hmrec at WARNING": (lambda: hmrec_logger.setLevel(logging.WARNING), (0, 0)),
    "hmrec filter": (lambda: hmrec_logger.addFilter(lambda record: False), (0, 0)),
    "hmrec disabled": (lambda: setattr(hmrec_logger, "disabled", True), (0, 0)),
    "logging disabled": (logging.disable, (0, 0)),
}


@pytest.mark.parametrize(("configure", "expected_counts"), CONFIGURATIONS.values(), ids=CONFIGURATIONS)
def test_logging_configuration_applies_to_streams_but_not_to_run_log(
    configure, expected_counts, input_directory, tmp_path, capsys
):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(root_logger, "handlers", [])  # pytest adds its handlers after the fixtures have run
        configure()
        result = hmrec.run("001", input_directory, tmp_path / "output", validate_only=True)
    assert tuple(text.count(DROPPED_ROWS_MESSAGE) for text in capsys.readouterr()) == expected_counts
    run_log = (result.folder / "run.log").read_text()
    assert run_log.count(DROPPED_ROWS_MESSAGE) == 1
    assert f"MAP@12 {result.map12:.5f}" in run_log
