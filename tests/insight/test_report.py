import json
import re
import shutil
from collections import Counter
from html.parser import HTMLParser

import numpy as np
import polars as pl
import pytest
from helpers import ROOT, TRANSACTIONS_FILE, get_directory_arguments, read_json, read_text_table, run_cli
from PIL import Image

from hmrec.data.photos import get_photo_path
from hmrec.errors import UserError
from hmrec.insight.report.customers import find_frequent_labels
from hmrec.insight.report.importance import Importance

UNSAFE_TEXT = '<script>alert("x")</script> $\\frac{ \x1b[2J'


def parse_tags(page):
    tags = []
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append((tag, dict(attributes)))
    parser.feed(page)
    return tags


def test_page_has_every_section_and_is_self_contained(input_directory, results, tmp_path):
    run_cli("report", "005", "--to", tmp_path / "page.html", *get_directory_arguments(input_directory, results))
    page = (tmp_path / "page.html").read_text()
    for name in ("001_baseline", "005_blend"):
        assert f"<b>{read_json(results / name / 'metrics.json')['map12']:.4f}</b>" in page
    headings = [heading for heading in re.findall("<h2>(.*?)</h2>", page) if heading != "Purchase probability"]
    assert headings[:7] == [
        "Metrics by list length",
        "MAP@12 by buyer segment",
        "Recall",
        "Where the score is lost",
        "Training",
        "Time and memory",
        "Articles and customers",
    ]
    assert "This input is generated" in page
    assert "history" in page.partition("columns are shuffled")[2]
    assert 'class="hit"' in page
    assert [
        attributes["src"][:14] for _, attributes in parse_tags(page) if "src" in attributes or "href" in attributes
    ] == ["data:image/png"] * (5 + ("Purchase probability" in page))


def test_input_text_is_escaped_and_photos_are_embedded(input_copy, tmp_path):
    articles = read_text_table(input_copy / "articles.csv")
    name_columns = ("prod_name", "product_type_name", "product_group_name")
    articles.with_columns(pl.lit(UNSAFE_TEXT).alias(name) for name in name_columns).write_csv(
        input_copy / "articles.csv"
    )
    for index, article in enumerate(articles["article_id"]):
        path = get_photo_path(input_copy, article)
        path.parent.mkdir(parents=True, exist_ok=True)
        if index % 2:
            Image.new("RGB", (20, 30), "red").save(path)
        else:
            path.write_text("not a photo")
    cli_arguments = get_directory_arguments(input_copy, tmp_path)
    run_cli("run", "002", *cli_arguments)
    run_cli("report", "002", *cli_arguments)
    page = (tmp_path / "002_item2vec/report.html").read_text()
    assert "&lt;script&gt;" in page
    assert "script" not in dict(parse_tags(page))
    assert "data:image/jpeg" in page
    assert "\x1b" not in run_cli(
        "similar", read_text_table(input_copy / TRANSACTIONS_FILE)["article_id"][0], "--exp", "002", *cli_arguments
    )


def render_report(name, *cli_arguments):
    return (ROOT / run_cli("report", name, *cli_arguments).strip()).read_text()


def test_import_has_sections_of_run_and_interval_of_compare(small_input, tmp_path):
    cli_arguments = get_directory_arguments(small_input, tmp_path / "output")
    run_cli("run", "001", "--validate-only", *cli_arguments)
    run_cli("run", "001", "--validate-only", "--name", "run", "--set=sort_by.sources=popular", *cli_arguments)
    run_cli("import", "copy", "--validation", tmp_path / "output/run/validation.parquet", *cli_arguments)
    run_page, page = (render_report(name, *cli_arguments) for name in ("run", "copy"))
    for start, end in (('<div class="tiles">', "<h2>Metrics"), ("<h2>MAP@12 by", "<h2>"), ("<h2>A typical", "</html>")):
        assert (
            page.partition(start)[2].partition(end)[0].strip() == run_page.partition(start)[2].partition(end)[0].strip()
        )
    assert ("<h2>Recall</h2>" in page, "Retrieved" in page, "In the top 12" in page) == (False, False, True)
    assert f"<td>{read_json(tmp_path / 'output/run/metrics.json')['ranking']['ndcg@20']:.4f}</td>" in page
    comparison = json.loads(run_cli("compare", "001", "copy", "--json", *cli_arguments))
    assert "95% interval {:+.4f} to {:+.4f}".format(*comparison["interval"]) in page


def test_older_blend_is_reported_and_probabilities_are_plotted_if_stored(small_input, tmp_path):
    shutil.unpack_archive(ROOT / "tests/artifacts/format2.zip", tmp_path)
    cli_arguments = get_directory_arguments(tmp_path / "input", tmp_path / "output")
    page = render_report("blend_both", *cli_arguments)
    assert "A blend of trained (weight 1), mine (weight 1)." in page
    assert "Purchase probability" not in page
    bins = [{"count": 900, "predicted": 1e-4, "actual": 0}, {"count": 40, "predicted": 0.2, "actual": 0.25}]
    path = tmp_path / "output/blend_both/metrics.json"
    path.write_text(
        json.dumps(read_json(path) | {"probability": {"expected_hits": 8.09, "actual_hits": 10, "bins": bins}})
    )
    page = render_report("blend_both", *cli_arguments)
    assert "<b>8.1</b>" in page
    assert 'alt="Predicted against actual purchase probability"' in page
    with pytest.raises(UserError, match="made from another input"):
        render_report("blend_both", *get_directory_arguments(small_input, tmp_path / "output"))


def test_only_labels_clearly_above_expected_count_are_frequent():
    total_counts = Counter(hats=200, socks=400, shoes=398, rare=2)
    assert find_frequent_labels(Counter(hats=40, socks=20, shoes=39, rare=1), total_counts) == [("hats", 2)]
    assert find_frequent_labels(total_counts, total_counts) == []


def test_importance_is_classified_by_its_margin():
    original = np.full(100, 0.5)
    noise = np.resize([0.2, -0.2], 100)
    importances = [Importance.from_scores("a", original, original - loss + noise, 5) for loss in (0.2, 0.1, 0.05)]
    assert (importances[0].loss, importances[0].margin) == pytest.approx((0.4, 2.626 * 0.2 / 99**0.5 / 0.5), rel=1e-3)
    assert [importance.is_significant for importance in importances] == [True, True, False]
    assert [importance.is_stable for importance in importances] == [True, False, False]
