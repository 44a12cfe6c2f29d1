"""Rejects an input in which a file that shop.toml does not name continues one that it does."""

import filecmp
import re
from pathlib import Path

from hmrec.data.shop_config import SUPPORTED_SUFFIXES, ShopConfig
from hmrec.errors import UserError
from hmrec.io.header import find_columns, format_toml_value, normalize_column_name
from hmrec.io.table_files import NEGATION_PREFIX, find_negated_paths, list_table_files, read_header
from hmrec.io.table_spec import CONFIG_FILE_NAME, TableSpec

_MIN_SHARED_COLUMN_RATIO = 0.8  # of the columns of both files, since a later export may have gained a column
_MAX_DISPLAYED_FILES = 10


def validate_no_unread_files(config: ShopConfig) -> None:
    """Raise a UserError if an unread file has the header of a file beside it that `config` names."""
    used_paths = set(config.list_used_paths())
    for spec in config.tables:
        if not spec.files:
            continue
        paths = config.find_paths(spec)
        known_paths = used_paths | find_negated_paths(config.directory, spec)
        unread_paths = [
            sibling
            for directory, path in {path.parent: path for path in paths}.items()
            for sibling in sorted(directory.glob("[!.]*"))
            if sibling not in known_paths
            and sibling.suffix.lower() in SUPPORTED_SUFFIXES
            and list_table_files(sibling)
            # A stock list or a segment has the header of the articles or customers, but an unrelated name.
            and (spec is config.transactions or _strip_numbers(sibling) == _strip_numbers(path))
            and _has_same_header(sibling, path, spec)
            and not any(_is_copy(sibling, used_path) for used_path in paths)
        ]
        if unread_paths:
            raise _create_error(config, spec, paths[0], unread_paths)


def _strip_numbers(path: Path) -> str:
    return re.sub(r"[\W\d_]+", "", path.name.partition(".")[0])


def _has_same_header(path: Path, used_path: Path, spec: TableSpec) -> bool:
    try:
        header = read_header(path, spec)
    except UserError:  # not a readable table
        return False
    names, used_names = (set(map(normalize_column_name, names)) for names in (header, read_header(used_path, spec)))
    has_required_columns = find_columns(header, spec).keys() >= set(spec.required)
    return has_required_columns and len(names & used_names) >= _MIN_SHARED_COLUMN_RATIO * len(names | used_names)


def _is_copy(path: Path, used_path: Path) -> bool:
    """Return whether `path` is `used_path` in another format, as orders.csv.zip is for orders.csv, or has its bytes."""
    suffix_pattern = f"({'|'.join(map(re.escape, SUPPORTED_SUFFIXES))})+$"
    stems = {re.sub(suffix_pattern, "", file.name) for file in (path, used_path)}
    return len(stems) == 1 or filecmp.cmp(path, used_path, shallow=False)


def _create_error(config: ShopConfig, spec: TableSpec, used_path: Path, unread_paths: list[Path]) -> UserError:
    names = [str(path.relative_to(config.directory, walk_up=True)) for path in unread_paths]
    negated_names = [NEGATION_PREFIX + name for name in names]
    return UserError(
        f"{used_path} is read, but not {', '.join(names[:_MAX_DISPLAYED_FILES])}, with the same header. "
        f"To read only the former, set `file = {format_toml_value([*spec.files, *negated_names])}`. "
        f"To read all, put a glob or this line under [{spec.section}] in {CONFIG_FILE_NAME}:\n\n"
        f"file = {format_toml_value([*spec.files, *names])}"
    )
