"""Reads the input tables, filters their rows, parses their values and normalizes their ids, before any indexing."""

from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
import polars as pl

from hmrec.arrays import Array
from hmrec.data import schema
from hmrec.data.id_matching import fold_emails, pad_hm_ids
from hmrec.data.schema import AGE, ARTICLE, CHANNEL, CUSTOMER, DATE, EVENT, ORDER, PRICE, QUANTITY
from hmrec.data.shop_config import ShopConfig
from hmrec.errors import UserError
from hmrec.ingest.ambiguous_rows import count_values, format_counts
from hmrec.ingest.entity_tables import read_filtered_table
from hmrec.ingest.filtering import FilteredRows, read_transactions
from hmrec.ingest.id_normalization import has_hm_ids, unify_email_case, unify_id_formats
from hmrec.io.date_parsing import parse_days, validate_date_range
from hmrec.io.header import normalize_column_name
from hmrec.io.raw_table import Column, RawTable
from hmrec.io.table_spec import CONFIG_FILE_NAME, MAX_DAYS, TableSpec
from hmrec.io.value_parsing import normalize_labels, parse_numbers, split_labels
from hmrec.runtime.threads import run_parallel

MAX_AGE = 120


@dataclass(frozen=True)
class EntityTable:
    """The parsed articles or customers table, with one row per id, in file order.

    Attributes:
        ids: The normalized ids, shape [rows].
        label_columns: The categorical columns by name, with normalized labels and null for a missing value.
        numeric_columns: The numeric columns by name, with NaN for a missing value, each of shape [rows].
    """

    ids: pl.Series
    label_columns: dict[str, Column] = field(default_factory=dict)
    numeric_columns: dict[str, Array] = field(default_factory=dict)


@dataclass(frozen=True)
class CleanEvents:
    """The events in file order, with their `days` since the first purchase, and normalized ids and types."""

    days: Array
    customers: Column
    articles: Column
    types: Column


@dataclass(frozen=True)
class CleanInput:
    """The parsed input, with the transactions in file order.

    The `texts` of a column may contain duplicates, and nulls that no row refers to.

    Attributes:
        first_day: The date of the earliest transaction, in days since 1970-01-01.
        days: The days since `first_day`, shape [transactions].
        customers: The normalized customer id of each transaction.
        articles: The normalized article id of each transaction.
        events: The rows that are not purchases, or None if there are none.
        prices: The prices, with NaN for a missing value, shape [transactions].
        channels: The sales channel of each transaction, or None if the input has no such column.
        article_table: The listed articles; empty if the input has no articles table.
        customer_table: The listed customers; empty if the input has no customers table.
        submission_ids: The distinct customer ids of the sample submission in file order, or None if there is none.
        notes: Messages to log about dropped rows and missing columns.
    """

    first_day: int
    days: Array
    customers: Column
    articles: Column
    events: CleanEvents | None
    prices: Array
    channels: Column | None
    article_table: EntityTable
    customer_table: EntityTable
    submission_ids: pl.Series | None
    notes: list[str]


def clean_input(config: ShopConfig) -> CleanInput:
    """Read, filter and parse all tables of `config`. Raise a UserError for invalid input."""
    # Filtering is mostly single-threaded, so another thread reads the next table concurrently.
    rows, *read_results = run_parallel(
        partial(read_transactions, config),
        *(partial(_read_optional_table, config, spec) for spec in config.tables[1:]),
    )
    transactions = rows.purchases
    articles, customers, sample_submission = (table for table, _ in read_results)
    notes = rows.notes + [note for _, table_notes in read_results for note in table_notes]
    notes += _describe_missing_inputs(config, [transactions, articles, customers])
    if not config.keep_events:
        rows = FilteredRows(transactions, transactions, np.zeros(len(transactions), dtype=bool), [])
    first_day, days_by_text = _parse_days(rows)

    article_ids_by_table = [_get_id_texts(table, ARTICLE) for table in (articles, rows.table)]
    if has_hm_ids(transactions, articles, sample_submission):
        article_ids_by_table = [pad_hm_ids(ids) for ids in article_ids_by_table]
    listed_article_ids, transaction_article_ids = unify_id_formats(article_ids_by_table)
    # The sample submission has priority, because a submission must format each id in the same way.
    customer_ids_by_table = unify_id_formats(
        [_get_id_texts(table, CUSTOMER) for table in (sample_submission, customers, rows.table)]
    )
    sample_customer_ids, listed_customer_ids, transaction_customer_ids = unify_email_case(
        customer_ids_by_table, rows.table, days_by_text
    )

    days = days_by_text[transactions.columns[DATE].codes]
    (events, event_notes), prices, article_table, customer_table, submission_ids = run_parallel(
        partial(_select_events, rows, days_by_text, days.max(), transaction_customer_ids, transaction_article_ids),
        partial(_parse_prices, transactions),
        partial(_parse_entity_table, articles, config.articles, listed_article_ids),
        partial(_parse_entity_table, customers, config.customers, listed_customer_ids),
        partial(_decode_submission_ids, sample_submission, sample_customer_ids),
    )
    _validate_channel_count(transactions)
    return CleanInput(
        first_day=first_day,
        days=days,
        customers=_replace_used_texts(transactions.columns[CUSTOMER], transaction_customer_ids),
        articles=_replace_used_texts(transactions.columns[ARTICLE], transaction_article_ids),
        events=events,
        prices=prices,
        channels=transactions.columns.get(CHANNEL),
        article_table=article_table,
        customer_table=customer_table,
        submission_ids=submission_ids,
        notes=notes + event_notes,
    )


