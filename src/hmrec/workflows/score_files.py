"""Reads the files that `hmrec import` accepts as batches of scores, without losing precision."""

from collections.abc import Iterator
from pathlib import Path

import polars as pl

from hmrec.arrays import split_range
from hmrec.artifacts.prediction_files import SCORE, is_parquet
from hmrec.data.id_escaping import split_id_lists
from hmrec.data.id_matching import get_id_column
from hmrec.data.schema import ARTICLE, CUSTOMER, PREDICTION
from hmrec.errors import UserError
from hmrec.ingest.submission_file import PREDICTIONS_SPEC, read_predictions
from hmrec.io.header import find_columns, select_columns
from hmrec.io.raw_table import RawTable
from hmrec.io.table_files import list_table_files, read_header, read_table
from hmrec.io.table_spec import TableSpec
from hmrec.io.value_parsing import parse_numbers
from hmrec.pipeline.prediction import STORED_LIST_LENGTH
from hmrec.workflows.top_scores import compute_residual

RESIDUAL = "residual"  # the column with the rounding error of each float64 score
_SCORES_SPEC = TableSpec("scores", (CUSTOMER, ARTICLE, SCORE), nullable_columns=(SCORE,))
_BATCH_ROW_COUNT = 8_000_000
_RANK_STEP = 2.0**-12  # subtracted from a residual for each rank in a list; too small to reorder two integers


def iter_score_batches(path: Path) -> Iterator[pl.DataFrame]:
    """Yield the rows of `path` in batches with the columns customer id, article id, float64 score and residual.

    `path` is a submission file, a CSV or Parquet table of scores, or a directory of Parquet parts.
    """
    if not path.exists() or not list_table_files(path):
        raise UserError(f"There is no file {path}.")
    header = read_header(path, PREDICTIONS_SPEC)
    if PREDICTION in find_columns(header, PREDICTIONS_SPEC) and ARTICLE not in find_columns(header, _SCORES_SPEC):
        yield from _iter_submission_batches(path)
    elif path.is_dir() or is_parquet(path):
        yield from _iter_parquet_batches(path, header)
    else:
        yield from _iter_csv_batches(path)


def _iter_submission_batches(path: Path) -> Iterator[pl.DataFrame]:
    """Yield the lists of the submission file `path`, with each article's negated rank as its score."""
    for rows in read_predictions(path).iter_slices(_BATCH_ROW_COUNT // STORED_LIST_LENGTH):
        article_ids = split_id_lists(pl.col(PREDICTION)).list.unique(maintain_order=True)
        negated_ranks = pl.int_ranges(-1, -1 - article_ids.list.len().cast(pl.Int64), -1)
        recommendations = rows.select(CUSTOMER, article_ids.alias(ARTICLE), negated_ranks.alias(SCORE))
        yield _split_scores(recommendations.lazy().explode(ARTICLE, SCORE, empty_as_null=True)).collect()


def _iter_parquet_batches(path: Path, header: list[str]) -> Iterator[pl.DataFrame]:
    columns = {name: pl.col(header[index]) for name, index in select_columns(header, _SCORES_SPEC, path).items()}
    try:
        scan = pl.scan_parquet(list_table_files(path), glob=False).select(**columns)
        if isinstance(scan.collect_schema()[ARTICLE], pl.List):  # equal scores keep the list's order
            scan = scan.with_columns(rank=pl.int_ranges(pl.col(ARTICLE).list.len(), dtype=pl.Int32))
            scan = _split_scores(scan.explode(ARTICLE, SCORE, "rank"))
            scan = scan.with_columns((pl.col(RESIDUAL) - pl.col("rank") * _RANK_STEP).cast(pl.Float32))
        else:
            scan = _split_scores(scan)
        scan = scan.select(pl.col(CUSTOMER, ARTICLE).cast(pl.String), SCORE, RESIDUAL)
        yield from scan.collect_batches(chunk_size=_BATCH_ROW_COUNT)
    except pl.exceptions.PolarsError as error:
        raise UserError(f"{path} cannot be read as scores: {str(error).splitlines()[0]}") from error


def _iter_csv_batches(path: Path) -> Iterator[pl.DataFrame]:
    table = read_table(path, _SCORES_SPEC)
    id_columns = {name: get_id_column(table, name) for name in (CUSTOMER, ARTICLE)}
    distinct_scores = _parse_scores(table)
    for batch_slice in split_range(len(table), _BATCH_ROW_COUNT):
        ids = {name: column.texts.gather(column.codes[batch_slice]) for name, column in id_columns.items()}
        yield pl.DataFrame(ids).hstack(distinct_scores[table.columns[SCORE].codes[batch_slice]])


def _split_scores(rows: pl.LazyFrame) -> pl.LazyFrame:
    """Replace the score column, of any numeric type, with its float64 value and its residual."""
    residual = compute_residual(pl.col(SCORE), rows.collect_schema()[SCORE])
    return rows.with_columns(pl.col(SCORE).cast(pl.Float64), residual.alias(RESIDUAL))


def _parse_scores(table: RawTable) -> pl.DataFrame:
    """Return the float64 score and the residual of each distinct text in the score column."""
    column = table.columns[SCORE]
    texts = column.texts.alias(SCORE)
    if table.may_use_decimal_comma or texts.cast(pl.Float64, strict=False).null_count() > texts.null_count():
        # `parse_numbers` determines the notation, but rounds to float32. Use the exact variant that matches it.
        float32_scores = pl.lit(pl.Series(parse_numbers(table, column)))
        text = pl.col(SCORE)
        variants = [
            text.str.replace_all(rf"[^\deE+{separators}-]", "").str.replace(",", ".") for separators in (".,", ".", ",")
        ]
        matching_variants = [
            pl.when(variant.cast(pl.Float64, strict=False).cast(pl.Float32) == float32_scores).then(variant)
            for variant in variants
        ]
        texts = texts.to_frame().select(pl.coalesce(*matching_variants, float32_scores.cast(pl.String))).to_series()
    return _split_scores(texts.to_frame().lazy()).collect()
