"""`hmrec look`: the commands of the looks model, which scores how well articles complement each other."""

import json
from dataclasses import asdict
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from hmrec.cli import text
from hmrec.cli.options import INPUT, OUTPUT, Count, Input, Json, Output
from hmrec.cli.photos import BackboneOption, MinConfidenceOption
from hmrec.content import LOOKS_DIRECTORY
from hmrec.content.detection import MIN_GARMENT_CONFIDENCE
from hmrec.errors import UserError

if TYPE_CHECKING:
    from hmrec.content.looks.model import Suggestion

SheetOption = Annotated[
    Path | None,
    typer.Option("--sheet", metavar="FILE", help="Also write a contact sheet of the results to a .jpg or .png file."),
]
_SUGGESTION_COLUMNS = "article", "name", "score"
_TEXT_COLUMN_COUNT = 2  # the first columns, which are left-aligned

app = typer.Typer(name="look", help="Find complementary articles by their photos.", no_args_is_help=True)


@app.command("fit")
def fit_model(
    input_directory: Input = INPUT,
    output_directory: Output = OUTPUT,
    backbone_name: BackboneOption = None,
    until: Annotated[
        datetime | None, typer.Option(formats=["%Y-%m-%d"], metavar="DATE", help="The last day to train on.")
    ] = None,
    worn_directory: Annotated[
        Path | None,
        typer.Option("--worn", metavar="DIR", help="Also train on the top and the bottom in each photo under DIR."),
    ] = None,
) -> None:
    """Train the looks model on the photos of articles that were bought together."""
    from hmrec.data.snapshot import take_snapshot
    from hmrec.ingest.loading import open_dataset
    from hmrec.workflows.looks import fit_and_publish_looks, open_looks_model

    dataset = open_dataset(input_directory, output_directory)
    cutoff = dataset.get_cutoff_after(until.date() if until else None)
    snapshot = take_snapshot(dataset.with_unsold(cutoff), cutoff)
    fit_and_publish_looks(snapshot, output_directory, backbone_name, worn_directory)
    # Opening the model caches the articles' embeddings, so that later commands do not load TensorFlow.
    open_looks_model(input_directory, output_directory)
    print(f"Looks: {output_directory / LOOKS_DIRECTORY}")


@app.command("suggest")
def suggest_articles(
    article: str,
    count: Count = 12,
    sheet_path: SheetOption = None,
    as_json: Json = False,
    input_directory: Input = INPUT,
    output_directory: Output = OUTPUT,
) -> None:
    """List the articles that best complement an article."""
    from hmrec.content.looks.contact_sheet import load_article_tiles, write_contact_sheet
    from hmrec.workflows.looks import open_looks_model

    model = open_looks_model(input_directory, output_directory)
    suggestions = model.suggest_articles(article, count)
    if sheet_path:
        article_ids = [article, *(suggestion.article_id for suggestion in suggestions)]
        write_contact_sheet(sheet_path, [load_article_tiles(model.article_metadata, article_ids)])
    if as_json:
        print(json.dumps([asdict(suggestion) for suggestion in suggestions]))
    else:
        print(text.format_table(_SUGGESTION_COLUMNS, list(map(_format_suggestion, suggestions)), _TEXT_COLUMN_COUNT))


@app.command("score")
def score_pairs(
    pairs_path: Annotated[Path, typer.Argument(metavar="PAIRS.csv")],
    input_directory: Input = INPUT,
    output_directory: Output = OUTPUT,
) -> None:
    """Print the columns article_id and other_id with a score, as CSV."""
    from hmrec.workflows.looks import open_looks_model

    scored_pairs = open_looks_model(input_directory, output_directory).score_pair_file(pairs_path)
    print(scored_pairs.write_csv(float_precision=6), end="")


@app.command("find")
def find_articles(
    photo: Path,
    count: Count = 6,
    sheet_path: SheetOption = None,
    min_confidence: MinConfidenceOption = MIN_GARMENT_CONFIDENCE,
    as_json: Json = False,
    input_directory: Input = INPUT,
    output_directory: Output = OUTPUT,
) -> None:
    """List the articles most similar to each garment in a photo of a dressed person."""
    if sheet_path and sheet_path.exists() and sheet_path.samefile(photo):
        raise UserError(f"--sheet {sheet_path} would overwrite the photo {photo}. Choose another file name.")
    from hmrec.content.looks.contact_sheet import Tile, load_article_tiles, write_contact_sheet
    from hmrec.content.looks.photo_search import find_similar_articles
    from hmrec.workflows.detector import locate_detector
    from hmrec.workflows.looks import open_looks_model

    model = open_looks_model(input_directory, output_directory)
    matches = find_similar_articles(photo, model, locate_detector(output_directory), count, min_confidence)
    if sheet_path and matches:
        tile_groups = []
        for match in matches:
            article_tiles = load_article_tiles(
                model.article_metadata, [article.article_id for article in match.articles]
            )
            tile_groups.append([Tile(match.crop, match.detection.label), *article_tiles])
        write_contact_sheet(sheet_path, tile_groups)
    if as_json:
        records = [asdict(match.detection) | {"articles": list(map(asdict, match.articles))} for match in matches]
        print(json.dumps(records))
    elif matches:
        rows = [
            (match.detection.label, *_format_suggestion(article)) for match in matches for article in match.articles
        ]
        print(text.format_table(("garment", *_SUGGESTION_COLUMNS), rows, 1 + _TEXT_COLUMN_COUNT))
    else:
        print(f"No garment was detected in {photo}.")


def _format_suggestion(suggestion: "Suggestion") -> tuple[str, ...]:
    return suggestion.article_id, suggestion.name, f"{suggestion.score:.3f}"
