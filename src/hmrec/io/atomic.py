"""Atomic writes by renaming a staging path, so that a file or directory is either complete or absent."""

import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def write_atomically(
    target: Path, staging_path: Path | None = None, commit: Callable[[Path, Path], object] = Path.replace
) -> Iterator[Path]:
    """Yield an unused path for a file or directory, and call `commit(staging_path, target)` if the block succeeds.

    By default, `staging_path` is a hidden sibling of `target` that is unique to this process. A caller that holds a
    lock can pass a fixed `staging_path`; any incomplete output of a killed process at that path is then removed.
    """
    staging_path = staging_path or target.with_name(f".{target.name}.{os.getpid()}.staging")
    remove_path(staging_path)
    try:
        yield staging_path
        commit(staging_path, target)
    finally:
        remove_path(staging_path)


def write_text_atomically(path: Path, text: str) -> None:
    """Create or replace the file `path` with `text`, encoded as UTF-8."""
    with write_atomically(path) as staging_path:
        staging_path.write_text(text, encoding="utf-8")


def remove_path(path: Path) -> None:
    """Delete the file or directory `path`, if it exists."""
    if path.is_dir():
        shutil.rmtree(path, ignore_errors=True)
    else:
        path.unlink(missing_ok=True)
