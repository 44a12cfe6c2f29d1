"""Times hmrec's commands on a generated dataset, each in a new process."""

import datetime
import json
import mmap
import shutil
import subprocess
import sys
from itertools import islice
from pathlib import Path

from bench.timing import Measurement, Measurements, time_hmrec, time_python
from bench.workspace import Workspace
from hmrec.data.schema import GENERATED_FIRST_DATE
from hmrec.synthetic import FULL_DAY_COUNT

_RESULT_NAME = "005_blend"
_APPENDED_DAYS = 7
_SUBSCRIBER_STRIDE = 10

_PANDAS_SCRIPT = """
import sys, pandas
transactions = pandas.read_csv(sys.argv[1], dtype={"article_id": str})
for column in ("t_dat", "customer_id", "article_id"):
    transactions[column] = pandas.factorize(transactions[column])[0]
"""
_EXTERNAL_SCORES_SCRIPT = """
import sys, polars
export_directory, output_directory = sys.argv[1:]
for split in ("validation", "test"):
    table = polars.scan_parquet(f"{export_directory}/{split}")
    table.select("customer_id", "article_id", score="fused_score").sink_parquet(f"{output_directory}/{split}.parquet")
"""
_FRAME_FEATURE_SCRIPT = """
import sys, dataclasses, hmrec, polars as pl
def count_section_purchases(snapshot):
    sections = snapshot.frames.articles.select("article_id", "section_no")
    purchases = snapshot.frames.recent(90).join(sections, on="article_id")
    return purchases.group_by("customer_id", "section_no").agg(section_purchases=pl.len())
experiment = dataclasses.replace(hmrec.load_experiment("001"), features=[count_section_purchases])
hmrec.run(experiment, *sys.argv[1:], name="frame_feature")
"""


def time_commands(scratch_directory: Path, scale: float, seed: int, include_expensive: bool) -> Measurements:
    """Generate a dataset with `scale` and `seed` in `scratch_directory`, and yield each command's measurement.

    `include_expensive` adds retraining, export and import, and the commands on an input with an appended week.
    """
    workspace = Workspace(scratch_directory)
    transactions_path = workspace.input_directory / "transactions_train.csv"
    yield "`--help`", time_hmrec("--help")
    options = f"--scale={scale}", f"--seed={seed}", f"--days={FULL_DAY_COUNT + _APPENDED_DAYS}"
    yield "`generate`", time_hmrec("generate", workspace.input_directory, *options)
    last_week_rows = _truncate_transactions(
        transactions_path, GENERATED_FIRST_DATE + datetime.timedelta(FULL_DAY_COUNT)
    )
    yield "pandas: `read_csv` and `factorize`, transactions only", time_python("-c", _PANDAS_SCRIPT, transactions_path)
    yield "`prepare`", workspace.time_command("prepare")
    yield "`prepare` again", workspace.time_command("prepare")
    shutil.rmtree(workspace.output_directory)

    yield "`run 005`, cold cache", workspace.time_command("run", "005")
    for stage, seconds in workspace.read_stage_seconds(_RESULT_NAME).items():
        yield f"stage: {stage}", Measurement(seconds)
    yield from _time_commands_after_run(workspace)
    if include_expensive:
        yield from _time_expensive_commands(workspace)
        with transactions_path.open("ab") as file:
            file.write(last_week_rows)
        yield from _time_appended_week(workspace)
    yield "`clean`", time_hmrec("clean", "--output", workspace.output_directory)


def _truncate_transactions(path: Path, first_removed_date: datetime.date) -> bytes:
    """Remove the rows from `first_removed_date` on from the date-sorted CSV file `path`, and return them."""
    last_retained_date = first_removed_date - datetime.timedelta(1)
    with path.open("r+b") as file:
        with mmap.mmap(file.fileno(), 0) as contents:
            last_row_offset = contents.rfind(f"\n{last_retained_date}".encode()) + 1
        file.seek(last_row_offset)
        end_offset = last_row_offset + len(file.readline())
        removed_rows = file.read()
        file.truncate(end_offset)
    return removed_rows


