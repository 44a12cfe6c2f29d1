"""Reads `--exclude`: pairs of a customer and an article, such as any earlier file of `predict`."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from scipy import sparse

from hmrec.arrays import Array
from hmrec.artifacts.prediction_files import has_list_column
from hmrec.candidates.retrieval import ExcludedPairs
from hmrec.data.dataset import Dataset
from hmrec.data.id_escaping import split_id_lists
from hmrec.data.id_matching import get_id_column
from hmrec.data.schema import ARTICLE, CUSTOMER, PREDICTION
from hmrec.errors import UserError
from hmrec.ingest.submission_file import PREDICTIONS_SPEC, read_predictions
from hmrec.insight.id_files import find_file_spec, format_ids, match_ids, select_frame_ids
from hmrec.io.dictionary_encoding import encode_columns
from hmrec.io.frame_conversion import is_frame
from hmrec.io.raw_table import Column
from hmrec.io.table_files import list_table_files, read_table
from hmrec.io.table_spec import TableSpec

Exclusions = Any  # a path, a frame with both id columns, or an iterable of those or of (customer id, article id) pairs

_PAIRS_SPEC = TableSpec("pairs", (CUSTOMER, ARTICLE))
_PARAMETER_NAME = "`exclude`"


def list_exclusion_sources(exclusions: Exclusions | None) -> list[Any]:
    """Return `exclusions` as a list of paths and frames."""
    if exclusions is None:
        return []
    is_single = isinstance(exclusions, str) or is_frame(exclusions) or not isinstance(exclusions, Iterable)
    sources: list[Any] = []
    pairs = []
    for item in [exclusions] if is_single else exclusions:
        if isinstance(item, str | Path):
            sources.append(Path(item))
        elif is_frame(item):
            sources.append(item)
        elif isinstance(item, tuple | list | np.ndarray) and len(item) == len(_PAIRS_SPEC.required):
            pairs.append(item)
        else:
            raise UserError(
                f"{_PARAMETER_NAME} has {item!r:.80}; expected a path, a frame or a (customer id, article id) pair."
            )
    if pairs:
        sources.append(pl.DataFrame(list(map(format_ids, zip(*pairs, strict=True))), list(_PAIRS_SPEC.required)))
    return sources


def read_excluded_pairs(sources: Iterable[Any], dataset: Dataset) -> ExcludedPairs:
    """Return the pairs in `sources`, which are paths and frames, that have ids of `dataset`. A source may be empty."""
    shape = dataset.anonymous_customer_index + 1, len(dataset.article_ids)
    matrix = sparse.csr_array(shape, dtype=bool)
    for source in sources:
        customers, articles = _read_indices(source, dataset)
        is_known = (customers >= 0) & (articles >= 0)
        matrix += sparse.csr_array((is_known[is_known], (customers[is_known], articles[is_known])), shape)
    return ExcludedPairs(matrix)


def _read_indices(source: Any, dataset: Dataset) -> tuple[Array, Array]:
    """Return the customer and the article index of each pair in `source`, with -1 for an unknown id."""
    if isinstance(source, Path):
        source_name, columns = str(source), _read_pair_file(source, dataset)
    else:
        pairs = select_frame_ids(source, _PAIRS_SPEC, dataset.config, _PARAMETER_NAME)
        source_name, columns = _PARAMETER_NAME, _encode_pairs(pairs.lazy())
    customers, articles = columns[CUSTOMER], columns[ARTICLE]
    if not len(customers.codes):
        return np.empty(0, dtype=np.int32), np.empty(0, dtype=np.int32)
    return (
        match_ids(customers.texts, dataset.customers, "customer", source_name)[customers.codes],
        match_ids(articles.texts, dataset.articles, "article", source_name)[articles.codes],
    )


def _read_pair_file(path: Path, dataset: Dataset) -> dict[str, Column]:
    """Return the id columns of the table `path`, which has a row for each pair or a list for each customer."""
    spec = find_file_spec(path, _PAIRS_SPEC, dataset.config)
    if spec and has_list_column(path):
        lists = pl.scan_parquet(list_table_files(path), glob=False).select(CUSTOMER, ARTICLE)
    elif not spec and find_file_spec(path, PREDICTIONS_SPEC, dataset.config):
        lists = read_predictions(path).lazy().select(CUSTOMER, split_id_lists(pl.col(PREDICTION)).alias(ARTICLE))
    else:
        table = read_table(path, spec or _PAIRS_SPEC)  # without `spec`, this reports the missing column
        return {name: get_id_column(table, name) for name in _PAIRS_SPEC.required}
    return _encode_pairs(lists.explode(ARTICLE).cast(pl.String))


def _encode_pairs(pairs: pl.LazyFrame) -> dict[str, Column]:
    return encode_columns(pairs.drop_nulls(), {name: name for name in _PAIRS_SPEC.required})
