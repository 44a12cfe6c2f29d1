import io
import zipfile

import pytest
from helpers import TABLE_FILES, TRANSACTIONS_FILE, run_cli

from hmrec.errors import UserError


def create_zip(files):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


@pytest.fixture
def served_files(kaggle, input_directory):
    """The tables by file name. The server has the transactions zipped, as Kaggle does."""
    files = {name: (input_directory / name).read_bytes() for name in TABLE_FILES}
    kaggle.files = {name: content for name, content in files.items() if name != TRANSACTIONS_FILE}
    kaggle.files[f"{TRANSACTIONS_FILE}.zip"] = create_zip({TRANSACTIONS_FILE: files[TRANSACTIONS_FILE]})
    kaggle.files["everything.zip"] = create_zip(files | {"images/010/0108775015.jpg": b"photo"})
    return files


def read_files(directory):
    return {
        path.relative_to(directory).as_posix(): path.read_bytes() for path in directory.rglob("*") if path.is_file()
    }


def test_download_fetches_tables_once_and_photos_on_request(kaggle, served_files, tmp_path):
    for _ in range(2):
        run_cli("download", "--input", tmp_path / "data")
    assert read_files(tmp_path / "data") == served_files
    assert len(kaggle.calls) == 4
    run_cli("download", "--input", tmp_path / "data", "--photos")
    assert read_files(tmp_path / "data") == served_files | {"images/010/0108775015.jpg": b"photo"}


def test_download_completes_truncated_table(served_files, input_copy):
    (input_copy / TRANSACTIONS_FILE).write_bytes(served_files[TRANSACTIONS_FILE][:-40])
    run_cli("download", "--input", input_copy)
    assert read_files(input_copy) == served_files


def test_download_keeps_unrelated_file(served_files, input_copy):
    custom_content = b"when,who,what\n2020-01-01,a,b\n"
    (input_copy / TRANSACTIONS_FILE).write_bytes(custom_content)
    with pytest.raises(UserError, match="Move it away"):
        run_cli("download", "--input", input_copy)
    assert (input_copy / TRANSACTIONS_FILE).read_bytes() == custom_content
    (input_copy / TRANSACTIONS_FILE).unlink()
    run_cli("download", "--input", input_copy)
    assert read_files(input_copy) == served_files


def test_damaged_download_leaves_no_file(kaggle, served_files, tmp_path):
    kaggle.files[f"{TRANSACTIONS_FILE}.zip"] = kaggle.files[f"{TRANSACTIONS_FILE}.zip"][:500]
    with pytest.raises(UserError, match="arrived damaged"):
        run_cli("download", "--input", tmp_path / "data")
    assert not read_files(tmp_path / "data")


@pytest.mark.parametrize(
    "response", [(403, {}), (403, {"code": 403, "message": "Denied"}), (200, {"code": 403, "message": "Denied"})]
)
def test_status_403_advises_accepting_rules(response, kaggle, tmp_path):
    kaggle.responses["DownloadDataFile"] = response
    with pytest.raises(UserError, match="Accept the rules at"):
        run_cli("download", "--input", tmp_path / "data")


def test_expired_token_with_json_body_advises_login(kaggle, monkeypatch, tmp_path):
    monkeypatch.setenv("KAGGLE_API_TOKEN", "made-up-token")
    kaggle.responses["IntrospectToken"] = 401, {"code": 401, "message": "Expired"}
    with pytest.raises(UserError, match="kaggle auth login"):
        run_cli("download", "--input", tmp_path / "data")


def test_missing_credentials_advise_login(kaggle, monkeypatch, tmp_path):
    monkeypatch.delenv("KAGGLE_KEY")
    kaggle.responses["DownloadDataFile"] = 401, {}
    with pytest.raises(UserError, match="kaggle auth login"):
        run_cli("download", "--input", tmp_path / "data")