def _read_optional_table(config: ShopConfig, spec: TableSpec) -> tuple[RawTable | None, list[str]]:
    """Return the filtered table `spec`, or None if the input lacks it, and the notes on its dropped rows."""
    table, notes = read_filtered_table(config, spec)
    if table and spec is config.customers and config.ignore_customers:
        id_column = table.columns[CUSTOMER]
        ignored_ids = fold_emails(pl.Series(config.ignore_customers))
        table = table.drop_rows(id_column.get_row_mask(fold_emails(id_column.texts).is_in(ignored_ids.implode())))
    return table, notes


def _get_id_texts(table: RawTable | None, id_column_name: str) -> pl.Series:
    return table.columns[id_column_name].texts if table else pl.Series(dtype=pl.String)


def _describe_missing_inputs(config: ShopConfig, tables: list[RawTable | None]) -> list[str]:
    """Return a log message that names the optional tables and columns missing from `tables`, if there are any.

    For a shop with a shop.toml, it names that file's sections and keys, and none of the competition's other columns.
    """
    missing_names = []
    for spec, table in zip(config.tables, tables, strict=False):
        if table is None:
            missing_names.append(f"[{spec.section}]" if config.text else f"{spec.stem}.csv")
            continue
        missing_columns = [name for name in spec.optional if name not in (*table.columns, QUANTITY, EVENT, ORDER)]
        if config.text:
            missing_names += [key for key, (column, *_) in spec.config_keys.items() if column in missing_columns]
        else:
            missing_names += missing_columns
    if not missing_names:
        return []
    location = CONFIG_FILE_NAME if config.text else "the input"
    return [f"Not in {location}, so their features are disabled: {', '.join(missing_names)}."]


def _parse_days(rows: FilteredRows) -> tuple[int, Array]:
    """Return the `first_day` of a `CleanInput`, and the days since then for each date text of `rows`, shape [texts]."""
    epoch_days = parse_days(rows.table, rows.table.columns[DATE])
    purchase_column = rows.purchases.columns[DATE]
    validate_date_range(rows.purchases, purchase_column, epoch_days)
    first_day = int(epoch_days[purchase_column.texts.is_not_null().to_numpy()].min())
    return first_day, (epoch_days - first_day).clip(-MAX_DAYS, MAX_DAYS + 1).astype(np.int16)


def _select_events(
    rows: FilteredRows, days_by_text: Array, last_day: int, customer_ids: pl.Series, article_ids: pl.Series
) -> tuple[CleanEvents | None, list[str]]:
    """Return the events of `rows` up to `last_day`, or None if there are none, and the notes on them.

    `days_by_text`, `customer_ids` and `article_ids` replace the texts of their columns.
    """
    if not rows.is_event.any():
        return None, []
    columns = rows.table.columns
    days = days_by_text[columns[DATE].codes]
    is_retained = rows.is_event & (days <= last_day)
    late_count = np.count_nonzero(rows.is_event) - np.count_nonzero(is_retained)
    notes = [f"Events after the day of the last purchase are not used: {late_count:,}."] if late_count else []
    if not is_retained.any():
        return None, notes
    types = columns[EVENT].take_rows(is_retained)
    type_count = types.texts.drop_nulls().n_unique()
    if type_count > schema.MAX_EVENT_TYPES:
        raise UserError(
            f"{rows.table.name}: {types.name} has {type_count:,} event types; the limit is {schema.MAX_EVENT_TYPES}. "
            f"Drop some with `exclude` in {CONFIG_FILE_NAME}."
        )
    events = CleanEvents(
        days[is_retained],
        replace(columns[CUSTOMER], texts=customer_ids).take_rows(is_retained),
        replace(columns[ARTICLE], texts=article_ids).take_rows(is_retained),
        types,
    )
    return events, [f"Kept as events, not purchases: {format_counts(count_values(types))}.", *notes]