def _time_commands_after_run(workspace: Workspace) -> Measurements:
    """Time the commands that use the result or the cache of `run 005`."""
    directories = workspace.input_directory, workspace.output_directory
    submission_path = workspace.output_directory / _RESULT_NAME / "submission.csv"
    with submission_path.open() as file:
        file.readline()  # the header
        customer_id, prediction = file.readline().split(",")
    yield "`recommend`", workspace.time_command("recommend", customer_id)
    latencies = json.loads(subprocess.check_output([sys.executable, "-m", "bench.api", *directories]))
    for label, seconds in latencies.items():
        yield label, Measurement(seconds)
    yield "`similar`", workspace.time_command("similar", prediction.split()[0])
    yield from _time_shop_commands(workspace, submission_path, prediction.split()[0])
    yield "`report 005`", workspace.time_command("report", "005")
    yield "`check`", workspace.time_command("check", submission_path)
    sample_path = workspace.input_directory / "sample_submission.csv"
    yield "`score` of a whole submission", workspace.time_command("score", sample_path)
    yield "`run 001`", workspace.time_command("run", "001")
    yield (
        "`hmrec.run` of 001, with a customer-by-category frame feature",
        time_python("-c", _FRAME_FEATURE_SCRIPT, *directories),
    )
    yield "`compare 001 005`", workspace.time_command("compare", "001", "005")
    yield "`blend 001 005`", workspace.time_command("blend", "001", "005")
    yield "`backtest 001 --weeks 4`", workspace.time_command("backtest", "001", "--weeks", 4)


def _time_shop_commands(workspace: Workspace, submission_path: Path, article_id: str) -> Measurements:
    """Time the commands of docs/weekly.md, with the lists in `submission_path` as last week's picks."""
    subscribers_path = workspace.directory / "subscribers.txt"
    with submission_path.open() as submission, subscribers_path.open("w") as subscribers:
        subscribers.writelines(f"{row.partition(',')[0]}\n" for row in islice(submission, 1, None, _SUBSCRIBER_STRIDE))
    picks_path = workspace.directory / "picks.csv"
    predict = "predict", "--to", picks_path, "--long", "--columns", "prod_name,product_type_name"
    rules = "--exclude-bought", "--max-per", "product=1", "--where", "colour_group_code>=2"
    yield "`predict --long` with rules, for all customers", workspace.time_command(*predict, *rules)
    yield (
        f"the same for 1 in {_SUBSCRIBER_STRIDE} customers, with everyone's earlier picks excluded",
        workspace.time_command(*predict, *rules, "--customers", subscribers_path, "--exclude", picks_path),
    )
    audience_path = workspace.directory / "audience.csv"
    yield "`audience`", workspace.time_command("audience", article_id, "--count", 10_000, "--to", audience_path)
    yield "`similar --all`", workspace.time_command("similar", "--all", "--to", workspace.directory / "similar.csv")


def _time_expensive_commands(workspace: Workspace) -> Measurements:
    yield (
        "`run 005 --validate-only`, a setting of the Transformer changed",
        workspace.time_command("run", "005", "--validate-only", "--set", "transformer.learning_rate=0.004"),
    )
    yield "`export 005`, with the test table", workspace.time_command("export", "005")
    export_directory = workspace.output_directory / "export"
    time_python("-c", _EXTERNAL_SCORES_SCRIPT, export_directory / _RESULT_NAME, workspace.directory)
    options = [f"--{split}={workspace.directory / split}.parquet" for split in ("validation", "test")]
    yield "`import` of a score for each exported row", workspace.time_command("import", "external", *options)
    shutil.rmtree(export_directory)


def _time_appended_week(workspace: Workspace) -> Measurements:
    # A copy of the result in another output directory has no cache.
    uncached_directory = workspace.directory / "uncached"
    shutil.copytree(workspace.output_directory / _RESULT_NAME, uncached_directory / _RESULT_NAME)
    options = "--input", workspace.input_directory, "--output", uncached_directory
    yield (
        "`predict`, with a week added and no cache",
        time_hmrec("predict", "--to", workspace.directory / "recommendations.csv", *options),
    )
    yield "`run 005`, with that week added", workspace.time_command("run", "005")
