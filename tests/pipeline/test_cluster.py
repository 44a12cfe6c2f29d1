"""A run on a local Dask cluster gives the same results as a run in one process."""

import os
import signal
import threading
import time

import pytest
from distributed import Client, LocalCluster
from helpers import get_directory_arguments, read_json, run_cli

from hmrec.pipeline import prediction

POLL_INTERVAL_SECONDS = 0.002


@pytest.fixture(scope="module")
def cluster():
    """A cluster of two worker processes on the loopback interface."""
    addresses = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=2, threads_per_worker=1, processes=True, **addresses) as cluster:
        yield cluster


@pytest.mark.slow
def test_cluster_submission_equals_local_after_worker_is_killed(
    cluster, input_directory, results, tmp_path, monkeypatch
):
    monkeypatch.setattr(prediction, "SHARD_SIZE", 500)
    (tmp_path / "cache").mkdir()
    for stage in ("models", "cascades"):
        (tmp_path / "cache" / stage).symlink_to(results / "cache" / stage)
    with Client(cluster) as client:
        pid_by_address = client.run(os.getpid)
    killed_pids = []

    def kill_busy_worker():
        """Kill a worker that is processing a task, once any task has finished."""
        while not killed_pids:
            workers = list(cluster.scheduler.workers.values())
            if any(task.state == "memory" for task in list(cluster.scheduler.tasks.values())):
                busy_pids = [pid_by_address[worker.address] for worker in workers if worker.processing]
                killed_pids.extend(busy_pids[:1])
            time.sleep(POLL_INTERVAL_SECONDS)
        os.kill(killed_pids[0], signal.SIGKILL)

    threading.Thread(target=kill_busy_worker, daemon=True).start()
    run_cli("run", "005", "--scheduler", cluster.scheduler_address, *get_directory_arguments(input_directory, tmp_path))
    assert killed_pids
    assert (tmp_path / "005_blend/submission.csv").read_bytes() == (results / "005_blend/submission.csv").read_bytes()


def test_cluster_backtest_equals_local(cluster, input_directory, tmp_path):
    def run_backtest(output_directory, *options):
        run_cli("backtest", "001", "--weeks", 3, *options, *get_directory_arguments(input_directory, output_directory))
        return read_json(output_directory / "001_baseline/backtest.json")["weeks"]

    expected = run_backtest(tmp_path / "local")
    assert run_backtest(tmp_path / "cluster", "--scheduler", cluster.scheduler_address) == expected
