"""`hmrec blend`: combines finished runs by reciprocal rank fusion."""

import re
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from scipy import sparse

from hmrec.arrays import split_range
from hmrec.artifacts.blend_members import has_final_models
from hmrec.artifacts.layout import METRICS, read_report
from hmrec.artifacts.manifest import translate_parquet_errors, verify_files
from hmrec.artifacts.prediction_files import build_list_frame
from hmrec.cache.keys import compute_digest
from hmrec.data.dataset import Dataset
from hmrec.data.id_matching import find_indices
from hmrec.data.schema import ARTICLE, CUSTOMER, K
from hmrec.errors import UserError
from hmrec.evaluation.metrics import build_last_period_ground_truth
from hmrec.insight.rank_fusion import build_reciprocal_rank_matrix, fuse_ranks
from hmrec.pipeline.prediction import SHARD_SIZE, STORED_LIST_LENGTH
from hmrec.runtime.progress import logger
from hmrec.workflows.external_results import publish_lists

_WEIGHT_FACTORS = (1, 0.7, 1.4, 0.4, 2.5, 0.1)
_ROUND_COUNT = 2
_WEIGHT_DECIMALS = 6
_SHARED_SETTINGS = ("horizon", "sample")


def blend_runs(
    run_directories: Sequence[Path],
    weights: Sequence[float] | None,
    dataset: Dataset,
    output_directory: Path,
    name: str,
) -> dict[str, Any]:
    """Publish the fusion of `run_directories` in `output_directory`, and return its metrics.

    Args:
        weights: One weight for each run, or None to fit them to the MAP@12 of the validation period.
        dataset: The input of every run.
        name: The result's name after "blend_". If empty, the runs' numbers are used.
    """
    if weights and (len(weights) != len(run_directories) or not all(0 < weight < np.inf for weight in weights)):
        raise UserError(
            f"--weight has the values {list(weights)}; "
            f"expected {len(run_directories)} finite values above 0, one for each run."
        )
    default_name = "_".join(run_directory.name.partition("_")[0] for run_directory in run_directories)
    result_directory = output_directory / f"blend_{name or default_name}"
    if not re.fullmatch(r"[\w.-]*", name) or result_directory.resolve() in map(Path.resolve, run_directories):
        raise UserError(
            f"Invalid blend name '{name}'; expected only letters, digits, _, . and -, "
            "and a result directory other than those of the blended runs."
        )
    reports = _read_compatible_reports(run_directories, dataset)
    has_submission = all("submission" in report for report in reports)
    for run_directory in run_directories:
        verify_files(run_directory, "validation.parquet")
        if has_submission:
            verify_files(run_directory, "submission.parquet")
    shared_settings = {key: reports[0]["settings"][key] for key in _SHARED_SETTINGS}
    tuned_on_validation = not weights or any(report.get("flattered") for report in reports)
    weights = list(weights or _fit_weights(run_directories, dataset, shared_settings["horizon"]))
    run_names = [run_directory.name for run_directory in run_directories]
    metadata = {
        "settings": shared_settings | {"runs": run_names, "weights": weights},
        "identity": compute_digest((blend_runs, [report["identity"] for report in reports], weights)),
        "flattered": tuned_on_validation,
    }

    def iter_fused_shards(split: str) -> Iterator[pl.DataFrame]:
        for customer_ids, reciprocal_ranks in _iter_reciprocal_ranks(run_directories, split, dataset):
            articles, top_scores = fuse_ranks(reciprocal_ranks, weights, STORED_LIST_LENGTH)
            yield build_list_frame(customer_ids, dataset.article_ids, articles, top_scores)

    if not has_submission:
        logger.info("Not every run has a submission, so the blend has none.")
    submission = iter_fused_shards("submission") if has_submission else None
    members = run_directories if all(map(has_final_models, run_directories)) else ()
    return publish_lists(
        result_directory, metadata, iter_fused_shards("validation"), submission, dataset, members=members
    )


