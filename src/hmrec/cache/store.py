"""The cache directory. Its entries are written atomically, and concurrent runs can share them."""

import json
import shutil
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from filelock import FileLock, Timeout

from hmrec.cache.keys import compute_digest
from hmrec.io.atomic import remove_path, write_atomically
from hmrec.io.checksums import compute_checksums
from hmrec.runtime.progress import logger

CACHE_DIRECTORY_NAME = "cache"  # the name of the cache's directory within the output directory
_MANIFEST_NAME = "cache_manifest.json"  # the checksums of an entry's files
_SCRATCH_NAME = "scratch"
_STAGING_SUFFIX = ".draft"
_DIGEST_GLOB = "[0-9a-f]" * 32
BuildFunction = Callable[[Path], object]  # fills an empty directory


def copy_entry(entry: Path, destination: Path) -> None:
    """Copy the files of the cache entry `entry` into `destination`."""
    shutil.copytree(entry, destination, ignore=shutil.ignore_patterns(_MANIFEST_NAME), dirs_exist_ok=True)


@dataclass(frozen=True)
class Cache:
    """Entries under `root`, by stage and key. Scratch entries are visible only to the run `run_id`."""

    root: Path
    run_id: str = field(default_factory=lambda: uuid.uuid4().hex)
    _verified_entries: set[Path] = field(default_factory=set, compare=False, repr=False)

    @property
    def scratch_directory(self) -> Path:
        """The directory of this run's non-persistent entries."""
        return self.root / _SCRATCH_NAME / self.run_id

    def find(self, stage: str, key: object) -> Path | None:
        """Return the directory of the entry for `stage` and `key`, or None if it is absent or damaged."""
        entry = self.root / stage / compute_digest(key)
        return entry if self._is_valid(entry) else None

    def get_or_build(self, stage: str, key: object, build: BuildFunction, persistent: bool = True) -> Path:
        """Return the directory of the entry for `stage` and `key`. If it is absent or damaged, `build` fills it first.

        An entry that is not `persistent` is deleted at the end of the run.
        """
        entry = (self.root if persistent else self.scratch_directory) / stage / compute_digest(key)
        entry.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(entry.with_suffix(".lock")):
            if not self._is_valid(entry):
                if entry.exists():
                    logger.info(f"The cache entry {entry} is damaged; rebuilding it.")
                _remove_entry(entry)
                with write_atomically(entry, entry.with_suffix(_STAGING_SUFFIX)) as staging_directory:
                    staging_directory.mkdir()
                    build(staging_directory)
                    (staging_directory / _MANIFEST_NAME).write_text(json.dumps(compute_checksums(staging_directory)))
                self._verified_entries.add(entry)
        return entry

    @contextmanager
    def acquire(self) -> Iterator[None]:
        """Hold a lock that blocks `clear`, and delete the scratch entries on exit. A killed run releases its lock."""
        (self.root / "runs").mkdir(parents=True, exist_ok=True)
        run_lock = FileLock(self.root / "runs" / f"{self.run_id}.lock")
        with FileLock(self.root / "clean.lock"):
            run_lock.acquire()
        try:
            yield
        finally:
            remove_path(self.scratch_directory)
            run_lock.release()
            Path(run_lock.lock_file).unlink(missing_ok=True)

    def clear(self) -> int:
        """Delete the entries, but no other file under `root`. Return the number of bytes freed."""
        if not self.root.is_dir():
            return 0
        with FileLock(self.root / "clean.lock"):
            for run_lock in self.root.glob(f"runs/{_DIGEST_GLOB}.lock"):
                try:
                    FileLock(run_lock).acquire(blocking=False).lock.release()
                except Timeout:
                    logger.info("A run is using the cache. Waiting for it to end.")
                    FileLock(run_lock).acquire().lock.release()
                run_lock.unlink(missing_ok=True)
            entries = {path.parent for path in self.root.glob(f"*/{_DIGEST_GLOB}/*manifest.json")}
            entries |= {path.with_suffix("") for path in self.root.glob(f"*/{_DIGEST_GLOB}{_STAGING_SUFFIX}")}
            entries |= set(self.root.glob(f"{_SCRATCH_NAME}/{_DIGEST_GLOB}"))
            freed_bytes = 0
            for entry in entries:
                with FileLock(entry.with_suffix(".lock")):
                    freed_bytes += _remove_entry(entry)
        return freed_bytes

    def _is_valid(self, entry: Path) -> bool:
        """Return whether the files of `entry` match its manifest. Checksums are computed only on the first call."""
        try:
            expected = json.loads((entry / _MANIFEST_NAME).read_bytes())
            if entry not in self._verified_entries:
                actual = compute_checksums(entry)
                del actual[_MANIFEST_NAME]
                if actual != expected:
                    return False
        except (OSError, ValueError):
            return False
        self._verified_entries.add(entry)
        return True


def _remove_entry(entry: Path) -> int:
    """Delete `entry` under its staging name, so that it is never seen incomplete. Return the bytes freed."""
    staging_directory = entry.with_suffix(_STAGING_SUFFIX)
    freed_bytes = 0
    for path in filter(Path.exists, (staging_directory, entry)):
        freed_bytes += sum(file.stat().st_size for file in path.rglob("*"))
        shutil.rmtree(path.rename(staging_directory))
    return freed_bytes
