"""`hmrec compare A B`: a paired comparison of two results' per-buyer scores, overall and by segment."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from statistics import fmean
from typing import Any

import polars as pl

from hmrec.artifacts.layout import BACKTEST, METRICS, read_any_report
from hmrec.data.schema import CUSTOMER
from hmrec.errors import UserError
from hmrec.evaluation.buyer_scores import SEGMENT_PREFIX
from hmrec.evaluation.estimates import Estimate, estimate_difference, estimate_mean
from hmrec.evaluation.ranking_metrics import DEFAULT_METRIC, Metric
from hmrec.evaluation.segments import SEGMENT_LABELS
from hmrec.workflows.stored_scores import PERIOD_COLUMNS, VALUE, ScoreReader

MIN_SEGMENT_CUSTOMER_COUNT = 30  # Student's interval is unreliable for fewer of these skewed values
_KEYS = [*PERIOD_COLUMNS, CUSTOMER]
_VALUE_COLUMNS = (VALUE, f"{VALUE}_second")
_DEFAULT_READER = ScoreReader()


@dataclass(frozen=True)
class ComparedRun:
    """The score of one result on the compared buyers, for each of its seeds."""

    name: str
    score_by_seed: list[float]
    tuned_on_validation: bool = False

    @property
    def score(self) -> float:
        """The mean over the seeds."""
        return fmean(self.score_by_seed)

    @property
    def seed_range(self) -> float:
        """The range of the score over the seeds."""
        return max(self.score_by_seed) - min(self.score_by_seed)


@dataclass(frozen=True)
class Comparison:
    """The paired comparison of the results `first` and `second`, on the periods and buyers that both have scored."""

    first: ComparedRun
    second: ComparedRun
    difference: Estimate  # `second` minus `first`
    period_count: int  # the count of compared periods
    buyer_count: int  # the count of compared pairs of period and buyer
    is_generated: bool = False  # whether the input is synthetic
    metric: Metric = DEFAULT_METRIC
    comparison_count: int = 1  # the count of comparisons that share the 95% level
    segments: dict[tuple[str, str], "Comparison"] = field(default_factory=dict)  # by dimension and label

    @property
    def interval(self) -> tuple[float, float]:
        """The confidence interval of `difference`."""
        return self.difference.compute_interval(self.comparison_count)

    @property
    def leading_run(self) -> ComparedRun:
        """The run with the higher score."""
        return self.second if self.difference.mean > 0 else self.first

    @property
    def better_name(self) -> str | None:
        """The name of `leading_run`, if its lead exceeds both the sampling and the seed variation."""
        exceeds_seed_range = abs(self.difference.mean) > max(self.first.seed_range, self.second.seed_range)
        is_clear = exceeds_seed_range and self.difference.is_significant(self.comparison_count)
        return self.leading_run.name if is_clear else None

    @property
    def verdict(self) -> str:
        """A sentence that names the better result, or says why there is none."""
        if self.better_name:
            return f"{self.better_name} is better."
        if self.difference.is_significant(self.comparison_count):
            return f"No clear difference: {self.leading_run.name} leads, but by less than the spread between seeds."
        return "No clear difference: it is within the noise between customers."

    def to_dict(self) -> dict[str, Any]:
        """Return what `compare A B --json` prints."""
        segments = [
            {"dimension": dimension, "segment": label} | segment._describe_scores()
            for (dimension, label), segment in self.segments.items()
        ]
        runs = [
            {"name": run.name, "score_by_seed": run.score_by_seed, "flattered": run.tuned_on_validation}
            for run in (self.first, self.second)
        ]
        metadata = {"metric": self.metric.key, "runs": runs, "periods": self.period_count}
        return metadata | self._describe_scores() | {"segments": segments}

    def _describe_scores(self) -> dict[str, Any]:
        return {
            "buyers": self.buyer_count,
            "scores": [self.first.score, self.second.score],
            "difference": self.difference.mean,
            "interval": None if self.difference.standard_error is None else self.interval,
            "better": self.better_name,
        }


def compare_results(first_directory: Path, second_directory: Path, reader: ScoreReader = _DEFAULT_READER) -> Comparison:
    """Compare the results in two directories, on the scores that `reader` returns for both."""
    directories = (first_directory, second_directory)
    description = f"{first_directory} and {second_directory}"
    reports = [read_any_report(directory) or {} for directory in directories]
    if reports[0]["input"]["fingerprint"] != reports[1]["input"]["fingerprint"]:
        raise UserError(f"{description} were made from different inputs, so their scores are not comparable.")
    first_scores, second_scores = map(_collect_seeds, _read_buyer_scores(directories, reader))
    second_columns = [name for name in second_scores.columns if name in (*_KEYS, VALUE) or name not in first_scores]
    paired = first_scores.join(second_scores.select(second_columns), on=_KEYS, suffix="_second").sort(_KEYS)
    if paired.is_empty():
        raise UserError(f"{description} have no period and buyer in common. Backtest both on the same weeks.")
    paired = paired.with_columns(
        pl.struct(PERIOD_COLUMNS).rank("dense").alias("period"), pl.col(CUSTOMER).rank("dense")
    )
    runs = [
        ComparedRun(directory.name, [], report.get("flattered", False))
        for directory, report in zip(directories, reports, strict=True)
    ]
    segment_rows = dict(_iter_segments(paired))
    return replace(
        _compare_rows(paired, runs),
        is_generated=reports[0]["input"]["generated"],
        metric=reader.metric,
        segments={key: _compare_rows(rows, runs, len(segment_rows)) for key, rows in segment_rows.items()},
    )


def _read_buyer_scores(directories: tuple[Path, Path], reader: ScoreReader) -> list[pl.DataFrame]:
    """Return each result's per-buyer scores: of the backtests if they share a period, else also of the validations."""
    first, second = backtests = [reader.read_scores(directory, BACKTEST) for directory in directories]
    if first is not None and second is not None and len(first.join(second, on=PERIOD_COLUMNS, how="semi")):
        return [first, second]
    buyer_scores = []
    for directory, backtest in zip(directories, backtests, strict=True):
        tables = [table for table in (backtest, reader.read_scores(directory, METRICS)) if table is not None]
        if not tables:
            raise UserError(f"{directory} has no scores for {reader.metric.label}; expected a run or a new backtest.")
        buyer_scores.append(pl.concat(tables, how="diagonal").unique([*_KEYS, "seed"], keep="first"))
    return buyer_scores


