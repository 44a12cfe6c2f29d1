"""Parsing and validation of shop.toml, which names the input's files and columns."""

import tomllib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from hmrec.data import schema
from hmrec.errors import UserError, create_unknown_name_error
from hmrec.io.header import format_config_hint, normalize_column_name, validate_has_header
from hmrec.io.table_files import (
    NEGATION_PREFIX,
    TABLE_SUFFIXES,
    expand_pattern,
    find_table,
    find_table_paths,
    list_table_files,
    read_header,
)
from hmrec.io.table_spec import CONFIG_FILE_NAME, TableSpec

IGNORE_CUSTOMERS_KEY = "ignore_customers"
# Section -> its keys other than `file` and those that name a column.
_OTHER_KEYS = {
    "transactions": (IGNORE_CUSTOMERS_KEY, "purchase", "exclude"),
    "articles": ("attributes", "multi_valued"),
    "customers": ("attributes",),
}
SUPPORTED_SUFFIXES = (".csv", ".tsv", ".txt", ".parquet", ".gz", ".zip")
_UNSUPPORTED_SUFFIXES = (
    *(".xlsx", ".xls", ".ods"),
    *(".json", ".jsonl", ".ndjson", ".xml"),
    *(".feather", ".arrow", ".pkl", ".bz2", ".xz"),
)
_FORMAT_ADVICE = "Save it as CSV or Parquet"
# Limits on the length of an error message.
_MAX_LISTED_FILES = 30
_MAX_HEADER_LENGTH = 2000


@dataclass(frozen=True)
class ShopConfig:
    """The input directory, and the specifications of its tables with shop.toml applied."""

    directory: Path
    text: str  # the content of shop.toml; empty if there is none
    transactions: TableSpec
    articles: TableSpec
    customers: TableSpec
    ignore_customers: tuple[str, ...]  # the ids of customers whose transactions are dropped
    purchase_values: tuple[str, ...]  # the values of the event column that mark a purchase
    excluded_values: Mapping[str, tuple[str, ...]]  # column name -> the values whose rows are dropped
    keep_events: bool = True  # False reads the input as version 0.3 did, which dropped returns

    @property
    def tables(self) -> tuple[TableSpec, ...]:
        """The specifications of all four tables."""
        return self.transactions, self.articles, self.customers, schema.SAMPLE_SUBMISSION

    def find_path(self, spec: TableSpec) -> Path | None:
        """Return the first of `find_paths`, or None if the table is absent and optional."""
        return next(iter(self.find_paths(spec)), None)

    def find_paths(self, spec: TableSpec) -> list[Path]:
        """Return the files of the table `spec`; none if it is absent and optional.

        Raises a UserError for an unsupported format, and for a missing table that is required: the transactions, or a
        table that shop.toml configures.
        """
        for pattern in spec.files:
            if not pattern.startswith(NEGATION_PREFIX) and not expand_pattern(self.directory, pattern):
                raise self._create_missing_table_error(spec, pattern)
        paths = find_table_paths(self.directory, spec)
        is_configured = spec.files or spec.source_columns or spec.attributes or spec.separators
        if not paths and (spec is self.transactions or is_configured):
            raise self._create_missing_table_error(spec, ", ".join(spec.files) or spec.stem + TABLE_SUFFIXES[0])
        for path in paths:
            if path.suffix.lower() in _UNSUPPORTED_SUFFIXES:
                raise UserError(f"{path} has the unsupported format {path.suffix}. {_FORMAT_ADVICE}.")
        return paths

    def list_used_paths(self) -> list[Path]:
        """Return the files of all tables that exist."""
        return [path for spec in self.tables for path in find_table_paths(self.directory, spec)]

    def describe_unread_files(self) -> list[str]:
        """Return a message for each unread file whose name has the stem of a missing table, such as articles.xlsx."""
        missing_stems = [spec.stem for spec in self.tables if not find_table(self.directory, spec)]
        configured_paths = self.list_used_paths()
        messages = []
        for path in self._list_files():
            stem = path.name.lower().partition(".")[0]
            if stem in missing_stems and path not in configured_paths:
                expected_names = f"{stem}{TABLE_SUFFIXES[0]} or {stem}{TABLE_SUFFIXES[1]}"
                messages.append(f"{path} is not read. {_FORMAT_ADVICE}, named {expected_names}.")
        return messages

    def _list_files(self) -> list[Path]:
        """Return the input's files and Parquet directories, except hidden ones."""
        paths = self.directory.glob("[!.]*")
        return sorted(path for path in paths if path.is_file() or path.suffix == ".parquet")

    def _create_missing_table_error(self, spec: TableSpec, missing_name: str) -> UserError:
        """Return an error that lists the input's files, and suggests a shop.toml for the largest unused table."""
        message = f"{self.directory} has no {missing_name}."
        paths = [path for path in self._list_files() if path.name not in (CONFIG_FILE_NAME, "README.md")]
        if paths:
            message += f" Found: {', '.join(path.name for path in paths[:_MAX_LISTED_FILES])}."
        for path in paths[:_MAX_LISTED_FILES]:
            if path.suffix in _UNSUPPORTED_SUFFIXES:
                message += f" {path.name} is not read. {_FORMAT_ADVICE}."
        used_paths = self.list_used_paths()
        unused_paths = [
            path
            for path in paths
            if path.suffix.lower() in SUPPORTED_SUFFIXES and path not in used_paths and list_table_files(path)
        ]
        if unused_paths:
            largest_path = max(unused_paths, key=_count_table_bytes)
            header = read_header(largest_path, spec)
            if not spec.files:
                validate_has_header(header, spec, largest_path)
            message += f" {largest_path.name} has: {', '.join(header)[:_MAX_HEADER_LENGTH]}"
            message += format_config_hint(spec, header, [largest_path.name])
        elif spec == schema.TRANSACTIONS:
            message += (
                " Get the competition's tables with `make data` (or `hmrec download`), name another directory with"
                " INPUT= (or --input), or try `make demo`."
            )
        return UserError(message)


