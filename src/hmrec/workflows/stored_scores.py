"""Reads each buyer's value of a metric from a result of any format."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import polars as pl

from hmrec.artifacts.layout import BACKTEST, METRICS, read_report
from hmrec.artifacts.manifest import translate_parquet_errors, verify_files
from hmrec.artifacts.result_directories import BUYER_SCORE_FILES
from hmrec.artifacts.validation_lists import open_result_input, read_validation_lists
from hmrec.evaluation.buyer_scores import (
    add_history_segments,
    compute_buyer_scores,
    compute_metric_values,
    supports_metric,
)
from hmrec.evaluation.ranking_metrics import DEFAULT_METRIC, Metric
from hmrec.runtime.progress import logger

BuyerGroup = Literal["all", "new", "returning"]
PERIOD_COLUMNS = ["first_day", "last_day"]
VALUE = "value"
_BUYER_FILTERS = {"all": pl.lit(True), "new": pl.col("history") == 0, "returning": pl.col("history") > 0}


@dataclass(frozen=True)
class ScoreReader:
    """Reads the values of `metric` for the buyers in `buyer_group`.

    The input is opened only for a result of version 0.4.0 or earlier, whose per-buyer table has only AP@12.
    """

    metric: Metric = DEFAULT_METRIC
    buyer_group: BuyerGroup = "all"
    input_directory: Path = Path("input")
    output_directory: Path = Path("output")

    def read_scores(self, result_directory: Path, report_name: str) -> pl.DataFrame | None:
        """Return the per-buyer table of `report_name` (METRICS or BACKTEST) with the column `VALUE`.

        Returns None if `result_directory` has no such report, or if it is a backtest that lacks the metric.
        """
        if not (result_directory / report_name).is_file():
            return None
        path = result_directory / BUYER_SCORE_FILES[report_name]
        verify_files(result_directory, path.name)
        with translate_parquet_errors(path):
            scores = pl.read_parquet(path, glob=False)
        if not supports_metric(scores, self.metric):
            if report_name == BACKTEST:
                logger.info(f"{path} is from an earlier hmrec, and lacks {self.metric.label}. Repeat the backtest.")
                return None
            scores = self._recompute_scores(result_directory)
        scores = scores.with_columns(pl.Series(VALUE, compute_metric_values(scores, self.metric)))
        return add_history_segments(scores).filter(_BUYER_FILTERS[self.buyer_group])

    def _recompute_scores(self, result_directory: Path) -> pl.DataFrame:
        """Return the validation's per-buyer table in the current format, computed from the stored lists."""
        metrics = read_report(result_directory / METRICS) or {}
        horizon = metrics["settings"]["horizon"]
        dataset = open_result_input(result_directory, self.input_directory, self.output_directory)
        ground_truth, recommendations = read_validation_lists(result_directory, dataset, horizon)
        cutoff = dataset.day_count - horizon
        dates = dataset.get_period_dates(cutoff, horizon)
        return compute_buyer_scores(dataset, cutoff, ground_truth, recommendations, dates, metrics.get("seed", 0))
