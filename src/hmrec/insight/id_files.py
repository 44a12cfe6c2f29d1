"""Reads the ids that `--only`, `--customers` and `--exclude` name, from files or from Python values."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from hmrec.arrays import Array
from hmrec.data.dataset import Dataset
from hmrec.data.entities import Entities
from hmrec.data.id_escaping import unescape_formulas
from hmrec.data.id_matching import get_id_column
from hmrec.data.schema import CUSTOMER
from hmrec.data.shop_config import ShopConfig
from hmrec.errors import UserError
from hmrec.io.frame_conversion import convert_frame, is_frame
from hmrec.io.header import find_columns, select_columns
from hmrec.io.table_files import list_table_files, read_header, read_table
from hmrec.io.table_spec import TableSpec
from hmrec.runtime.progress import logger

Customers = Any  # the path of a file, a frame with the customers' id column, or the ids

_CUSTOMERS_SPEC = TableSpec("customers", (CUSTOMER,), nullable_columns=(CUSTOMER,))


def validate_file(path: Path) -> None:
    """Raise a UserError unless `path` is a file or a directory of Parquet files."""
    if not list_table_files(path):
        raise UserError(f"There is no file {path}.")


def list_name_variants(spec: TableSpec, config: ShopConfig) -> list[TableSpec]:
    """Return `spec`, and then its copies whose id columns have the names that `config` gives them."""
    entity_names = {**config.articles.source_columns, **config.customers.source_columns}
    name_maps: tuple[Mapping[str, str], ...] = ({}, entity_names, config.transactions.source_columns)
    return [
        replace(spec, source_columns={key: names[key] for key in spec.required if key in names}) for names in name_maps
    ]


def find_file_spec(path: Path, spec: TableSpec, config: ShopConfig) -> TableSpec | None:
    """Return the first of `list_name_variants` whose required columns the table `path` has, if any."""
    validate_file(path)
    variants = list_name_variants(spec, config)
    return next((variant for variant in variants if _has_columns(read_header(path, variant), variant)), None)


def select_frame_ids(frame: Any, spec: TableSpec, config: ShopConfig, description: str) -> pl.DataFrame:
    """Return the required columns of `spec` from the user's `frame`, as text. Errors start with `description`."""
    frame = convert_frame(frame, description)
    spec = next((variant for variant in list_name_variants(spec, config) if _has_columns(frame.columns, variant)), spec)
    indices = select_columns(frame.columns, spec, Path(description))
    return pl.DataFrame({name: format_ids(frame.to_series(indices[name])) for name in spec.required})


def read_id_lines(path: Path, column_name: str) -> pl.Series:
    """Return the ids in the file `path`, which has one on each line. An error suggests the header `column_name`."""
    lines = path.read_text(encoding="utf-8-sig", errors="replace").splitlines()
    ids = pl.Series(lines, dtype=pl.String).str.strip_chars(' \t",;').str.strip_chars()
    if ids.str.contains(r"[,;\t|\x00]").any():
        raise UserError(f"{path} must have one id per line, or a column {column_name}.")
    return ids.filter(ids != "")


def format_ids(ids: Iterable[Any]) -> pl.Series:
    """Return the user's `ids`, which may be numbers, as text."""
    if isinstance(ids, pl.Series) and not ids.dtype.is_nested():
        return ids.cast(pl.String).str.strip_chars()
    return pl.Series([str(entity_id).strip() for entity_id in ids], dtype=pl.String)


def match_ids(ids: pl.Series, entities: Entities, entity_type: str, source_name: str) -> Array:
    """Return the index in `entities` of each of `ids`, or -1, and log the number that the input lacks.

    Raises a UserError that names `source_name` and `entity_type`, such as "article", if it lacks all of them.
    """
    indices = entities.id_map.get_indices(unescape_formulas(ids, entities.id_map.ids))
    # A later input lacks some ids of the saved run.
    indices[~np.isin(indices, entities.sorted_indices, kind="table")] = -1
    unknown_ids = ids.filter(indices < 0).drop_nulls()
    if not (indices >= 0).any():
        example = f"; its first id is '{unknown_ids[0]}'" if len(unknown_ids) else ""
        raise UserError(f"{source_name} lists no {entity_type} of the input{example}.")
    if len(unknown_ids):
        logger.info(
            f"{source_name}: {len(unknown_ids):,} of {ids.count():,} {entity_type} ids are not in the input, "
            f"such as '{unknown_ids[0]}'."
        )
    return indices


def select_customers(customers: Customers | None, dataset: Dataset) -> Array:
    """Return the distinct indices in `dataset` of `customers`, in their order.

    None selects all: those of the sample submission, and then the others.
    """
    if customers is None:
        other_customers = np.setdiff1d(dataset.customers.sorted_indices, dataset.submission_customers)
        return np.append(dataset.submission_customers, other_customers)
    source_name = "`customers`"
    if isinstance(customers, str | Path):
        source_name = str(customers)
        ids = _read_customer_ids(Path(customers), dataset.config)
    elif is_frame(customers):
        ids = select_frame_ids(customers, _CUSTOMERS_SPEC, dataset.config, source_name)[CUSTOMER]
    elif isinstance(customers, Iterable):
        ids = format_ids(customers)
    else:
        raise UserError(f"{source_name} must be a list of ids, a frame or a path, not {customers!r:.80}.")
    indices = match_ids(ids.unique(maintain_order=True), dataset.customers, "customer", source_name)
    return pl.Series(indices[indices >= 0]).unique(maintain_order=True).to_numpy(writable=True)


def _read_customer_ids(path: Path, config: ShopConfig) -> pl.Series:
    if spec := find_file_spec(path, _CUSTOMERS_SPEC, config):
        return get_id_column(read_table(path, spec), CUSTOMER).decode()
    return read_id_lines(path, config.customers.source_columns.get(CUSTOMER, CUSTOMER))


def _has_columns(header: list[str], spec: TableSpec) -> bool:
    return find_columns(header, spec).keys() >= set(spec.required)
