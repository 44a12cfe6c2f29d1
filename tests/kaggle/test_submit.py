import gzip
import signal

import psutil
import pytest
from helpers import TRANSACTIONS_FILE, get_directory_arguments, read_json, run_cli, run_cli_process

from hmrec.errors import UserError
from hmrec.kaggle.client import run_client


@pytest.fixture
def cli_arguments(input_copy, tmp_path):
    """The --input and --output of a finished run of 001."""
    run_cli("run", "001", *get_directory_arguments(input_copy, tmp_path))
    return get_directory_arguments(input_copy, tmp_path)


@pytest.fixture
def submission(cli_arguments, tmp_path):
    return tmp_path / "001_baseline/submission.csv"


def test_submit_uploads_once_and_records_both_scores(kaggle, cli_arguments, submission):
    assert not kaggle.calls
    for _ in range(2):
        assert "public score 0.03, private score 0.04" in run_cli("submit", "001", *cli_arguments)
    assert [gzip.decompress(upload) for upload in kaggle.uploads] == [submission.read_bytes()]
    local_map12 = read_json(submission.with_name("metrics.json"))["map12"]
    description = kaggle.get_requests("CreateSubmission")[0]["submissionDescription"]
    assert description == f"001_baseline local MAP@12 {local_map12:.5f}"
    assert run_cli("compare", *cli_arguments).splitlines()[1].split()[-2:] == ["0.03", "0.04"]


def test_score_is_parsed_despite_warnings_and_descriptions(kaggle, cli_arguments, monkeypatch, tmp_path):
    config_directory = tmp_path / "[daily]"
    config_directory.mkdir()
    (config_directory / "kaggle.json").write_text('{"username": "tester", "key": "made-up-secret"}')
    (config_directory / "kaggle.json").chmod(0o644)
    monkeypatch.setenv("KAGGLE_CONFIG_DIR", str(config_directory))
    descriptions = "Basic baseline", "bearer bonds", "why?a=b", "User cancelled", "daily blend", "a\n[{"
    other_submissions = [
        {"ref": ref, "status": "COMPLETE", "description": text} for ref, text in enumerate(descriptions, 1)
    ]
    kaggle.responses["ListSubmissions"] = 403, {}
    assert run_client("submissions", "any", timeout=60).stdout.startswith("Warning")
    with pytest.raises(UserError, match="Accept the rules"):
        run_cli("submit", "001", *cli_arguments)
    kaggle.responses["ListSubmissions"] = {"submissions": other_submissions}
    with pytest.raises(UserError, match="does not list submission 41"):
        run_cli("submit", "001", *cli_arguments)
    kaggle.responses["ListSubmissions"] = {"submissions": [*other_submissions, kaggle.submission]}
    assert "public score 0.03, private score 0.04" in run_cli("submit", "001", *cli_arguments)


FAILURES = [
    ("StartSubmissionUpload", (401, {}), "kaggle auth login"),
    ("StartSubmissionUpload", (403, {}), "Accept the rules"),
    ("StartSubmissionUpload", (403, {"code": 403, "message": "Denied"}), "(?s)Accept the rules.*Denied"),
    ("CreateSubmission", (400, {"code": 400, "message": "Closed\nfor good"}), "(?s)declined the submission.*Closed"),
    ("CreateSubmission", (429, {"code": 429, "message": "Busy"}), "(?s)daily limit.*Busy"),
    ("upload", (400, {}), "upload failed"),
    ("CreateSubmission", (400, {"code": 400, "message": "Your team has used its daily allowance"}), "daily limit"),
    ("CreateSubmission", (429, {}), "daily limit"),
    ("CreateSubmission", {"message": "Hm"}, "did not confirm"),  # the client exits 0
    ("GetSubmission", {"ref": 41, "status": "ERROR", "errorDescription": "Bad row"}, "(?s)could not score.*Bad row"),
    ("ListSubmissions", {}, "does not list submission 41"),  # the client exits 0
    ("ListSubmissions", {"submissions": [{"ref": 41, "status": "ERROR"}]}, "could not score"),  # the client exits 0
]


