"""The report's charts, as data URIs."""

import base64
import io
import warnings
from collections import Counter
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter
from scipy.special import betaincinv

from hmrec.arrays import Array, find_top_k_positive

_MAX_POINT_COUNT = 3000
_MAX_COLOUR_COUNT = 9
_MAX_LABEL_LENGTH = 24
matplotlib.rcParams |= {"text.parse_math": False, "axes.spines.top": False, "axes.spines.right": False}


def encode_data_uri(content: bytes, image_format: str) -> str:
    """Return the data URI of the image file `content`, whose `image_format` is "png" or "jpeg"."""
    return f"data:image/{image_format};base64,{base64.b64encode(content).decode()}"


def plot_recall(by_length: dict[str, Any]) -> str:
    """Plot the recall of the merged list and of each source, from the entry `by_length` of the recall metrics."""
    axes = _create_axes("list length", "recall")
    axes.plot(by_length["lengths"], by_length["list"], "o-", color="black", linewidth=2.5, label="merged list")
    for source_name, curve in by_length["by_source"].items():
        axes.plot(by_length["lengths"], curve, ".-", linewidth=1, label=source_name)
    return _render_figure(axes)


def plot_ranking_metrics(curves: dict[str, list[float]]) -> str:
    """Plot each of `curves`, a metric's values from k = 1 on, under its label."""
    axes = _create_axes("k", "mean over buyers", height=3.4)
    for label, curve in curves.items():
        axes.plot(range(1, len(curve) + 1), curve, label=label)
    axes.set_ylim(bottom=0)
    return _render_figure(axes)


def plot_probabilities(bins: list[dict[str, Any]]) -> str | None:
    """Plot the actual against the predicted purchase rate of `bins`, as in metrics.json, on logarithmic axes.

    A bin without a purchase is marked on the lower edge. Returns None if no bin has a positive prediction.
    """
    rows = [(row["count"], row["predicted"], row["actual"]) for row in bins if row["count"] and row["predicted"] > 0]
    if not rows:
        return None
    counts, predicted, actual = np.transpose(rows)
    hit_counts = (actual * counts).round()
    has_hit = hit_counts > 0
    # The Clopper-Pearson 95% interval, which also exists for a bin without a purchase.
    lows = np.where(has_hit, betaincinv(hit_counts, counts - hit_counts + 1, 0.025), 0)
    highs = np.where(hit_counts < counts, betaincinv(hit_counts + 1, counts - hit_counts, 0.975), 1)
    limits = np.append(predicted, actual[has_hit]).min() / 2, max(predicted.max(), highs.max()) * 1.5
    axes = _create_axes("predicted probability", "actual purchase rate")
    axes.set(xscale="log", yscale="log", xlim=limits, ylim=limits)
    for axis in (axes.xaxis, axes.yaxis):  # the default labels need math text, which is off
        axis.set_major_locator(LogLocator(subs=(1,) if limits[1] > 100 * limits[0] else (1, 2, 5)))
        axis.set_major_formatter(lambda rate, _: np.format_float_positional(100 * rate, 10, trim="-") + "%")
        axis.set_minor_formatter(NullFormatter())
    axes.plot(limits, limits, "--", color="grey", linewidth=1, label="perfect calibration")
    axes.vlines(predicted, lows.clip(min=limits[0]), highs, linewidth=1)
    axes.plot(predicted[has_hit], actual[has_hit], "o", color="C0", markersize=4, label="bin, 95% interval")
    if not has_hit.all():
        edge = np.full((~has_hit).sum(), limits[0])
        axes.plot(predicted[~has_hit], edge, "v", color="C0", markersize=5, clip_on=False, label="no purchase")
    return _render_figure(axes)


def plot_losses(curves: dict[str, list[float]]) -> str | None:
    """Plot the loss `curves`, keyed as in a training report. Return None if all are empty."""
    curves = {name: curve for name, curve in curves.items() if curve}
    if not curves:
        return None
    axes = _create_axes("training progress", "loss", height=2.8)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    for name, curve in curves.items():
        axes.plot(range(1, len(curve) + 1), curve, ".-", label="training" if name == "loss" else "held out")
    return _render_figure(axes)


def plot_article_vectors(vectors: Array, sales: Array, groups: Array) -> str | None:
    """Plot the first two principal components of the best sellers' `vectors`, coloured by `groups`.

    `vectors` has shape [articles, dim]; `sales` and `groups` have shape [articles]. Returns None for fewer than two
    sold articles or dimensions.
    """
    top_articles = find_top_k_positive(sales, _MAX_POINT_COUNT)
    if min(len(top_articles), vectors.shape[1]) < 2:
        return None
    centred_vectors = vectors[top_articles] - vectors[top_articles].mean(axis=0)
    groups = groups[top_articles]
    principal_axes = np.linalg.svd(centred_vectors, full_matrices=False).Vh[:2]
    x, y = principal_axes @ centred_vectors.T
    axes = _create_axes("", "")
    axes.set_axis_off()
    coloured_groups = [group for group, _ in Counter(groups).most_common(_MAX_COLOUR_COUNT)]
    is_uncoloured = ~np.isin(groups, coloured_groups)
    axes.scatter(x[is_uncoloured], y[is_uncoloured], s=7, color="lightgrey", linewidths=0)
    for group in coloured_groups:
        mask = groups == group
        label = f" {group[:_MAX_LABEL_LENGTH] or 'unknown'}"  # without the space, the legend omits a label like "_a"
        axes.scatter(x[mask], y[mask], s=9, alpha=0.75, linewidths=0, label=label)
    return _render_figure(axes)


def _create_axes(x_label: str, y_label: str, height: float = 4.4) -> Axes:
    return Figure(figsize=(5.6, height), layout="constrained").add_subplot(xlabel=x_label, ylabel=y_label)


def _render_figure(axes: Axes) -> str:
    """Add a legend to the figure of `axes`, and return it as a PNG data URI."""
    figure = axes.get_figure(root=True)
    assert figure
    figure.legend(loc="outside lower center", ncols=3, frameon=False, fontsize=9, markerscale=1.5)
    buffer = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):  # matplotlib warns about glyphs that the font lacks
        figure.savefig(buffer, format="png", dpi=160)
    return encode_data_uri(buffer.getvalue(), "png")
