import json
import shutil
from pathlib import Path

import pytest
from helpers import get_directory_arguments, read_json, run_cli

from hmrec.artifacts.content_models import publish_model, read_verified_model_report, resolve_initial_backbone
from hmrec.artifacts.layout import write_report
from hmrec.artifacts.manifest import verify_files
from hmrec.artifacts.publishing import publish_directory, read_identity
from hmrec.errors import UserError
from hmrec.io.checksums import compute_checksums

VALIDATION = {"metrics.json": {"map12": 0.5, "seconds": 1}, "validation.csv": "v", "id_maps/articles": "a"}
RUN = VALIDATION | {"submission.csv": "s", "submission_model/1/model.txt": "m", "side_files/stock.csv": "f"}
BACKTEST = {"backtest.json": {"weeks": 1}, "backtest_buyers.parquet": "b"}


def publish_files(output_directory, files, identity="first"):
    with publish_directory(output_directory / "result", identity, output_directory) as staging_directory:
        for name, content in files.items():
            path = staging_directory / name
            path.parent.mkdir(parents=True, exist_ok=True)
            if isinstance(content, dict):
                write_report(path, content)
            else:
                path.write_text(content)
    return output_directory / "result"


def list_archive(output_directory):
    return sorted(output_directory.glob("archive/*"))


def truncate_file(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])


@pytest.fixture
def format2_root(tmp_path):
    shutil.unpack_archive(Path(__file__).with_name("format2.zip"), tmp_path)
    return tmp_path


@pytest.mark.parametrize(
    ("steps", "archive_count"),
    [
        ([RUN, BACKTEST], 0),
        ([BACKTEST, VALIDATION, RUN], 0),
        ([RUN, RUN | {"metrics.json": {"map12": 0.5, "seconds": 9}}, VALIDATION], 0),
        ([RUN, VALIDATION | {"validation.csv": "other"}], 1),
        ([RUN, BACKTEST, BACKTEST | {"backtest.json": {"weeks": 2}}], 1),
    ],
)
def test_manifest_lists_merged_files_and_only_loss_is_archived(steps, archive_count, tmp_path):
    directory = publish_files(tmp_path, steps[0])
    unlisted = ["notes.txt", "report.html", "leaderboard.json"]
    for name in unlisted:
        (directory / name).write_text("unlisted")
    for files in steps[1:]:
        publish_files(tmp_path, files)
    manifest = read_json(directory / "manifest.json")
    checksums = compute_checksums(directory)
    assert manifest["files"] == {name: checksums[name] for files in steps for name in files}
    assert checksums.keys() - manifest["files"].keys() == {"manifest.json", *unlisted}
    assert (manifest["format"], "polars" in manifest["versions"]) == (3, True)
    assert len(list_archive(tmp_path)) == archive_count


def test_another_identity_is_not_merged_and_is_archived_only_if_it_differs(tmp_path):
    publish_files(tmp_path, RUN)
    directory = publish_files(tmp_path, RUN, "second")
    assert (read_identity(directory), list_archive(tmp_path)) == ("second", [])
    publish_files(tmp_path, BACKTEST, "third")
    assert compute_checksums(directory).keys() == {"manifest.json", *BACKTEST}
    assert compute_checksums(*list_archive(tmp_path)).keys() == {"manifest.json", *RUN}


def test_edited_file_is_archived(tmp_path):
    (publish_files(tmp_path, RUN) / "submission.csv").write_text("edited")
    publish_files(tmp_path, RUN)
    assert [(path / "submission.csv").read_text() for path in list_archive(tmp_path)] == ["edited"]


@pytest.mark.parametrize("name", ["submission_model/1/model.txt", "metrics.json", "manifest.json"])
@pytest.mark.parametrize(("damage", "problem"), [(truncate_file, "damaged"), (Path.unlink, "missing")])
def test_damage_is_reported_and_new_run_repairs_it(name, damage, problem, tmp_path):
    directory = publish_files(tmp_path, RUN)
    damage(directory / name)
    with pytest.raises(UserError, match=f"{name} is {problem}"):
        verify_files(directory, "submission_model", "metrics.json")
    verify_files(publish_files(tmp_path, RUN))


def test_merge_keeps_damage_detectable_and_only_given_names_are_verified(tmp_path):
    (publish_files(tmp_path, RUN) / "submission.csv").write_text("edited")
    directory = publish_files(tmp_path, VALIDATION | {"validation.csv": "other"})
    verify_files(directory, "validation.csv", "submission_model")
    with pytest.raises(UserError, match=r"submission\.csv is damaged"):
        verify_files(directory, "submission.csv")


def test_foreign_manifest_does_not_mark_directory_as_result(tmp_path):
    (tmp_path / "result").mkdir()
    (tmp_path / "result/manifest.json").write_text(json.dumps({"format": 3, "files": {"a": "b"}}))
    verify_files(tmp_path / "result")
    with pytest.raises(UserError, match="neither empty nor an hmrec result"):
        publish_files(tmp_path, RUN)


def test_older_format_is_not_verified_and_never_merged(format2_root):
    output_directory = format2_root / "output"
    directory = (output_directory / "trained").rename(output_directory / "result")
    verify_files(directory, "submission_model")
    checksums = compute_checksums(directory)
    publish_files(output_directory, BACKTEST, read_json(directory / "metrics.json")["identity"])
    assert compute_checksums(directory).keys() == {"manifest.json", *BACKTEST}
    assert compute_checksums(*list_archive(output_directory)) == checksums


@pytest.mark.parametrize("result_name", ["mine", "current"])
@pytest.mark.parametrize(("command", "name"), [("blend", "submission"), ("compare", "validation_buyers")])
def test_blend_and_compare_name_damaged_table(result_name, command, name, format2_root):
    cli_arguments = get_directory_arguments(format2_root / "input", format2_root / "output")
    run_cli("blend", "mine", "trained", "--name", "current", *cli_arguments)
    (format2_root / "output/blend_current").rename(format2_root / "output/current")
    truncate_file(format2_root / f"output/{result_name}/{name}.parquet")
    with pytest.raises(UserError, match=rf"{result_name}/{name}\.parquet is damaged"):
        run_cli(command, "trained", result_name, *cli_arguments)


def test_content_model_is_verified_unless_its_format_has_no_manifest(tmp_path):
    publish_model(
        "tagger", tmp_path, lambda directory: {"size": (directory / "model.safetensors").write_text("weights")}
    )
    assert read_verified_model_report("tagger", tmp_path, "hmrec tag fit")["size"] == 7
    truncate_file(tmp_path / "tagger/model.safetensors")
    for open_model in (
        lambda: read_verified_model_report("tagger", tmp_path, ""),
        lambda: resolve_initial_backbone(None, tmp_path),
    ):
        with pytest.raises(UserError, match=r"model\.safetensors is damaged"):
            open_model()
    (tmp_path / "tagger/manifest.json").unlink()
    (tmp_path / "tagger/model.json").write_text('{"format": 2}')
    assert read_verified_model_report("tagger", tmp_path, "hmrec tag fit") == {"format": 2}