@pytest.mark.parametrize(("method", "response", "advice"), FAILURES)
def test_each_failure_has_advice(method, response, advice, kaggle, cli_arguments):
    kaggle.responses[method] = response
    with pytest.raises(UserError, match=advice):
        run_cli("submit", "001", *cli_arguments)


def test_score_is_fetched_after_timeout_without_second_upload(kaggle, cli_arguments):
    kaggle.responses["GetSubmission"] = None
    with pytest.raises(UserError, match=r"did not answer in time.*submission 41"):
        run_cli("submit", "001", "--timeout", 5, *cli_arguments)
    assert "0.04" in run_cli("submit", "001", *cli_arguments)
    assert len(kaggle.uploads) == 1


def test_interrupted_client_fails_despite_exit_code_0(kaggle):
    def interrupt_client():
        (client,) = (child for child in psutil.Process().children() if "kaggle" in child.cmdline())
        client.send_signal(signal.SIGINT)

    kaggle.responses["ListSubmissions"] = None
    kaggle.shutdown_event.wait = interrupt_client
    response = run_client("submissions", "any", timeout=60)
    assert not response.succeeded
    assert "interrupted" in str(response.create_error(""))


def test_credentials_are_redacted(kaggle, cli_arguments, monkeypatch):
    monkeypatch.setenv("VERBOSE", "1")
    monkeypatch.setenv("KAGGLE_API_TOKEN", "made-up-token")
    kaggle.responses["CreateSubmission"] = 400, {"code": 400, "message": "Who is made-up-token or made-up-secret?"}
    process = run_cli_process("submit", "001", *cli_arguments)
    assert process.returncode == 1
    assert "Who is *** or ***?" in process.stderr
    assert "made-up" not in process.stdout + process.stderr


def test_submit_rejects_generated_modified_or_mismatched_result(
    kaggle, cli_arguments, submission, input_copy, input_directory, results
):
    with pytest.raises(UserError, match="generated data"):
        run_cli("submit", "001", *get_directory_arguments(input_directory, results))
    with pytest.raises(UserError, match="generated data"):
        run_cli("submit", "001", *get_directory_arguments(input_copy, results))
    submission.write_text(submission.read_text().replace(" 0", " 1", 1))
    with pytest.raises(UserError, match=r"not the file that metrics\.json describes"):
        run_cli("submit", "001", *cli_arguments)
    (input_copy / TRANSACTIONS_FILE).write_text(
        "".join((input_copy / TRANSACTIONS_FILE).read_text().splitlines(keepends=True)[:-1])
    )
    with pytest.raises(UserError, match="another input"):
        run_cli("submit", "001", *cli_arguments)
    assert not kaggle.calls


def edit_first_row(transform):
    return lambda lines: [lines[0], transform(lines[1]), *lines[2:]]


@pytest.mark.parametrize(
    ("corrupt", "message"),
    [
        (lambda lines: [lines[0].upper(), *lines[1:]], "first line must be exactly"),
        (lambda lines: lines[:-1], "has no row"),
        (lambda lines: [*lines, lines[1]], "is listed twice"),
        (edit_first_row(lambda row: "x" + row), "is not in the sample"),
        (edit_first_row(lambda row: row + row[-11:]), "more than 12"),
        (edit_first_row(lambda row: row[:-11] + row[-22:-11]), "an article twice"),
        (edit_first_row(lambda row: row.replace(" 0", " ", 1)), "lacks its leading zero"),
    ],
)
def test_check_rejects_invalid_submission(corrupt, message, results, input_directory, tmp_path):
    valid_path = results / "001_baseline/submission.csv"
    invalid_path = tmp_path / "invalid.csv"
    assert "valid submission" in run_cli("check", valid_path, *get_directory_arguments(input_directory, results))
    invalid_path.write_text("\n".join(corrupt(valid_path.read_text().splitlines())) + "\n")
    with pytest.raises(UserError, match=message):
        run_cli("check", invalid_path, *get_directory_arguments(input_directory, results))
