"""`hmrec tag`: the commands of the tagger, which predicts an article's attributes from its photo."""

from pathlib import Path
from typing import Annotated

import typer

from hmrec.cli import text
from hmrec.cli.options import INPUT, OUTPUT, Input, Output
from hmrec.cli.photos import PhotosArgument, print_photo_predictions
from hmrec.content import DEFAULT_PHOTO_MODEL, TAGGER_DIRECTORY

app = typer.Typer(name="tag", help="Predict an article's attributes from its photo.", no_args_is_help=True)


@app.command("fit")
def fit_model(
    input_directory: Input = INPUT,
    output_directory: Output = OUTPUT,
    backbone_name: Annotated[
        str, typer.Option("--weights", metavar="MODEL", help="A ResNet on Hugging Face, or a directory.")
    ] = DEFAULT_PHOTO_MODEL,
    epochs: Annotated[
        float | None,
        typer.Option(min=0.01, max=1000, metavar="N", help="[default: 12, limited to 120,000 training samples]"),
    ] = None,
    hold_out: Annotated[
        int | None,
        typer.Option(min=2, metavar="N", help="Hold out the product codes divisible by N, and evaluate on them."),
    ] = None,
) -> None:
    """Train a tagger to predict five columns of articles.csv from the photos."""
    from hmrec.workflows.tagger import fit_and_publish_tagger

    report = fit_and_publish_tagger(input_directory, output_directory, backbone_name, epochs, hold_out)
    if hold_out:
        header = f"{report['held_out_photos']:,} held-out photos", "accuracy"
        rows = [(attribute, f"{accuracy:.3f}") for attribute, accuracy in report["accuracy"].items()]
        print(text.format_table(header, rows), end="\n\n")
    print(f"Tagger: {output_directory / TAGGER_DIRECTORY}")


@app.command("predict")
def predict_tags(photos: PhotosArgument, output_directory: Output = OUTPUT) -> None:
    """Print the predicted attributes of each photo as a JSON line, in argument order."""
    from hmrec.workflows.tagger import open_tagger

    print_photo_predictions(photos, open_tagger(output_directory).predict_tags(list(map(Path, photos))))
