"""The commands that download from Kaggle, and validate and send a submission."""

from pathlib import Path
from typing import Annotated

import typer

from hmrec.cli.options import INPUT, OUTPUT, Input, Output, Timeout

app = typer.Typer()


@app.command("download")
def download_input(
    input_directory: Annotated[Path, typer.Option("--input", metavar="DIR", help="The directory to fill.")] = INPUT,
    photos: Annotated[bool, typer.Option("--photos", help="Also download the photos: about 30 GB.")] = False,
    timeout: Timeout = 4 * 3600,
) -> None:
    """Download the competition's tables."""
    from hmrec.kaggle.download import download_competition

    download_competition(input_directory, photos, timeout)
    print(f"The competition's data is in {input_directory}")


@app.command("check")
def check_submission(file: Path, input_directory: Input = INPUT, output_directory: Output = OUTPUT) -> None:
    """Validate a submission's header, customers and articles."""
    from hmrec.ingest.loading import open_dataset
    from hmrec.kaggle.check import validate_submission

    customer_count = validate_submission(file, open_dataset(input_directory, output_directory))
    print(f"{file} is a valid submission for {customer_count:,} customers.")


@app.command("submit")
def send_submission(
    run: Annotated[str, typer.Argument(metavar="EXP", help="A finished run: its number (005) or its directory.")],
    input_directory: Input = INPUT,
    output_directory: Output = OUTPUT,
    timeout: Timeout = 1800,
) -> None:
    """Validate a run's submission, send it, and print its scores."""
    from hmrec.artifacts.result_directories import find_result
    from hmrec.ingest.loading import open_dataset
    from hmrec.kaggle.submit import submit_result

    result_directory = find_result(run, output_directory)
    entry = submit_result(result_directory, open_dataset(input_directory, output_directory), timeout)
    public, private = ("not published" if entry[board] is None else entry[board] for board in ("public", "private"))
    print(f"Submission {entry['ref']}: public score {public}, private score {private}")
