"""Building, verifying and clearing cache entries."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from hmrec.cache.store import Cache


def create_builder(text):
    """Return a build function that writes `text` to the entry's file `value`."""
    return lambda directory: (directory / "value").write_text(text)


def get_or_build_value(root, key, text):
    """Return the value cached under `key`, which is `text` if the entry has to be built."""
    entry = Cache(root).get_or_build("stage", key, create_builder(text))
    return (entry / "value").read_text()


def test_entry_is_built_once_per_key(tmp_path):
    assert get_or_build_value(tmp_path, 1, "a") == "a"
    assert get_or_build_value(tmp_path, 1, "b") == "a"
    assert get_or_build_value(tmp_path, 2, "c") == "c"


@pytest.mark.parametrize(
    "corrupt_entry",
    [
        lambda entry: (entry / "value").write_text("x"),
        lambda entry: (entry / "value").unlink(),
        lambda entry: (entry / "cache_manifest.json").write_text("{"),
    ],
    ids=["modified file", "missing file", "invalid manifest"],
)
def test_corrupt_entry_is_rebuilt(corrupt_entry, tmp_path):
    corrupt_entry(Cache(tmp_path).get_or_build("stage", 1, create_builder("a")))
    assert get_or_build_value(tmp_path, 1, "b") == "b"


def test_interrupted_build_leaves_no_entry(tmp_path):
    def build_and_interrupt(directory):
        (directory / "value").write_text("partial")
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        Cache(tmp_path).get_or_build("stage", 1, build_and_interrupt)
    assert get_or_build_value(tmp_path, 1, "complete") == "complete"


def test_concurrent_callers_share_one_build(tmp_path):
    built_directories = []

    def build_slowly(directory):
        built_directories.append(directory)
        time.sleep(0.2)

    with ThreadPoolExecutor(4) as pool:
        entries = set(pool.map(lambda _: Cache(tmp_path).get_or_build("stage", 1, build_slowly), range(4)))
    assert len(built_directories) == len(entries) == 1


def test_clear_works_without_lock_files_and_preserves_unrelated_directories(tmp_path):
    entry = Cache(tmp_path).get_or_build("stage", 1, create_builder("abc"))
    unrelated_directory = entry.with_name("0" * 32)  # named like an entry, but without a manifest
    unrelated_directory.mkdir()
    entry.with_suffix(".lock").unlink(missing_ok=True)  # some versions of filelock delete it on release
    assert Cache(tmp_path).clear() > len("abc")
    assert not entry.exists()
    assert unrelated_directory.exists()
