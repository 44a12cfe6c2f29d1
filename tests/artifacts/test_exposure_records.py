import gzip
import shutil

import polars as pl
import pytest
from helpers import ROOT, create_dataset, get_directory_arguments, run_cli

from hmrec.errors import UserError


def create_input(directory, day_count):
    create_dataset(
        directory,
        [(day, f"c{index}", f"a{(day * index + index) % 23}") for day in range(day_count) for index in range(20)],
    )
    return directory


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    """Runs, a blend, an import and an export of input/ in output/; and a run on 7 more days in later_output/."""
    root = tmp_path_factory.mktemp("leakage")
    output_directory = root / "output"
    cli_arguments = get_directory_arguments(create_input(root / "input", 35), output_directory)
    run_cli("run", "001", "--name", "run", *cli_arguments)
    run_cli(
        "run", "001", "--name", "popular", "--set=without=repurchase", "--set=sort_by.sources=popular", *cli_arguments
    )
    run_cli("blend", "run", "popular", "--fit", "--name", "fit", *cli_arguments)
    files = "--validation", output_directory / "run/validation.csv", "--test", output_directory / "run/submission.csv"
    run_cli("import", "imported", *files, *cli_arguments)
    for suffix in ("csv", "parquet"):
        run_cli("predict", "--exp", "run", "--count", 5, "--to", root / f"lists.{suffix}", *cli_arguments)
    run_cli("export", "001", *cli_arguments)
    run_cli(
        "run", "001", "--name", "run", *get_directory_arguments(create_input(root / "later", 42), root / "later_output")
    )
    return root


def assert_rejected(path, input_directory, output_directory):
    for command in (("score", path), ("import", "leaked", "--validation", path)):
        with pytest.raises(UserError, match="would leak"):
            run_cli(*command, *get_directory_arguments(input_directory, output_directory))


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
@pytest.mark.parametrize(
    "stem", ["output/run/submission", "output/blend_fit/submission", "output/imported/submission", "lists"]
)
def test_renamed_or_compressed_copy_is_rejected(stem, suffix, root, tmp_path):
    content = (root / f"{stem}.{suffix}").read_bytes()
    for name, file_content in ((f"copy.{suffix}", content), ("copy.gz", gzip.compress(content))):
        (tmp_path / name).write_bytes(file_content)
        assert_rejected(tmp_path / name, root / "input", root / "output")


@pytest.mark.parametrize(
    "name",
    [
        "output/run/submission.csv",
        "output/run/submission.parquet",
        "lists.csv",
        "later_output/run/validation.csv",
        "later_output/run/validation.parquet",
        "output/export/001_baseline/test",
    ],
)
def test_file_of_another_output_directory_is_rejected(name, root, tmp_path):
    # lists.csv is beside no record, so it needs the output directory that `predict` used.
    assert_rejected(root / name, root / "input", root / "output" if name == "lists.csv" else tmp_path)


@pytest.mark.parametrize(
    "name",
    [
        "output/run/submission.parquet",
        "output/blend_fit/submission.parquet",
        "output/imported/submission.parquet",
        "lists.parquet",
    ],
)
def test_parquet_metadata_identifies_part_without_any_record(name, root, tmp_path):
    (tmp_path / "parts").mkdir()
    shutil.copy(root / "output/run/validation.parquet", tmp_path / "parts/0.parquet")
    shutil.copy(root / name, tmp_path / "parts/1.parquet")
    assert_rejected(tmp_path / "parts", root / "input", tmp_path / "output")


def test_submission_that_was_split_and_rewritten_is_rejected(root, tmp_path):
    for index, part in enumerate(pl.read_parquet(root / "output/run/submission.parquet").iter_slices(8)):
        part.write_parquet(tmp_path / f"{index}.parquet")
    assert_rejected(tmp_path, root / "input", root / "output")


@pytest.mark.parametrize(("archive", "name"), [("format1.zip", "counted"), ("format2.zip", "blend_both")])
def test_file_moved_out_of_archived_result_of_older_format_is_rejected(archive, name, tmp_path):
    shutil.unpack_archive(ROOT / "tests/artifacts" / archive, tmp_path)
    (tmp_path / "output/archive").mkdir()
    directory = (tmp_path / "output" / name).rename(tmp_path / "output/archive/old.1")
    for suffix in ("csv", "parquet"):
        path = (directory / f"submission.{suffix}").rename(tmp_path / f"moved.{suffix}")
        assert_rejected(path, tmp_path / "input", tmp_path / "output")


def test_scores_for_exported_test_table_are_rejected_and_for_validation_accepted(root, tmp_path):
    export = root / "output/export/001_baseline"
    for split in ("test", "validation"):
        (part,) = (export / split).iterdir()
        scores = pl.read_parquet(part).with_columns(score="fused_score")
        csv_file = tmp_path / f"{split}.csv"
        parquet_file = tmp_path / part.name
        scores.write_csv(csv_file)
        scores.select("customer_id", "article_id", "score").write_parquet(parquet_file)
        for path in (csv_file, parquet_file):
            if split == "test":
                assert_rejected(path, root / "input", root / "output")
            else:
                assert "MAP@12" in run_cli(
                    "import", "custom", "--validation", path, *get_directory_arguments(root / "input", tmp_path)
                )


def test_submission_is_scored_on_week_that_it_predicts(root):
    cli_arguments = get_directory_arguments(root / "later", root / "output")
    assert "tuned on this period" not in run_cli("score", root / "output/blend_fit/submission.csv", *cli_arguments)
    assert "MAP@12" in run_cli("import", "earlier", "--validation", root / "lists.parquet", *cli_arguments)


def test_copies_and_imports_of_fitted_blend_are_reported_as_tuned(root, tmp_path):
    cli_arguments = get_directory_arguments(root / "input", root / "output")
    blend = root / "output/blend_fit"
    for path in (blend / "validation.csv", shutil.copy(blend / "validation.csv", tmp_path / "copy.csv")):
        assert "tuned on this period" in run_cli("score", path, *cli_arguments)
    assert "tuned on this period" not in run_cli("score", root / "output/run/validation.csv", *cli_arguments)
    cli_arguments = get_directory_arguments(root / "input", tmp_path / "output")
    copy = shutil.copy(blend / "validation.parquet", tmp_path / "copy.parquet")
    assert "tuned on this period" in run_cli("import", "copy", "--validation", copy, *cli_arguments)
    assert "tuned on this period" in run_cli("score", tmp_path / "output/copy/validation.csv", *cli_arguments)


def test_truncated_record_does_not_invalidate_other_records(root, tmp_path):
    cli_arguments = get_directory_arguments(root / "input", tmp_path)
    (tmp_path / "predicted.jsonl").write_bytes(b'\xff\n{"sha256": "0a1')
    run_cli("predict", "--exp", root / "output/run", "--count", 3, "--to", tmp_path / "lists.csv", *cli_arguments)
    assert_rejected(tmp_path / "lists.csv", root / "input", tmp_path)
    assert "MAP@12" in run_cli("score", root / "output/run/validation.csv", *cli_arguments)


def test_no_file_is_published_without_its_record(root, tmp_path):
    (tmp_path / "output/predicted.jsonl").mkdir(parents=True)
    cli_arguments = get_directory_arguments(root / "input", tmp_path / "output")
    with pytest.raises(IsADirectoryError):
        run_cli("predict", "--exp", root / "output/run", "--to", tmp_path / "lists.csv", *cli_arguments)
    assert [path.name for path in tmp_path.iterdir()] == ["output"]