def _collect_seeds(buyer_scores: pl.DataFrame) -> pl.DataFrame:
    """Return a row for each period and buyer, with its segments, and with the list of its values by seed."""
    segment_columns = [name for name in buyer_scores.columns if name.startswith(SEGMENT_PREFIX)]
    return buyer_scores.group_by(_KEYS).agg(pl.col(VALUE).sort_by("seed"), pl.col(segment_columns).first())


def _iter_segments(paired: pl.DataFrame) -> Iterator[tuple[tuple[str, str], pl.DataFrame]]:
    """Yield the dimension and label of each large enough segment, and its rows. One that has every row is left out."""
    for column in paired.columns:
        if not column.startswith(SEGMENT_PREFIX):
            continue
        dimension = column.removeprefix(SEGMENT_PREFIX)
        labels = [*SEGMENT_LABELS.get(dimension, ()), *paired[column].drop_nulls().unique().sort()]
        for label in dict.fromkeys(labels):
            rows = paired.filter(pl.col(column) == label)
            if len(rows) < len(paired) and rows[CUSTOMER].n_unique() >= MIN_SEGMENT_CUSTOMER_COUNT:
                yield (dimension, label), rows


def _compare_rows(paired: pl.DataFrame, runs: list[ComparedRun], comparison_count: int = 1) -> Comparison:
    """Return the comparison of the two `runs` on the rows `paired`."""
    periods, customers = paired["period"].to_numpy(), paired[CUSTOMER].to_numpy()
    # Each is [rows, seeds].
    first_values, second_values = (
        paired[name].explode().to_numpy().reshape(len(paired), -1) for name in _VALUE_COLUMNS
    )
    first, second = (
        replace(run, score_by_seed=[estimate_mean(seed_values, periods).mean for seed_values in values.T])
        for run, values in zip(runs, (first_values, second_values), strict=True)
    )
    difference = estimate_difference(first_values.mean(axis=1), second_values.mean(axis=1), periods, customers)
    return Comparison(
        first, second, difference, paired["period"].n_unique(), len(paired), comparison_count=comparison_count
    )