def _replace_used_texts(column: Column, texts: pl.Series) -> Column:
    """Return `column` with `texts`, except that a text that none of its rows uses stays null."""
    return replace(column, texts=texts.set(column.texts.is_null(), None))


def _parse_prices(transactions: RawTable) -> Array:
    column = transactions.columns.get(PRICE)
    if column is None:
        return np.full(len(transactions), np.nan, dtype=np.float32)
    return parse_numbers(transactions, column)[column.codes]


def _decode_submission_ids(sample_submission: RawTable | None, id_texts: pl.Series) -> pl.Series | None:
    if not sample_submission:
        return None
    return id_texts.gather(sample_submission.columns[CUSTOMER].codes).unique(maintain_order=True)


def _validate_channel_count(transactions: RawTable) -> None:
    column = transactions.columns.get(CHANNEL)
    if column is None:
        return
    channel_count = normalize_labels(column.texts).drop_nulls().n_unique()
    if channel_count > schema.MAX_CHANNELS:
        raise UserError(
            f"{transactions.name}: {column.name} has {channel_count:,} values; the limit is {schema.MAX_CHANNELS}."
        )


def _parse_entity_table(table: RawTable | None, spec: TableSpec, id_texts: pl.Series) -> EntityTable:
    """Parse the `table` of `spec`, with the normalized `id_texts` replacing the texts of its id column."""
    id_column_name = spec.required[0]
    if not table:
        return EntityTable(pl.Series(dtype=pl.String))
    ids = id_texts.gather(table.columns[id_column_name].codes)
    label_columns = {
        name: replace(column, texts=_normalize_attribute(column, spec))
        for name, column in table.columns.items()
        if name not in (id_column_name, AGE, schema.NAME, schema.TYPE_NAME)
    }
    numeric_columns = {}
    if age_column := table.columns.get(AGE):
        ages = parse_numbers(table, age_column)
        numeric_columns[AGE] = np.where((ages > 0) & (ages <= MAX_AGE), ages, np.float32("nan"))[age_column.codes]
    entities = EntityTable(ids, label_columns, numeric_columns)
    if ids.n_unique() == len(ids):
        return entities
    return _drop_duplicate_rows(entities, table, id_column_name)


def _normalize_attribute(column: Column, spec: TableSpec) -> pl.Series:
    """Return the label of each text of `column`. That of a multi-valued column is its set of values."""
    if separator := spec.separators.get(normalize_column_name(column.name)):
        return split_labels(column.texts, separator).list.join(separator).replace("", None)
    return normalize_labels(column.texts)


def _drop_duplicate_rows(entities: EntityTable, table: RawTable, id_column_name: str) -> EntityTable:
    """Keep the first row of each id in `entities`. Raise a UserError for `table` if rows of one id differ."""
    labels = {name: column.decode() for name, column in entities.label_columns.items()}
    frame = pl.DataFrame({id_column_name: entities.ids} | labels | entities.numeric_columns)
    unique_rows = frame.with_row_index().unique(frame.columns, keep="first", maintain_order=True)
    conflicts = unique_rows.filter(~pl.col(id_column_name).is_first_distinct())
    if len(conflicts):
        source_name = table.columns[id_column_name].name
        problem = f"{source_name} '{conflicts[id_column_name][0]}' is listed twice, with different values."
        raise table.create_error(conflicts["index"][0], problem)
    rows = unique_rows["index"].to_numpy()
    return EntityTable(
        unique_rows[id_column_name],
        {name: column.take_rows(rows) for name, column in entities.label_columns.items()},
        {name: values[rows] for name, values in entities.numeric_columns.items()},
    )