def _fit_weights(run_directories: Sequence[Path], dataset: Dataset, horizon: int) -> list[float]:
    """Maximise the validation MAP@12 by coordinate ascent over `_WEIGHT_FACTORS`. The returned weights sum to 1."""
    id_shards, matrix_shards = zip(*_iter_reciprocal_ranks(run_directories, "validation", dataset), strict=True)
    customer_ids = pl.concat(id_shards)
    ground_truth = build_last_period_ground_truth(dataset, horizon, customer_ids)
    buyer_rows = find_indices(dataset.customer_ids.gather(ground_truth.customers), customer_ids)
    reciprocal_ranks = [sparse.vstack(shards, format="csr")[buyer_rows] for shards in zip(*matrix_shards, strict=True)]

    @cache
    def compute_map12(weights: tuple[float, ...]) -> float:
        return ground_truth.compute_average_precision(fuse_ranks(reciprocal_ranks, weights, K)[0]).mean()

    best_weights = (1.0,) * len(run_directories)
    for _, index in product(range(_ROUND_COUNT), range(len(run_directories))):
        proposals = (
            (*best_weights[:index], best_weights[index] * factor, *best_weights[index + 1 :])
            for factor in _WEIGHT_FACTORS
        )
        best_weights = max(proposals, key=compute_map12)
    return [round(weight / sum(best_weights), _WEIGHT_DECIMALS) for weight in best_weights]


def _read_compatible_reports(run_directories: Sequence[Path], dataset: Dataset) -> list[dict[str, Any]]:
    """Return the metrics of each run. All must have the input of `dataset`, and equal `_SHARED_SETTINGS`."""
    reports: list[dict[str, Any]] = []
    for run_directory in run_directories:
        if not (report := read_report(run_directory / METRICS)):
            raise UserError(f"{run_directory} has only a backtest. Run the experiment with `hmrec run` first.")
        if report["input"]["fingerprint"] != dataset.fingerprint:
            raise UserError(
                f"{run_directory} was made from another input than {dataset.input_directory}. "
                "Pass its input as --input."
            )
        reports.append(report)
        for key in _SHARED_SETTINGS:
            actual = report["settings"][key]
            expected = reports[0]["settings"][key]
            if actual != expected:
                raise UserError(
                    f"{run_directories[0]} and {run_directory} differ in their {key} ({expected} and {actual}); "
                    "expected equal values."
                )
    return reports


def _iter_reciprocal_ranks(
    run_directories: Sequence[Path], split: str, dataset: Dataset
) -> Iterator[tuple[pl.Series, list[sparse.csr_array]]]:
    """Yield the customer ids of each shard of `split`, and each run's reciprocal ranks, shape [customers, articles]."""
    paths = [run_directory / f"{split}.parquet" for run_directory in run_directories]
    article_dtype = pl.Enum(dataset.article_ids)
    for shard_slice in split_range(max(map(_count_rows, paths)), SHARD_SIZE):
        ids_by_run, matrices = zip(
            *(_read_reciprocal_ranks(path, shard_slice, article_dtype) for path in paths), strict=True
        )
        for run_directory, customer_ids in zip(run_directories, ids_by_run, strict=True):
            if not customer_ids.equals(ids_by_run[0]):
                raise UserError(
                    f"{run_directories[0]} and {run_directory} have different customers in {split}.parquet; "
                    "expected the same customers in the same order."
                )
        yield ids_by_run[0], list(matrices)


def _count_rows(path: Path) -> int:
    with translate_parquet_errors(path):
        return pl.scan_parquet(path, glob=False).select(pl.len()).collect().item()


def _read_reciprocal_ranks(path: Path, rows: slice, article_dtype: pl.Enum) -> tuple[pl.Series, sparse.csr_array]:
    """Return the customer ids in `rows` of the Parquet file `path`, and the reciprocal ranks [customers, articles]."""
    with translate_parquet_errors(path):
        frame = pl.scan_parquet(path, glob=False).select(CUSTOMER, ARTICLE)[rows].collect()
        articles = frame[ARTICLE].explode().drop_nulls().cast(article_dtype).to_physical().cast(pl.Int32)
    lengths = frame[ARTICLE].list.len().to_numpy().astype(np.int64)
    return frame[CUSTOMER], build_reciprocal_rank_matrix(
        articles.to_numpy(writable=True), lengths, len(article_dtype.categories)
    )
