"""The logger and progress bars, which write to standard error, and the profiler of time and memory by stage."""

import logging
import sys
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

import psutil
from tqdm import tqdm

from hmrec.errors import sanitize_text
from hmrec.runtime.memory import release_free_memory

_SAMPLING_INTERVAL_SECONDS = 0.1
_BYTES_PER_MEGABYTE = 1e6

_application_logger = logging.getLogger("hmrec")  # the logger that an application configures


class _StderrHandler(logging.Handler):
    """Writes to standard error through tqdm, so that messages do not corrupt a progress bar."""

    def emit(self, record: logging.LogRecord) -> None:
        # One write, so that another thread's output cannot come between the message and its newline.
        tqdm.write(f"{sanitize_text(self.format(record))}\n", file=sys.stderr, end="")


_stderr_handler = _StderrHandler()


class _RunLogger(logging.Logger):
    """Records every message for run.log, then emits it once: to the application's handlers, or else to stderr.

    It is outside the logging hierarchy, so that no level, filter or `logging.disable` can truncate run.log.
    """

    def isEnabledFor(self, level: int) -> bool:
        return True

    def handle(self, record: logging.LogRecord) -> None:
        for profiler in _active_profilers:
            profiler.log_lines.append(f"{time.strftime('%H:%M:%S')} {sanitize_text(record.getMessage())}")
        min_level = max(_application_logger.level or logging.INFO, _application_logger.manager.disable + 1)
        if _application_logger.disabled or record.levelno < min_level:
            return
        # A root handler alone is not enough: libraries call `basicConfig()`, which leaves the root level at WARNING.
        if _application_logger.handlers or (
            _application_logger.hasHandlers() and _application_logger.isEnabledFor(record.levelno)
        ):
            _application_logger.handle(record)
        elif _application_logger.filter(record):
            _stderr_handler.handle(record)


logger = _RunLogger(_application_logger.name)


def configure_cli_logging() -> None:
    """Send messages to stderr only, even if an experiment configures the root logger."""
    _application_logger.handlers = [_stderr_handler]
    _application_logger.setLevel(logging.INFO)
    _application_logger.propagate = False


def show_progress[T](items: Iterable[T], label: str, total: int | None = None) -> Iterable[T]:
    """Wrap `items`, of length `total`, in a progress bar named `label`. It appears on a terminal after one second."""
    return tqdm(items, desc=label, total=total, leave=False, disable=None, delay=1)


@dataclass
class StageUsage:
    """The wall time and the peak resident memory of one stage."""

    seconds: float = 0.0
    peak_mb: float = 0.0


@dataclass
class Profiler:
    """Attributes time and resident memory to the innermost active stage, so the stage times sum to the total."""

    stage_usages: dict[str, StageUsage] = field(default_factory=dict)  # by stage name
    log_lines: list[str] = field(default_factory=list)  # the content of run.log
    _stage_stack: list[str] = field(default_factory=lambda: ["other"])
    _last_sample_time: float = field(default_factory=time.perf_counter)
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def record_usage(self) -> None:
        """Add the time since the previous call to the current stage, and update that stage's peak memory."""
        with self._lock:
            usage = self.stage_usages.setdefault(self._stage_stack[-1], StageUsage())
            now = time.perf_counter()
            usage.seconds += now - self._last_sample_time
            usage.peak_mb = max(usage.peak_mb, psutil.Process().memory_info().rss / _BYTES_PER_MEGABYTE)
            self._last_sample_time = now


_active_profilers: list[Profiler] = []


@contextmanager
def profile_stage(name: str) -> Iterator[None]:
    """Attribute the block's time and memory to the stage `name`. Outside `profile_run`, do nothing."""
    if not _active_profilers:
        yield
        return
    profiler = _active_profilers[-1]
    profiler.record_usage()
    profiler._stage_stack.append(name)
    try:
        yield
    finally:
        profiler.record_usage()
        profiler._stage_stack.pop()
        release_free_memory()


@contextmanager
def profile_run() -> Iterator[Profiler]:
    """Yield a profiler that records the stages and the log messages of the block."""
    profiler = Profiler()
    stop_event = threading.Event()

    def sample_usage() -> None:
        while not stop_event.wait(_SAMPLING_INTERVAL_SECONDS):
            profiler.record_usage()

    _active_profilers.append(profiler)
    threading.Thread(target=sample_usage, daemon=True).start()
    try:
        yield profiler
    finally:
        stop_event.set()
        _active_profilers.pop()
