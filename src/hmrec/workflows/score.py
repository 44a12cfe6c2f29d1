"""`hmrec score`: the ranking metrics of any prediction file on a period of the input."""

import datetime
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from hmrec.arrays import Array
from hmrec.artifacts.exposure_records import find_exposure, validate_unseen
from hmrec.artifacts.layout import METRICS, try_read_report
from hmrec.data.dataset import Dataset
from hmrec.data.id_matching import find_indices
from hmrec.data.schema import K
from hmrec.errors import UserError
from hmrec.evaluation.dense_lists import build_dense_lists
from hmrec.evaluation.estimates import Estimate, estimate_difference, estimate_mean
from hmrec.evaluation.metrics import GroundTruth
from hmrec.evaluation.ranking_metrics import MAX_K, METRIC_LABELS, Metric
from hmrec.ingest.last_period import validate_last_period
from hmrec.pipeline.fold import build_ground_truth
from hmrec.runtime.progress import logger
from hmrec.workflows.list_files import read_lists

DEFAULT_HORIZON = 7


@dataclass(frozen=True)
class Period:
    """The scored days, and their purchases."""

    dates: dict[str, str]
    ground_truth: GroundTruth


@dataclass(frozen=True)
class FileScore:
    """How the first `k` articles of each list in a file did in `period`."""

    period: Period
    k: int
    hits: Array  # [buyers, k]
    is_covered: Array  # [buyers]: whether the file has the buyer
    customer_count: int  # in the file, buyers or not
    max_length: int  # of the file's lists
    recommendation_count: int  # of all customers in the file
    unknown_count: int  # the buyers' recommendations that are not articles of the input
    expected_hit_count: float | None  # the sum of the file's probabilities
    tuned_on_validation: bool

    @property
    def metrics(self) -> list[Metric]:
        """Every metric at `k`, with MAP first."""
        return [Metric(name, self.k) for name in METRIC_LABELS]

    def compute_values(self, metric: Metric) -> Array:
        """Return the value of `metric` for each buyer of the period, [buyers]."""
        return metric.compute_values(self.hits, self.period.ground_truth.relevant_counts)

    def to_dict(self) -> dict[str, Any]:
        """Return what `score --json` prints."""
        masks = {"all_buyers": np.ones_like(self.is_covered), "covered_buyers": self.is_covered}
        scores = {
            name: {metric.key: _describe(estimate_mean(self.compute_values(metric)[mask])) for metric in self.metrics}
            for name, mask in masks.items()
        }
        return self.period.dates | {
            "k": self.k,
            "buyers": len(self.is_covered),
            "covered_buyers": int(self.is_covered.sum()),
            "buyers_with_hit": int(self.hits.any(axis=1).sum()),
            "customers": self.customer_count,
            "recommendations": self.recommendation_count,
            "unknown_articles": self.unknown_count,
            "max_length": self.max_length,
            "hits": int(self.hits.sum()),
            "expected_hits": self.expected_hit_count,
            "flattered": self.tuned_on_validation,
            "scores": scores,
        }


def _describe(estimate: Estimate) -> dict[str, Any]:
    return {"score": estimate.mean, "standard_error": estimate.standard_error}


def select_period(path: Path, dataset: Dataset, horizon: int | None, until: datetime.date | None) -> Period:
    """Return the `horizon` days of `dataset` that end on `until`, by default its last day.

    `horizon` defaults to the run's horizon if `path` is a run's validation file, and otherwise to `DEFAULT_HORIZON`.
    """
    if not horizon:
        metrics = try_read_report(path.parent / METRICS) if path.stem == "validation" else {}
        horizon = metrics.get("settings", {}).get("horizon", DEFAULT_HORIZON)
    end_day = dataset.get_cutoff_after(until)
    if horizon > end_day:
        raise UserError(f"--horizon is {horizon:,}; expected at most the {end_day:,} days of the input.")
    if end_day == dataset.day_count:
        validate_last_period(dataset, horizon)
    cutoff = end_day - horizon
    return Period(dataset.get_period_dates(cutoff, horizon), build_ground_truth(dataset, cutoff, horizon))


def score_file(path: Path, dataset: Dataset, output_directory: Path, period: Period, k: int = K) -> FileScore:
    """Score the first `k` articles of each list in the file `path` on `period` of `dataset`.

    The exposure records in `output_directory` are used to reject a file that was trained on the scored days.
    """
    if not 1 <= k <= MAX_K:
        raise UserError(f"--k is {k}; expected 1 to {MAX_K}.")
    tuned_on_validation = validate_unseen(path, output_directory, period.dates)
    lists = read_lists(path, dataset, k)
    _log_period_offset(path, output_directory, period)
    buyers = period.ground_truth.customers
    rows = find_indices(dataset.customer_ids.gather(buyers), lists.customer_ids)
    is_covered = rows >= 0
    if not is_covered.any():
        days = "{first_day} to {last_day}".format(**period.dates)
        raise UserError(f"{path} has none of the {len(buyers):,} customers who bought from {days}.")
    buyer_lists = lists.get_id_lists(rows).list.head(k)
    recommendations = build_dense_lists(buyer_lists, dataset.article_ids, k)
    probabilities = lists.probabilities
    return FileScore(
        period,
        k,
        period.ground_truth.compute_hits(recommendations),
        is_covered,
        customer_count=len(lists.customer_ids),
        max_length=int(lists.lengths.max()),
        recommendation_count=int(np.minimum(lists.lengths, k).sum()),
        unknown_count=int(buyer_lists.list.len().sum()) - int((recommendations >= 0).sum()),
        expected_hit_count=None if probabilities is None else float(probabilities.list.head(k).list.sum().sum()),
        tuned_on_validation=tuned_on_validation,
    )


def _log_period_offset(path: Path, output_directory: Path, period: Period) -> None:
    """Log the `--until` of the period that the file `path` was made for, if that is known and precedes `period`."""
    if trained_until := find_exposure(path, output_directory).trained_until:
        first_date, last_date = (datetime.date.fromisoformat(period.dates[key]) for key in ("first_day", "last_day"))
        predicted_date = datetime.date.fromisoformat(trained_until) + datetime.timedelta(days=1)
        if offset := first_date - predicted_date:
            logger.info(
                f"{path} predicts the days from {predicted_date}, but is scored from {first_date}. "
                f"`--until {last_date - offset}` scores its own period."
            )


def compare_files(score: FileScore, baseline: FileScore) -> dict[str, Any]:
    """Return each metric of `score` minus that of `baseline`, paired over the buyers that both files cover."""
    mask = score.is_covered & baseline.is_covered
    if not mask.any():
        raise UserError("FILE and --baseline have no buyer in common; expected lists for the same customers.")

    def compare_metric(metric: Metric) -> dict[str, Any]:
        baseline_values, values = (file_score.compute_values(metric)[mask] for file_score in (baseline, score))
        difference = estimate_difference(baseline_values, values)
        return {
            "baseline": float(baseline_values.mean()),
            "score": float(values.mean()),
            "difference": difference.mean,
            "interval": None if difference.standard_error is None else difference.compute_interval(),
        }

    return {
        "buyers": int(mask.sum()),
        "hits": int(score.hits[mask].sum()),
        "baseline_hits": int(baseline.hits[mask].sum()),
        "flattered": baseline.tuned_on_validation,
        "scores": {metric.key: compare_metric(metric) for metric in score.metrics},
    }
