"""Runs tasks on the workers of a dask.distributed scheduler."""

from collections.abc import Callable, Sequence

from hmrec.errors import UserError
from hmrec.runtime.progress import show_progress


def map_on_cluster[T, R](address: str, function: Callable[[T], R], tasks: Sequence[T], label: str) -> list[R]:
    """Return `function(task)` for each of `tasks`, computed on the cluster whose scheduler is at `address`.

    `label` names the progress bar.
    """
    try:
        from distributed import Client, KilledWorker
    except ImportError as error:
        raise UserError(
            "--scheduler needs Dask, which is not installed. In the checkout, run `pip install '.[dask]'`."
        ) from error
    try:
        with Client(address, set_as_default=False) as client:
            futures = [client.submit(function, task, pure=False) for task in tasks]
            return [future.result() for future in show_progress(futures, label)]
    except KilledWorker as error:
        raise UserError(
            f"Several workers of the scheduler {address} terminated on the same task. They may need more memory."
        ) from error
