"""A generator of synthetic data in the competition's layout, with the patterns that the models must learn.

The output for a seed depends on the order of the random draws, so reordering any of them changes it.
"""

import datetime
from collections import deque
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl

from hmrec.data import schema
from hmrec.errors import UserError
from hmrec.io.table_spec import CONFIG_FILE_NAME
from hmrec.runtime.progress import show_progress
from hmrec.synthetic.catalogue import generate_catalogue
from hmrec.synthetic.customers import generate_customers
from hmrec.synthetic.events import EVENT_TYPES, MAX_LEAD_DAYS, PURCHASE_EVENT, EventSimulator
from hmrec.synthetic.manifest import GeneratorManifest
from hmrec.synthetic.photos import write_photos
from hmrec.synthetic.transactions import TransactionSimulator

# The dimensions of the competition's data, which is scale 1.
FULL_CUSTOMER_COUNT = 1_371_980
FULL_ARTICLE_COUNT = 105_542
FULL_DAY_COUNT = 734

MIN_SCALE = 0.0002
MAX_SCALE = 5.0
_EVENT_COLUMN = "event"


def generate_shop(
    directory: Path,
    scale: float,
    seed: int,
    days: int = FULL_DAY_COUNT,
    photos: tuple[int, int] | None = None,
    events: bool = False,
) -> None:
    """Write the four input tables, and optionally a photo of each article.

    Args:
        directory: The destination. Only files from an earlier call are overwritten.
        scale: The number of customers relative to the competition's. The article count grows with its square root.
        seed: The random seed.
        days: The number of days with transactions.
        photos: The (width, height) of the photos, or None to write no photos.
        events: Whether to add about 25 events per purchase, and a shop.toml. The purchases are the same either way.
    """
    if not MIN_SCALE <= scale <= MAX_SCALE:
        raise UserError(
            f"The scale must be from {MIN_SCALE} to {MAX_SCALE:g}, not {scale:g}. The competition's data has scale 1."
        )
    manifest = GeneratorManifest(directory)
    command = f"hmrec generate --scale {scale:g} --seed {seed}{' --events' if events else ''}"
    manifest.prepare_directory(command, replace_photos=bool(photos))

    rng = np.random.default_rng(seed)
    catalogue = generate_catalogue(round(FULL_ARTICLE_COUNT * scale**0.5), days, rng)
    customers = generate_customers(round(FULL_CUSTOMER_COUNT * scale), days, catalogue, rng)
    article_ids = catalogue.table[schema.ARTICLE]
    customer_ids = customers.table[schema.CUSTOMER]
    placeholder_prediction = pl.lit(" ".join(article_ids.head(schema.K))).alias(schema.PREDICTION)
    tables = {
        schema.ARTICLES.stem: catalogue.table,
        schema.CUSTOMERS.stem: customers.table,
        schema.SAMPLE_SUBMISSION.stem: customers.table.select(schema.CUSTOMER, placeholder_prediction),
    }
    for stem, table in tables.items():
        with manifest.create_file(directory / f"{stem}.csv") as file:
            table.write_csv(file)

    if photos:
        write_photos(manifest, catalogue.table, seed, photos)

    daily_rows = _iter_purchases(TransactionSimulator(catalogue, customers, rng), days)
    if events:
        with manifest.create_file(directory / CONFIG_FILE_NAME) as file:
            file.write(f'[transactions]\nevent = "{_EVENT_COLUMN}"\npurchase = ["{PURCHASE_EVENT}"]\n'.encode())
        daily_rows = _add_events(daily_rows, EventSimulator(catalogue, len(customer_ids), rng.spawn(1)[0]))
    # The transactions are written last, so that an interrupted call does not leave a valid input directory.
    with manifest.create_file(directory / f"{schema.TRANSACTIONS.stem}.csv") as file:
        for day, rows in enumerate(daily_rows):
            date = schema.GENERATED_FIRST_DATE + datetime.timedelta(days=day)
            rows.select(
                pl.repeat(date, len(rows), eager=True).alias(schema.DATE),
                customer_ids.gather(rows[schema.CUSTOMER]),
                article_ids.gather(rows[schema.ARTICLE]),
                pl.exclude(schema.CUSTOMER, schema.ARTICLE),
            ).write_csv(file, include_header=day == 0)


def _iter_purchases(simulator: TransactionSimulator, day_count: int) -> Iterator[pl.DataFrame]:
    """Yield each day's purchases, with indices in the id columns."""
    names = schema.CUSTOMER, schema.ARTICLE, schema.PRICE, schema.CHANNEL
    for day in show_progress(range(day_count), "days"):
        yield pl.DataFrame(dict(zip(names, simulator.simulate_day(day), strict=True)))


def _add_events(daily_purchases: Iterator[pl.DataFrame], simulator: EventSimulator) -> Iterator[pl.DataFrame]:
    """Yield each day's events and purchases, with a column of types."""
    pending_days: deque[tuple[int, pl.DataFrame]] = deque()

    def pop_rows() -> pl.DataFrame:
        day, purchases = pending_days.popleft()
        customers, articles, types = simulator.pop_day(day)
        events = {schema.CUSTOMER: customers, schema.ARTICLE: articles, _EVENT_COLUMN: pl.Series(EVENT_TYPES)[types]}
        purchases = purchases.with_columns(pl.lit(PURCHASE_EVENT).alias(_EVENT_COLUMN))
        return pl.concat([purchases, pl.DataFrame(events)], how="diagonal_relaxed")

    for day, purchases in enumerate(daily_purchases):
        simulator.add_purchases(day, purchases[schema.CUSTOMER].to_numpy(), purchases[schema.ARTICLE].to_numpy())
        pending_days.append((day, purchases))
        if len(pending_days) > MAX_LEAD_DAYS:
            yield pop_rows()
    while pending_days:
        yield pop_rows()
