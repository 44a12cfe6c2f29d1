"""Formats the output of `hmrec score`."""

from typing import Any

from hmrec.cli.compare_text import format_interval
from hmrec.cli.text import TUNING_NOTE, format_headline, format_table
from hmrec.evaluation.ranking_metrics import MAX_K, Metric


def format_file_score(summary: dict[str, Any], is_generated: bool) -> str:
    """Return `summary`, the output of `score --json`, as a headline, a table of the metrics, and the file's counts."""
    metric = Metric("map", summary["k"])
    estimate = summary["scores"]["all_buyers"][metric.key]
    sections = [
        format_headline(metric.label, estimate["score"], estimate["standard_error"], summary, is_generated),
        _format_metrics(summary),
        _format_counts(summary),
    ]
    if "baseline" in summary:
        sections.append(_format_baseline(summary["baseline"]))
    return "\n\n".join(sections)


def _format_metrics(summary: dict[str, Any]) -> str:
    groups = {"all_buyers": f"all {summary['buyers']:,} buyers"}
    if summary["covered_buyers"] < summary["buyers"]:
        groups["covered_buyers"] = f"the {summary['covered_buyers']:,} in the file"
    header = ["metric"]
    rows = {key: [Metric.parse(key).label] for key in summary["scores"]["all_buyers"]}
    for group, title in groups.items():
        header += [title, "standard error"]
        for key, estimate in summary["scores"][group].items():
            rows[key] += ["-" if value is None else f"{value:.6f}" for value in estimate.values()]
    return format_table(header, list(rows.values()))


def _format_counts(summary: dict[str, Any]) -> str:
    def format_share(key: str, total_key: str) -> str:
        return f"{summary[key]:,} ({summary[key] / max(summary[total_key], 1):.2%})"

    k, max_length, expected_hits = summary["k"], summary["max_length"], summary["expected_hits"]
    lines = [
        f"The file covers {format_share('covered_buyers', 'buyers')} of the period's {summary['buyers']:,} buyers"
        + ("; the others score 0." if summary["covered_buyers"] < summary["buyers"] else "."),
        f"Of its {summary['customers']:,} customers, {format_share('covered_buyers', 'customers')} bought something, "
        f"and {format_share('buyers_with_hit', 'customers')} bought a recommended article.",
        f"Of its {summary['recommendations']:,} recommendations, {format_share('hits', 'recommendations')} were bought"
        + ("." if expected_hits is None else f"; their probabilities predicted {expected_hits:,.1f}."),
    ]
    if summary["unknown_articles"]:
        lines.append(f"{summary['unknown_articles']:,} of the buyers' recommendations are not articles of the input.")
    if max_length > k:
        lines.append(f"Only the first {k} of up to {max_length:,} articles in a list count. --k takes up to {MAX_K}.")
    elif max_length < k:
        lines.append(f"The longest list has {max_length} articles, so ranks {max_length + 1} to {k} are misses.")
    return "\n".join(lines)


def _format_baseline(comparison: dict[str, Any]) -> str:
    rows = [
        (
            Metric.parse(key).label,
            f"{scores['baseline']:.5f}",
            f"{scores['score']:.5f}",
            f"{scores['difference']:+.5f}",
            f"{scores['difference'] / scores['baseline']:+.1%}" if scores["baseline"] else "-",
            format_interval(scores["interval"]),
        )
        for key, scores in comparison["scores"].items()
    ]
    lines = [
        f"On the {comparison['buyers']:,} buyers in both files, this file has {comparison['hits']:,} hits, "
        f"and the baseline {comparison['baseline_hits']:,}.",
        format_table(("metric", "baseline", "this file", "difference", "relative", "95% interval"), rows),
    ]
    return "\n".join([*lines, f"Baseline: {TUNING_NOTE}"] if comparison["flattered"] else lines)
