import resource
import shutil
import signal
import subprocess
import time

import pytest
from helpers import COMMAND, ROOT, TRANSACTIONS_FILE, get_directory_arguments, run_cli, run_cli_process

from hmrec.errors import UserError


def start_process(*arguments):
    return subprocess.Popen([*COMMAND, *map(str, arguments)], stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)


def read_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


@pytest.mark.slow
def test_repeatedly_interrupted_run_equals_uninterrupted_run(input_directory, results, tmp_path):
    arguments = "run", "004", "--name=interrupted", "--set=lightgbm.trees=30"
    command = *arguments, *get_directory_arguments(input_directory, tmp_path)
    staging_patterns = [
        "cache/shop/*.draft",
        "cache/tables/*.draft",
        "cache/models/*.draft",
        "cache/predictions/*.draft",
    ]
    for pattern, signal_number in zip(
        staging_patterns, [signal.SIGKILL, signal.SIGINT, signal.SIGKILL, signal.SIGKILL], strict=True
    ):
        with start_process(*command) as process:
            while not any(tmp_path.glob(pattern)):
                assert process.poll() is None, process.stderr.read()
                time.sleep(0.002)
            process.send_signal(signal_number)
            assert b"Traceback" not in process.stderr.read()
        assert process.returncode != 0
        assert not (tmp_path / "interrupted").exists()
    run_cli(*command)
    run_cli(*arguments, *get_directory_arguments(input_directory, results))
    for name in ("validation.csv", "submission.csv"):
        assert (tmp_path / "interrupted" / name).read_bytes() == (results / "interrupted" / name).read_bytes()


@pytest.mark.parametrize("max_file_size", [10_000, 500_000, 1_150_000], ids=["reading", "predicting", "writing"])
def test_full_disk_leaves_earlier_results_intact(max_file_size, input_directory, results, tmp_path):
    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (max_file_size, max_file_size))

    command = "run", "001", *get_directory_arguments(input_directory, tmp_path)
    run_cli(*command, "--validate-only")
    run_cli("clean", "--output", tmp_path)
    expected_files = read_files(tmp_path / "001_baseline")
    process = run_cli_process(*command, preexec_fn=limit_file_size)
    assert process.returncode == 1
    assert "Traceback" not in process.stderr, process.stderr
    assert read_files(tmp_path / "001_baseline") == expected_files
    run_cli(*command)
    actual_path, expected_path = (output / "001_baseline/submission.csv" for output in (tmp_path, results))
    assert actual_path.read_bytes() == expected_path.read_bytes()


def test_invalid_input_leaves_earlier_results_intact(input_copy, tmp_path):
    run_cli("run", "001", *get_directory_arguments(input_copy, tmp_path))
    expected_files = read_files(tmp_path / "001_baseline")
    (input_copy / TRANSACTIONS_FILE).write_text("t_dat\n")
    with pytest.raises(UserError, match="lacks the column"):
        run_cli("run", "001", *get_directory_arguments(input_copy, tmp_path))
    assert read_files(tmp_path / "001_baseline") == expected_files


def test_concurrent_runs_share_cache(input_directory, results, tmp_path):
    processes = [start_process("run", "001", *get_directory_arguments(input_directory, tmp_path)) for _ in range(2)]
    stderr_outputs = [process.communicate()[1] for process in processes]
    assert [process.returncode for process in processes] == [0, 0]
    assert sum(b"Reading" in stderr for stderr in stderr_outputs) == 1
    actual_path, expected_path = (output / "001_baseline/submission.csv" for output in (tmp_path, results))
    assert actual_path.read_bytes() == expected_path.read_bytes()


def test_clean_deletes_only_cache_entries(input_copy, tmp_path):
    run_cli("run", "001", *get_directory_arguments(input_copy, tmp_path))
    (tmp_path / "cache/notes.txt").write_text("user text")
    expected_files = read_files(input_copy), read_files(tmp_path / "001_baseline")
    run_cli("clean", "--output", tmp_path)
    assert set(read_files(tmp_path / "cache").values()) == {b"", b"user text"}
    assert (read_files(input_copy), read_files(tmp_path / "001_baseline")) == expected_files


def test_newer_format_is_rejected(input_directory, tmp_path):
    (tmp_path / "001_later").mkdir()
    (tmp_path / "001_later/metrics.json").write_text('{"format": 99}')
    with pytest.raises(UserError, match="newer hmrec"):
        run_cli("compare", *get_directory_arguments(input_directory, tmp_path))


def test_clean_waits_for_run(input_directory, results, tmp_path):
    with start_process("run", "001", *get_directory_arguments(input_directory, tmp_path)) as process:
        while not any(tmp_path.glob("cache/shop/*/")):
            time.sleep(0.002)
        run_cli("clean", "--output", tmp_path)
        actual_path = tmp_path / "001_baseline/submission.csv"
        assert actual_path.read_bytes() == (results / "001_baseline/submission.csv").read_bytes()
        assert process.wait() == 0
    assert not any(tmp_path.glob("cache/*/*/"))


def test_user_files_are_never_moved_or_overwritten(input_directory, tmp_path):
    experiment_directory = shutil.copytree(ROOT / "exp/001_baseline", tmp_path / "exp/001_baseline")
    expected_files = read_files(experiment_directory)
    for command in ("run", "backtest"):
        with pytest.raises(UserError, match="neither empty nor an hmrec result"):
            run_cli(
                command, experiment_directory, *get_directory_arguments(input_directory, experiment_directory.parent)
            )
    cli_arguments = get_directory_arguments(input_directory, tmp_path)
    run_cli("run", "001", "--name", "custom", *cli_arguments)
    (tmp_path / "custom/notes.txt").write_text("user text")
    run_cli("run", "001", "--name", "custom", "--set", "seed=1", *cli_arguments)
    assert (tmp_path / "custom/notes.txt").read_text() == "user text"
    with pytest.raises(UserError, match="not an output of this command"):
        run_cli("report", "custom", "--to", experiment_directory / "README.md", *cli_arguments)
    with pytest.raises(UserError, match="is a table of an input"):
        run_cli("predict", "--exp", "custom", "--to", input_directory / "sample_submission.csv", *cli_arguments)
    assert read_files(experiment_directory) == expected_files
