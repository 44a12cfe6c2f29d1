"""Formats results for the terminal."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from hmrec.errors import sanitize_text

if TYPE_CHECKING:
    from hmrec.insight import Recommendation

TUNING_NOTE = "The blend's weights were tuned on this period, so its score is optimistic."
_MAX_SOURCES_SHOWN = 4


def format_table(header: Sequence[str], rows: Sequence[Sequence[object]], left_count: int = 1) -> str:
    """Return `header` and `rows` in columns. The first `left_count` are aligned left, and the others right."""
    cells = [[sanitize_text(cell) for cell in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    lines = []
    for row in cells:
        left_cells = map(str.ljust, row[:left_count], widths)
        right_cells = map(str.rjust, row[left_count:], widths[left_count:])
        lines.append("  ".join([*left_cells, *right_cells]).rstrip())
    return "\n".join(lines)


def format_generated_note(is_generated: bool) -> str:
    """Return the suffix that marks a score on generated data, or an empty string."""
    return ", generated data" if is_generated else ""


def format_score(metrics: dict[str, Any], is_generated: bool) -> str:
    """Return the MAP@12 in `metrics`, with its standard error, buyer count and dates."""
    return format_headline("MAP@12", metrics["map12"], metrics["standard_error"], metrics, is_generated)


def format_headline(
    label: str, score: float, standard_error: float | None, metrics: dict[str, Any], is_generated: bool
) -> str:
    """Return the metric `label` with its `score` and `standard_error`, and the buyer count and dates in `metrics`."""
    error = "unknown" if standard_error is None else f"{standard_error:.6f}"
    line = (
        f"{label} {score:.6f} (standard error {error}, {metrics['buyers']:,} buyers, "
        f"{metrics['first_day']} to {metrics['last_day']}{format_generated_note(is_generated)})"
    )
    return f"{line}\n{TUNING_NOTE}" if metrics.get("flattered") else line


def format_recall(recall: dict[str, Any]) -> str:
    """Return a table of `recall`, the entry of that name in metrics.json."""
    recalls = recall["by_source"] | {"merged list": recall["list"]}
    rows = [(name, f"{value:.4f}", recall["only_by_source"].get(name, "")) for name, value in recalls.items()]
    table = format_table(("source", f"recall@{recall['list_size']}", "found by no other"), rows)
    return f"{table}\nA perfect ranker would reach {recall['best_map12']:.4f} with these lists."


def format_stages(metrics: dict[str, Any]) -> str:
    """Return a table of the time and peak memory of each stage in `metrics`."""
    usages = metrics["stages"] | {"total": metrics}
    rows = [(name, usage["seconds"], usage["peak_mb"]) for name, usage in usages.items()]
    return format_table(("stage", "seconds", "peak MB"), rows)


def format_recommendations(recommendations: Sequence["Recommendation"]) -> str:
    """Return `recommendations` as a numbered list, each with its sources and attended purchases."""
    lines = []
    for rank, recommendation in enumerate(recommendations, start=1):
        source_ranks = list(recommendation.sources.items())[:_MAX_SOURCES_SHOWN]
        sources = ", ".join(f"{source} #{source_rank}" for source, source_rank in source_ranks)
        lines.append(f"{rank:2}. {recommendation.article_id}  {recommendation.name}")
        lines.append(f"    proposed by {sources or 'no source: added to fill the candidate list'}")
        lines += [
            f"    {purchase.attention:4.0%} of attention on {purchase.article_id}  {purchase.name}, "
            f"bought {purchase.date}"
            for purchase in recommendation.attended
        ]
    return "\n".join(map(sanitize_text, lines))
