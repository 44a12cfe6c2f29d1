"""Thread pools with one thread per core. BLAS is single-threaded inside them, which avoids oversubscription."""

import operator
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from functools import cache
from typing import Any

import polars as pl
from threadpoolctl import ThreadpoolController


def get_core_count() -> int:
    """Return the number of cores that this process may use. polars accounts for CPU affinity and container quotas."""
    return pl.thread_pool_size()


@cache
def _get_threadpool_controller() -> ThreadpoolController:
    return ThreadpoolController()


def limit_blas_threads() -> AbstractContextManager[object]:
    """Return a context manager that limits BLAS to one thread."""
    return _get_threadpool_controller().limit(limits=1, user_api="blas")


def map_in_threads[T, R](function: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """Apply `function` to each of `items` in a thread pool, and return the results in order."""
    return list(iter_in_threads(function, items))


def iter_in_threads[T, R](function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """Apply `function` to each of `items` in a thread pool, and yield the results in order as they complete."""
    with limit_blas_threads(), ThreadPoolExecutor(get_core_count()) as pool:
        yield from pool.map(function, items)


def run_parallel(*tasks: Callable[[], Any]) -> list[Any]:
    """Call `tasks` in a thread pool, and return their results. If several fail, raise the first in argument order."""
    return map_in_threads(operator.call, tasks)


@contextmanager
def run_in_background(tasks: Iterable[Callable[[], object]]) -> Iterator[None]:
    """Call `tasks` in a thread pool while the block runs. On exit, wait for them and raise any of their errors."""
    with limit_blas_threads(), ThreadPoolExecutor(get_core_count()) as pool:
        results = pool.map(operator.call, tasks)
        yield
        list(results)


def prefetch[T](items: Iterator[T]) -> Iterator[T]:
    """Yield `items`, computing each next item in a background thread. No item may be None."""
    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(next, items, None)
        while (item := future.result()) is not None:
            future = pool.submit(next, items, None)
            yield item
