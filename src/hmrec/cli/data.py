"""The commands that generate or read an input, and clear the cache."""

from pathlib import Path
from typing import Annotated

import typer

from hmrec.cli.options import INPUT, OUTPUT, Input, Output

app = typer.Typer()
_PHOTO_SIZE = (128, 192)  # width, height


@app.command("generate")
def generate_input(
    directory: Annotated[Path, typer.Argument(metavar="DIR")],
    scale: Annotated[float, typer.Option(metavar="X", help="1 is the competition's size.")] = 0.01,
    seed: Annotated[int, typer.Option(min=0, metavar="N")] = 0,
    days: Annotated[int, typer.Option(min=1, max=3650, metavar="N")] = 734,
    photos: Annotated[bool, typer.Option("--photos", help="Also draw a small image of each article.")] = False,
    events: Annotated[bool, typer.Option("--events", help="Also write views, favourites, carts and returns.")] = False,
) -> None:
    """Generate a synthetic shop in the competition's layout."""
    from hmrec.synthetic import generate_shop

    generate_shop(directory, scale, seed, days, _PHOTO_SIZE if photos else None, events)
    print(f"Generated a synthetic shop in {directory}")


@app.command("prepare")
def prepare_input(input_directory: Input = INPUT, output_directory: Output = OUTPUT) -> None:
    """Read and validate the tables. Other commands do so themselves."""
    from hmrec.ingest.loading import open_dataset

    dataset = open_dataset(input_directory, output_directory)
    event_count = f"{len(dataset.events.rows):,} events, " if dataset.events else ""
    print(
        f"{len(dataset.transactions):,} purchases, {event_count}{len(dataset.customer_ids):,} customers, "
        f"{dataset.articles.get_visible_count(dataset.day_count):,} articles, "
        f"{dataset.first_date} to {dataset.get_date(dataset.day_count - 1)}; fingerprint {dataset.fingerprint}"
    )


@app.command("clean")
def clear_cache(output_directory: Output = OUTPUT) -> None:
    """Delete the cache. Inputs and results stay."""
    from hmrec.cache.store import CACHE_DIRECTORY_NAME, Cache

    freed_bytes = Cache(output_directory / CACHE_DIRECTORY_NAME).clear()
    print(f"Freed {freed_bytes / 1e6:,.0f} MB")
