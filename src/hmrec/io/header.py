"""Matches the columns of a `TableSpec` to a file's header, and suggests shop.toml entries for missing columns."""

import json
import re
from collections.abc import Sequence
from pathlib import Path

from hmrec.errors import UserError
from hmrec.io.table_spec import COLUMN_ALIASES, CONFIG_FILE_NAME, TableSpec

# Patterns of the column names that exports use for each shop.toml key, most likely first. Only the hint uses them.
_NAME_PATTERNS = {
    "date": ("date", "created|time|day"),
    "customer": ("(customer|user|client|member|buyer).*(id|no|key)$", "e-?mail$", "customer|user|client|buyer", "^id$"),
    "article": ("sku|stock_?code", "(article|item|product|variant).*(id|no|code)$", "article|item|product", "^id$"),
    "price": (r"^(?!.*(name|type|list|tier|level|point|rule|_id$)).*price", "(gross|net)_sales"),
    "quantity": ("quantity|qty", "^units"),
}
_MAX_DISPLAYED_HEADER_CHARACTERS = 2000
# A number, a date or an e-mail address: a value, and no column name.
_VALUE_PATTERN = r"[-+$]?\d+([.,]\d+)?|\d{1,4}([-/.]\d{1,4}){2}([T ].*)?|\S+@\S+\.\w+"
_MIN_VALUE_RATIO = 0.25  # of the fields of a row that is not a header


def normalize_column_name(column: str) -> str:
    """Return the name `column` in lower case, without surrounding quotes, and with underscores between its words."""
    return "_".join(column.strip().strip('"').lower().split())


def find_columns(header: list[str], spec: TableSpec) -> dict[str, list[int]]:
    """Return the indices in `header` of each column of `spec` that it has, ignoring case and spacing.

    A column has several indices if its name is duplicated.
    """
    header_names = [normalize_column_name(name) for name in header]
    configured_names = {normalize_column_name(name) for name in spec.source_columns.values()}
    column_indices = {}
    for column in (*spec.required, *spec.optional, *spec.source_columns):
        if column in spec.source_columns:
            accepted_names = [normalize_column_name(spec.source_columns[column])]
        else:
            default_names = (column.lower(), COLUMN_ALIASES.get(column))
            accepted_names = [name for name in default_names if name and name not in configured_names]
        if matched_name := next((name for name in accepted_names if name in header_names), None):
            column_indices[column] = [index for index, name in enumerate(header_names) if name == matched_name]
    return column_indices


def select_columns(header: list[str], spec: TableSpec, path: Path) -> dict[str, int]:
    """Return the index in `header` of each column to read, by name.

    A column of `spec` has its name in `spec`, and an attribute has its normalized header name. With
    `spec.keep_extra_columns`, every column is also included under its normalized header name.

    Raises a UserError that names `path` if a required or configured column is missing, or a column is duplicated.
    """
    column_indices = find_columns(header, spec)
    _validate_columns(header, spec, column_indices, path)
    spec_columns = {
        column: indices[0]
        for column, indices in column_indices.items()
        if spec.keep_extra_columns or column in spec.required + spec.optional
    }
    attribute_names = set(map(normalize_column_name, spec.attributes))
    extra_columns = {
        name: index
        for index, name in enumerate(map(normalize_column_name, header))
        if name and (spec.keep_extra_columns or name in attribute_names)
    }
    return extra_columns | spec_columns


def _validate_columns(header: list[str], spec: TableSpec, column_indices: dict[str, list[int]], path: Path) -> None:
    header_names = set(map(normalize_column_name, header))
    missing_names = [
        spec.source_columns.get(column, column)
        for column in (*spec.required, *spec.source_columns)
        if column not in column_indices
    ]
    missing_names += [
        name for name in (*spec.attributes, *spec.separators) if normalize_column_name(name) not in header_names
    ]
    if missing_names:
        problem = f"{path} lacks the column {' and '.join(dict.fromkeys(missing_names))}."
        if not any(header) or not "".join(header).replace("\t", "").isprintable():
            raise UserError(f"{problem} Expected a UTF-8 CSV file with a header.")
        validate_has_header(header, spec, path)
        actual_names = ", ".join(header)[:_MAX_DISPLAYED_HEADER_CHARACTERS]
        raise UserError(f"{problem} Found: {actual_names}{format_config_hint(spec, header, spec.files)}")
    for indices in column_indices.values():
        if len(indices) > 1:
            raise UserError(f"{path} has the column {header[indices[0]]} twice. Remove or rename the duplicate.")


def validate_has_header(header: list[str], spec: TableSpec, path: Path) -> None:
    """Raise a UserError if `header`, the best candidate in the file `path`, is a row of values and no header."""
    value_count = sum(bool(re.fullmatch(_VALUE_PATTERN, field.strip())) for field in header)
    if value_count and value_count >= _MIN_VALUE_RATIO * len(header) and not find_columns(header, spec):
        expected_names = ", ".join(spec.source_columns.get(column, column) for column in spec.required)
        raise UserError(
            f"{path}: the header is missing. The file starts with values, such as "
            f"{', '.join(header)[:_MAX_DISPLAYED_HEADER_CHARACTERS]}; expected column names. Add a first line that "
            f"names all {len(header)} columns, including {expected_names}."
        )


def format_toml_value(value: str | Sequence[str]) -> str:
    """Return the string or list of strings `value` as TOML."""
    return json.dumps(value, ensure_ascii=False)


def format_config_hint(spec: TableSpec, header: list[str], file_names: Sequence[str]) -> str:
    """Return the end of an error message that suggests a shop.toml section for the table `spec`.

    The section names `file_names`, unless that is empty, and a guess from `header` for each unmatched column. The
    result is empty if shop.toml has no section for `spec`.
    """
    if not spec.section:
        return ""
    column_indices = find_columns(header, spec)
    entries = {"file": file_names[0] if len(file_names) == 1 else file_names} if file_names else {}
    for key, (column, *_) in spec.config_keys.items():
        name = header[column_indices[column][0]] if column in column_indices else _guess_column_name(key, header)
        if name or column in spec.required or column in spec.source_columns:
            entries[key] = name.strip() or "COLUMN"
    section_body = "".join(f"\n{key} = {format_toml_value(value)}" for key, value in entries.items())
    return (
        f"\nSet the column names in {CONFIG_FILE_NAME} in the input directory. Check these guesses:"
        f"\n\n[{spec.section}]{section_body}"
    )


def _guess_column_name(config_key: str, header: list[str]) -> str:
    """Return the name in `header` that most likely corresponds to `config_key`, or an empty string."""
    for pattern in _NAME_PATTERNS.get(config_key, ()):
        for name in header:
            if re.search(pattern, normalize_column_name(name)):
                return name
    return ""
