"""The report's sections that need a run's models: recall, training, importance, vectors and customer segments."""

import json
import re
from pathlib import Path
from typing import Any

from hmrec.artifacts.saved_run import SavedRun
from hmrec.data.article_metadata import GROUP, TYPE
from hmrec.evaluation.metrics import GroundTruth
from hmrec.insight.report import charts
from hmrec.insight.report.customers import compute_segments
from hmrec.insight.report.importance import compute_permutation_importance
from hmrec.insight.similarity import get_item2vec_retriever
from hmrec.io.header import normalize_column_name
from hmrec.rankers.ranker import TRAINING_REPORT_FILE

_SALES_WINDOW_DAYS = 90  # for selecting the best sellers in the chart of article vectors


def describe_models(run: SavedRun, ground_truth: GroundTruth) -> dict[str, Any]:
    """Return the template's variables for the validation models of `run`, whose period has `ground_truth`."""
    fold = run.validation_fold
    model_directory = run.get_model_directory("validation")
    context: dict[str, Any] = {
        "recall_chart": charts.plot_recall(run.metrics["recall"]["by_length"]),
        "models": [
            _describe_model(report_path, model_directory)
            for report_path in sorted(model_directory.rglob(TRAINING_REPORT_FILE))
        ],
    }
    if fold.experiment.features:
        context["importances"] = compute_permutation_importance(fold, run.load_model("validation", fold), ground_truth)
    if retriever := get_item2vec_retriever(fold):
        custom_columns = [normalize_column_name(name) for name in fold.dataset.config.articles.attributes]
        groups = fold.dataset.article_metadata.column(custom_columns[0] if custom_columns else GROUP).to_numpy()
        sales = fold.snapshot.sales(_SALES_WINDOW_DAYS)
        context["article_chart"] = charts.plot_article_vectors(retriever.normalized_vectors, sales, groups)
        context["segments"] = compute_segments(fold, retriever, [TYPE, *custom_columns])
    return context


def _describe_model(report_path: Path, model_directory: Path) -> dict[str, Any]:
    """Return a ranker's name and loss chart, from its training report `report_path`."""
    training_report = json.loads(report_path.read_bytes())
    directory_name = re.sub(r"^\d+_", "", report_path.parent.name)  # a blend numbers the directories of its members
    return {
        "name": "the ranker" if report_path.parent == model_directory else directory_name,
        "loss_chart": charts.plot_losses({key: training_report.get(key) for key in ("loss", "held_out_loss")}),
    }
