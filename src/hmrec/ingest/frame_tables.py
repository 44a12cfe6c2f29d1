"""`Tables`: an input in memory. It is written to the cache as an input directory, and so gets the checks of files."""

import os
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from hmrec.cache.store import CACHE_DIRECTORY_NAME, Cache
from hmrec.data import schema
from hmrec.data.shop_config import parse_config_file
from hmrec.errors import UserError
from hmrec.io.checksums import compute_checksums
from hmrec.io.frame_conversion import convert_frame
from hmrec.io.header import format_toml_value
from hmrec.io.table_spec import CONFIG_FILE_NAME

_FILE_BY_FIELD = {spec.section or spec.stem: f"{spec.stem}.parquet" for spec in schema.TABLES}


@dataclass(frozen=True, eq=False)
class Tables:
    """The tables of an input, each as a polars DataFrame or LazyFrame, or a pandas DataFrame.

    Args:
        transactions: The only required table.
        config: The sections of shop.toml as a mapping, or the path of such a file. Its `file` keys are ignored.
    """

    transactions: Any = field(repr=False)
    articles: Any = field(default=None, repr=False)
    customers: Any = field(default=None, repr=False)
    sample_submission: Any = field(default=None, repr=False)
    config: Mapping[str, Any] | str | Path | None = None


InputSource = Tables | str | Path  # the tables, or their directory


@contextmanager
def open_input(source: InputSource, output_directory: Path) -> Iterator[Path]:
    """Yield the input directory of `source`. For `Tables`, it is in the cache of `output_directory`.

    A UserError from the block then names the frames, and not their files.
    """
    if isinstance(source, str | os.PathLike):
        yield Path(source)
        return
    if not isinstance(source, Tables):
        raise UserError(
            f"input_dir must be a directory or hmrec.Tables(transactions=...), not {type(source).__name__}."
        )
    directory = _cache_tables(source, Cache(output_directory / CACHE_DIRECTORY_NAME))
    try:
        yield directory
    except UserError as error:
        message = str(error).replace(
            f"{CONFIG_FILE_NAME} in the input directory", f"Tables.config, as in {CONFIG_FILE_NAME}"
        )
        for field_name, file_name in (_FILE_BY_FIELD | {"config": CONFIG_FILE_NAME}).items():
            message = message.replace(str(directory / file_name), f"Tables.{field_name}")
        error.args = (message.replace(str(directory), "Tables"),)
        raise


def _cache_tables(tables: Tables, cache: Cache) -> Path:
    """Return the entry of `cache` with the files of `tables`. Equal content reuses the entry, and so its ingestion."""
    cache.root.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=cache.root) as temporary_directory:
        directory = Path(temporary_directory)
        (directory / CONFIG_FILE_NAME).write_text(_format_config(tables), encoding="utf-8")
        for field_name, file_name in _FILE_BY_FIELD.items():
            frame = getattr(tables, field_name)
            if frame is not None or field_name == schema.TRANSACTIONS.section:
                convert_frame(frame, f"Tables.{field_name}").write_parquet(directory / file_name, compression="lz4")
        checksums = compute_checksums(directory)
        return cache.get_or_build(
            "frames", checksums, lambda entry: [(directory / name).rename(entry / name) for name in checksums]
        )


def _format_config(tables: Tables) -> str:
    """Return `tables.config` as the text of a shop.toml, which `read_config` validates."""
    config = tables.config or {}
    if isinstance(config, str | Path):
        if not Path(config).is_file():
            raise UserError(f"Tables.config: there is no file {config}.")
        _, config = parse_config_file(Path(config))
    if not isinstance(config, Mapping):
        raise UserError(f"Tables.config must be a mapping or a path, not {type(config).__name__}.")
    lines = []
    for name, section in config.items():
        if name in _FILE_BY_FIELD and getattr(tables, name) is None:
            continue
        if isinstance(section, Mapping):
            section = {key: value for key, value in section.items() if key != "file"}
        lines.append(f"{format_toml_value(name)} = {_format_value(section)}\n")
    return "".join(lines)


def _format_value(value: Any) -> str:
    if isinstance(value, Mapping):
        entries = (f"{format_toml_value(str(key))} = {_format_value(item)}" for key, item in value.items())
        return f"{{{', '.join(entries)}}}"
    try:
        return format_toml_value(value)
    except TypeError:
        raise UserError(f"Tables.config has the value {value!r:.80}; expected a string, a list or a mapping.") from None
