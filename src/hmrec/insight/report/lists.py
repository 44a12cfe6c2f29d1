"""The report's sections that need only a result's lists and its input."""

from dataclasses import replace
from typing import Any

from hmrec.arrays import Array
from hmrec.data.dataset import Dataset
from hmrec.data.id_matching import find_exact_indices
from hmrec.data.schema import K
from hmrec.data.snapshot import take_snapshot
from hmrec.evaluation.beyond_accuracy import compute_beyond_accuracy_metrics
from hmrec.evaluation.estimates import estimate_difference, estimate_mean
from hmrec.evaluation.metrics import GroundTruth
from hmrec.evaluation.ranking_metrics import MAX_K, METRIC_LABELS, Metric
from hmrec.evaluation.recall import compute_purchase_metrics
from hmrec.evaluation.validation_metrics import compute_score_metrics, compute_segment_metrics
from hmrec.insight.report import charts
from hmrec.insight.report.customers import build_examples
from hmrec.pipeline.experiment_directories import BUILTIN_DIRECTORY, load_experiment
from hmrec.pipeline.fold import Fold
from hmrec.pipeline.prediction import Predictor

_BASELINE_NAME = "001_baseline"
_TABLE_LENGTHS = (1, 5, K, 20, MAX_K)


def describe_lists(
    dataset: Dataset, metrics: dict[str, Any], ground_truth: GroundTruth, recommendations: Array
) -> dict[str, Any]:
    """Return the template's variables for the validation's `recommendations`, [buyers, length].

    Args:
        dataset: The result's input.
        metrics: The result's metrics.json. What a blend, an import or an older result lacks is computed.
        ground_truth: The purchases in the validation period.
    """
    horizon = metrics["settings"]["horizon"]
    cutoff = dataset.day_count - horizon
    snapshot = take_snapshot(dataset, cutoff, horizon)
    if "ranking" not in metrics:
        metrics = compute_score_metrics(ground_truth, recommendations) | metrics
    if "segments" not in metrics:
        metrics = metrics | compute_beyond_accuracy_metrics(snapshot, ground_truth, recommendations)
        metrics["segments"] = compute_segment_metrics(dataset, snapshot, ground_truth, recommendations)
    if "purchases" not in metrics:
        metrics = metrics | {"purchases": compute_purchase_metrics(snapshot, ground_truth, None, recommendations)}
    curves = {
        label: [metrics["ranking"][Metric(name, k).key] for k in range(1, MAX_K + 1)]
        for name, label in METRIC_LABELS.items()
    }
    scores = ground_truth.compute_average_precision(recommendations)
    baseline_scores = ground_truth.compute_average_precision(_predict_baseline(dataset, horizon, ground_truth))
    return {
        "metrics": metrics,
        "score": estimate_mean(scores),
        "baseline": {"name": _BASELINE_NAME, "map12": baseline_scores.mean()},
        "gain": estimate_difference(baseline_scores, scores),
        "ranking_lengths": _TABLE_LENGTHS,
        "ranking_curves": curves,
        "ranking_chart": charts.plot_ranking_metrics(curves),
        "probability_chart": charts.plot_probabilities(metrics.get("probability", {}).get("bins", [])),
        "examples": build_examples(dataset, cutoff, ground_truth, recommendations),
    }


def _predict_baseline(dataset: Dataset, horizon: int, ground_truth: GroundTruth) -> Array:
    """Return the baseline's lists for the buyers of the last `horizon` days, with the article indices of `dataset`."""
    experiment = replace(load_experiment(BUILTIN_DIRECTORY / _BASELINE_NAME), horizon=horizon)
    fold = Fold(dataset, experiment, dataset.day_count - horizon)
    articles = Predictor(fold).predict_articles(ground_truth.customers)
    return find_exact_indices(fold.dataset.article_ids, dataset.article_ids)[articles]
