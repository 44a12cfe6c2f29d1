from decimal import Decimal

import numpy as np
import polars as pl
import pytest
from helpers import (
    create_dataset,
    get_directory_arguments,
    run_cli,
)

from hmrec.errors import UserError
from hmrec.workflows.compare import compare_results


def read_baseline_scores(results, split):
    return (
        pl.read_parquet(results / f"001_baseline/{split}.parquet")
        .explode("article_id", "score")
        .with_columns(score=-pl.int_range(pl.len()).over("customer_id") / 7)
    )


@pytest.mark.parametrize("file_format", ["scores.csv", "scores.parquet", "parts", "lists"])
def test_import_of_run_predictions_reproduces_result(file_format, input_directory, results, tmp_path):
    files = []
    for split in ("validation", "submission"):
        rows = read_baseline_scores(results, split).sample(fraction=1, shuffle=True, seed=0)
        path = results / f"001_baseline/{split}.csv" if file_format == "lists" else tmp_path / f"{split}-{file_format}"
        files.append(path)
        if file_format == "scores.csv":
            rows.write_csv(path)
        elif file_format == "scores.parquet":
            rows.with_columns(pl.col("article_id").cast(int)).write_parquet(path)
        elif file_format == "parts":
            path.mkdir()
            for index in (0, 1):
                rows[index::2].write_parquet(path / f"{index}.parquet")
    cli_arguments = get_directory_arguments(input_directory, tmp_path)
    run_cli("import", "imported", "--validation", files[0], "--test", files[1], *cli_arguments)
    for name in ("validation.csv", "submission.csv"):
        assert (tmp_path / "imported" / name).read_bytes() == (results / "001_baseline" / name).read_bytes()
    assert compare_results(results / "001_baseline", tmp_path / "imported").difference.mean == 0
    run_cli("blend", "imported", results / "005_blend", "--name", "both", *cli_arguments)
    assert "valid" in run_cli("check", tmp_path / "blend_both/submission.csv", *cli_arguments)


@pytest.mark.parametrize(
    ("corrupt_rows", "message"),
    [
        (lambda rows: rows[50:], "lacks 1 of the .* customers who bought"),
        (lambda rows: rows.with_columns(rows["article_id"].scatter(3, "x")), "article_id 'x' is not in the input"),
        (lambda rows: rows.with_columns(rows["customer_id"].scatter(3, "x")), "customer_id 'x' is not in the input"),
        (lambda rows: rows.with_columns(rows["score"].scatter(3, np.nan)), "is NaN or missing"),
        (lambda rows: pl.concat([rows, rows[:1]]), "twice"),
        (lambda rows: rows.drop("score"), "lacks the column score"),
    ],
)
@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_invalid_file_is_rejected_and_publishes_no_result(
    corrupt_rows, message, suffix, input_directory, results, tmp_path
):
    path = tmp_path / f"scores.{suffix}"
    rows = corrupt_rows(read_baseline_scores(results, "validation"))
    getattr(rows, f"write_{suffix}")(path)
    with pytest.raises(UserError, match=message):
        run_cli("import", "invalid", "--validation", path, *get_directory_arguments(input_directory, results))
    assert not (results / "invalid").exists()


ASCENDING_SCORES = {
    "saturated": pl.Series([1 - (60 - index) * 1e-15 for index in range(60)]),
    "tiny": pl.Series([(index - 30) * 1e-300 for index in range(60)]),
    "huge": pl.Series([(index - 30) * 1e300 for index in range(60)]),
    "int32": pl.Series([2**30 + index for index in range(60)], dtype=pl.Int32),
    "int64": pl.Series([-(2**62) + index for index in range(60)]),
    "uint64": pl.Series([2**64 - 60 + index for index in range(60)], dtype=pl.UInt64),
}


def assert_import_keeps_order(scores, write_file, path):
    """Import the 60 ascending `scores` in shuffled rows, and compare the stored list with their order."""
    articles = [f"a{index:02}" for index in range(60)]
    create_dataset(path.parent / "input", [(day, "ann", article) for day in range(14) for article in articles])
    rows = pl.DataFrame({"customer_id": "ann", "article_id": articles, "score": scores})
    write_file(rows.sample(fraction=1, shuffle=True, seed=0), path)
    run_cli("import", "exact", "--validation", path, *get_directory_arguments(path.parent / "input", path.parent))
    _, actual, stored_scores = pl.read_parquet(path.parent / "exact/validation.parquet").row(0)
    assert actual == articles[::-1][:50]
    assert (np.diff(stored_scores) < 0).all()


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
@pytest.mark.parametrize("name", ASCENDING_SCORES)
def test_scores_that_tie_in_float32_keep_their_order(name, suffix, tmp_path):
    write_file = getattr(pl.DataFrame, f"write_{suffix}")
    assert_import_keeps_order(ASCENDING_SCORES[name], write_file, tmp_path / f"scores.{suffix}")


def test_decimals_keep_their_order(tmp_path):
    scores = pl.Series([100 + Decimal(index).scaleb(-18) for index in range(60)], dtype=pl.Decimal(38, 18))
    assert_import_keeps_order(scores, pl.DataFrame.write_parquet, tmp_path / "scores.pq")


@pytest.mark.parametrize("name", ["saturated", "tiny", "int64"])
@pytest.mark.parametrize("decimal_comma", [False, True])
def test_semicolon_separated_scores_keep_their_order(name, decimal_comma, tmp_path):
    def write_file(rows, path):
        rows.write_csv(path, separator=";", decimal_comma=decimal_comma)

    assert_import_keeps_order(ASCENDING_SCORES[name], write_file, tmp_path / "scores.csv")


def test_equal_scores_keep_list_order(tmp_path):
    def write_file(rows, path):
        rows.sort("article_id", descending=True).group_by("customer_id").agg(pl.all()).write_parquet(path)

    assert_import_keeps_order([1.0] * 60, write_file, tmp_path / "lists.parquet")
