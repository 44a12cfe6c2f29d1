"""The specification of a table for the readers, and the limits on its rows and date range."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from hmrec.errors import UserError

# Alternative column names that every table accepts, by canonical name.
COLUMN_ALIASES = {"t_dat": "date", "customer_id": "customer", "article_id": "article", "quantity": "qty"}
CONFIG_FILE_NAME = "shop.toml"
MAX_ROWS = 300_000_000
MAX_DAYS = 10_000  # between the first and the last date


@dataclass(frozen=True)
class TableSpec:
    """The file name and the columns of a table. Columns have their canonical names, which are H&M's.

    Attributes:
        stem: The default file name, without a suffix.
        required: The columns that the table must have.
        optional: The columns to read if the table has them.
        nullable_columns: The `required` columns that may contain blanks.
        keep_extra_columns: Whether to read all other columns too.
        section: The table's section in shop.toml, or an empty string if it has none.
        config_keys: The columns that each key of `section` configures.
        inspected_pattern: If set, the unused columns that are categorical or whose name matches it are read too.
        files: From shop.toml, the file names or globs that override `stem`. A leading "!" excludes its matches.
        source_columns: From shop.toml, the name in the file's header for each canonical name.
        attributes: From shop.toml, additional columns to read, by their names in the file's header.
        separators: From shop.toml, the separator of each multi-valued column, by its normalized name.
    """

    stem: str
    required: tuple[str, ...]
    optional: tuple[str, ...] = ()
    nullable_columns: tuple[str, ...] = ()
    keep_extra_columns: bool = False
    section: str = ""
    config_keys: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    inspected_pattern: str = ""
    files: tuple[str, ...] = ()
    source_columns: Mapping[str, str] = field(default_factory=dict)
    attributes: tuple[str, ...] = ()
    separators: Mapping[str, str] = field(default_factory=dict)


def validate_row_count(path: Path, row_count: int) -> None:
    """Raise a UserError if the `row_count` of the table at `path` exceeds MAX_ROWS."""
    if row_count > MAX_ROWS:
        raise UserError(f"{path} has more than {MAX_ROWS:,} rows, which is the limit.")