def parse_config_file(path: Path) -> tuple[str, dict[str, Any]]:
    """Return the text and the validated sections of the shop.toml at `path`. Both are empty if there is no file."""
    try:
        text = path.read_text(encoding="utf-8-sig") if path.is_file() else ""
        sections = tomllib.loads(text)
        for section_name, section in sections.items():
            _validate_section(section_name, section)
    except (tomllib.TOMLDecodeError, UnicodeDecodeError, UserError) as error:
        raise UserError(f"{path}: {error}") from error
    return text, sections


def read_config(input_directory: Path) -> ShopConfig:
    """Parse and validate the shop.toml in `input_directory`. Without that file, return the defaults."""
    text, sections = parse_config_file(input_directory / CONFIG_FILE_NAME)
    transactions = sections.get("transactions", {})
    return ShopConfig(
        directory=input_directory,
        text=text,
        transactions=_configure_table(schema.TRANSACTIONS, sections),
        articles=_configure_table(schema.ARTICLES, sections),
        customers=_configure_table(schema.CUSTOMERS, sections),
        ignore_customers=_convert_to_texts(transactions.get(IGNORE_CUSTOMERS_KEY, [])),
        purchase_values=_convert_to_texts(transactions.get("purchase", [])),
        excluded_values={name: _convert_to_texts(values) for name, values in transactions.get("exclude", {}).items()},
    )


def _count_table_bytes(path: Path) -> int:
    return sum(file.stat().st_size for file in list_table_files(path))


def _is_text(value: Any) -> bool:
    return isinstance(value, str) and bool(value.strip())


def _is_value_list(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(item, str | int) for item in value)


def _is_table(value: Any, is_valid_item: Callable[[Any], bool]) -> bool:
    return isinstance(value, dict) and all(map(is_valid_item, value.values()))


def _validate_value(section_name: str, key: str, value: Any) -> None:
    """Raise a UserError unless `value` has the type that `key` requires."""
    match key:
        case "file":
            is_valid = _is_text(value) or (isinstance(value, list) and bool(value) and all(map(_is_text, value)))
            expected = "a non-empty string in quotes, or a list of them"
        case "exclude":
            is_valid = _is_table(value, _is_value_list)
            expected = 'a list of values for each column, such as { status = ["canceled"] }'
        case "multi_valued":
            is_valid = _is_table(value, lambda separator: isinstance(separator, str) and bool(separator))
            expected = 'a separator for each column, such as { Tags = "," }'
        case _ if key in _OTHER_KEYS[section_name]:
            is_valid = _is_value_list(value)
            expected = 'a list, such as ["a", "b"]'
        case _:
            is_valid = _is_text(value)
            expected = "a non-empty string in quotes"
    if not is_valid:
        raise UserError(f"{key} in [{section_name}] must be {expected}, not {value!r:.80}.")


def _validate_section(section_name: str, section: Any) -> None:
    """Raise a UserError if `section_name`, or a key or value of the parsed `section`, is invalid."""
    if not isinstance(section, dict):
        raise UserError(f"The key {section_name} must be inside a section, such as [transactions].")
    if section_name not in schema.CONFIG_COLUMNS:
        raise create_unknown_name_error("section", section_name, schema.CONFIG_COLUMNS)
    column_keys = schema.CONFIG_COLUMNS[section_name]
    valid_keys = ["file", *column_keys, *_OTHER_KEYS[section_name]]
    for key, value in section.items():
        if key not in valid_keys:
            raise create_unknown_name_error(f"[{section_name}] key", key, valid_keys)
        _validate_value(section_name, key, value)
    if section_name == "transactions":
        column_names = [section[key] for key in column_keys if key in section]
        for name in column_names:
            if column_names.count(name) > 1:
                raise UserError(f"Two keys in [{section_name}] name the same column '{name}'; expected distinct ones.")
        if "purchase" in section and "event" not in section:
            raise UserError(f"[{section_name}] has purchase but no event; expected the column that holds its values.")


def _convert_to_texts(values: list[str | int]) -> tuple[str, ...]:
    return tuple(str(value).strip() for value in values)


def _configure_table(spec: TableSpec, sections: dict[str, Any]) -> TableSpec:
    """Return `spec` with the file names, column names and attributes from its section of the parsed shop.toml."""
    section = sections.get(spec.section, {})
    source_columns = {
        column: section[key]
        for key, columns in schema.CONFIG_COLUMNS[spec.section].items()
        if key in section
        for column in columns
    }
    files = section.get("file", ())
    return replace(
        spec,
        files=(files,) if isinstance(files, str) else tuple(files),
        source_columns=source_columns,
        attributes=(*map(str, section.get("attributes", ())), *section.get("exclude", ())),
        separators={normalize_column_name(name): text for name, text in section.get("multi_valued", {}).items()},
    )
