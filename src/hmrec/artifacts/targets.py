"""Validates the path that `--to` names, so that a command never changes a result or an input."""

import glob
import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from hmrec.artifacts.layout import HTML_REPORT, is_result_directory, is_result_entry
from hmrec.data import schema
from hmrec.data.shop_config import read_config
from hmrec.errors import UserError
from hmrec.io.table_files import TABLE_SUFFIXES, find_table, find_table_paths, list_table_files
from hmrec.io.table_spec import CONFIG_FILE_NAME


def validate_target(
    file: Path, is_replaceable: Callable[[Path], bool], source_directories: Sequence[Path] = ()
) -> None:
    """Raise a UserError unless `file` is outside every result's files and input's tables, and is new or replaceable.

    `is_replaceable` recognises the command's earlier output. `source_directories` are the input and the result that the
    command reads: their tables are protected wherever they are stored, and no other result's report.html is writable.
    """
    if not file.parent.is_dir():
        raise UserError(f"Cannot write {file}: the directory {file.parent} does not exist.")
    aliases = _get_aliases(file)
    sources = {directory.resolve() for directory in source_directories}
    for directory, name in sorted({(path.parent, path.name) for alias in aliases for path in (alias, *alias.parents)}):
        is_source_report = name == HTML_REPORT and (not sources or directory.resolve() in sources)
        if is_result_entry(name) and not is_source_report and is_result_directory(directory):
            raise UserError(f"Cannot write {file}: {name} belongs to the result {directory}. Choose another --to.")
    for directory in sorted(sources.union(*(alias.parents for alias in aliases))):
        for table in _iter_table_paths(directory, aliases):
            if _is_in_table(aliases, table):
                raise UserError(f"Cannot write {file}: {table} is a table of an input. Choose another --to.")
    if file.exists() and (not file.is_file() or (file.stat().st_size and not is_replaceable(file))):
        raise UserError(
            f"Cannot overwrite {file}: it is not an output of this command. Choose another --to, or remove it."
        )


def _get_aliases(path: Path) -> set[Path]:
    """Return the absolute `path` as written, with its directory's symlinks resolved, and with all resolved."""
    return {Path(os.path.normpath(path.absolute())), path.parent.resolve() / path.name, Path(os.path.realpath(path))}


def _iter_table_paths(directory: Path, new_paths: set[Path]) -> Iterator[Path]:
    """Yield each path from which the input `directory` would read a table, or none if it is not an input.

    That includes those of `new_paths` that a glob in its shop.toml would match.
    """
    if not (directory / CONFIG_FILE_NAME).is_file() and not find_table(directory, schema.TRANSACTIONS):
        return
    try:
        specs = read_config(directory).tables
    except UserError:  # an invalid shop.toml of another input must not stop this command
        specs = schema.TABLES
    for spec in specs:
        names = spec.files or [spec.stem + suffix for suffix in TABLE_SUFFIXES]
        yield from (directory / name for name in names)
        yield from find_table_paths(directory, spec)
        patterns = [str(Path(glob.escape(str(directory))) / name) for name in spec.files]
        yield from (path for path in new_paths if any(map(path.match, patterns)))


def _is_in_table(aliases: set[Path], table: Path) -> bool:
    """Return whether the file with these `aliases` is `table`, one of its Parquet parts, or would become a part."""
    table_aliases = _get_aliases(table)
    is_part = any(alias.suffix == ".parquet" and table_aliases.intersection(alias.parents) for alias in aliases)
    return is_part or bool(aliases & table_aliases.union(*map(_get_aliases, list_table_files(table))))
