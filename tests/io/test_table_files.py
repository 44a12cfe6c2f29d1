"""Each supported file format gives the same dataset, and each malformed file gives an error that names the cause."""

import gzip
import resource
import zipfile

import numpy as np
import polars as pl
import pytest
from helpers import (
    TABLE_FILES,
    TRANSACTIONS_FILE,
    get_directory_arguments,
    open_test_dataset,
    read_text_table,
    run_cli,
    run_cli_process,
)

from hmrec.data import schema
from hmrec.errors import UserError
from hmrec.io import table_spec

MEMORY_LIMIT_BYTES = 4 << 30
CPU_LIMIT_SECONDS = 60


# An edit is a function that takes the path of a CSV file, and modifies or replaces that file.
def create_text_edit(transform):
    return lambda path: path.write_bytes(transform(path.read_text()).encode())


def create_table_edit(transform, **csv_options):
    return lambda path: transform(read_text_table(path)).write_csv(path, **csv_options)


def create_column_edit(expression, **csv_options):
    """Return an edit that applies `expression`. A pattern such as "^price$" skips the tables without that column."""
    return create_table_edit(lambda table: table.with_columns(expression), **csv_options)


def create_date_edit(date_format):
    return create_column_edit(pl.col("^t_dat$").str.to_datetime().dt.strftime(date_format))


def create_cell_edit(column_name, value):
    """Return an edit that sets `column_name` to `value` in data row 3, which is row 5 of the file."""
    return create_table_edit(lambda table: table.with_columns(table[column_name].scatter(3, value)))


def convert_to_zip(path):
    with zipfile.ZipFile(f"{path}.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.write(path, path.name)
    path.unlink()


def convert_to_gzip(path):
    path.with_suffix(".csv.gz").write_bytes(gzip.compress(path.read_bytes()))
    path.unlink()


def convert_to_parquet(path):
    pl.read_csv(path, try_parse_dates=True, infer_schema_length=None).write_parquet(path.with_suffix(".parquet"))
    path.unlink()


def convert_to_parquet_directory(path):
    table = pl.read_csv(path, try_parse_dates=True, infer_schema_length=None)
    directory = path.with_suffix(".parquet")
    directory.mkdir()
    table[:50].write_parquet(directory / "part-0.parquet")
    table[50:].select(table.columns[::-1]).write_parquet(directory / "part-1.parquet")
    (directory / "_SUCCESS").touch()
    path.unlink()


def shuffle_rows(path):
    if path.name != "sample_submission.csv":  # it defines the row order of the submission
        read_text_table(path).sample(fraction=1, shuffle=True, seed=0).write_csv(path)


FORMAT_VARIANTS = {
    "zip": convert_to_zip,
    "gzip": convert_to_gzip,
    "Parquet": convert_to_parquet,
    "Parquet directory": convert_to_parquet_directory,
    "byte-order mark and CRLF": create_text_edit(lambda text: "\ufeff" + text.replace("\n", "\r\n")),
    "no trailing newline": create_text_edit(str.rstrip),
    "no leading zero": create_column_edit(pl.col("^article_id$").str.strip_chars_start("0")),
    "shuffled rows": shuffle_rows,
    "reversed columns": create_table_edit(lambda table: table.select(table.columns[::-1])),
    "pandas index column": create_table_edit(lambda table: table.with_row_index("")),
    "header case and spaces": create_table_edit(lambda table: table.rename(lambda name: f" {name.upper()} ")),
    "spaces around values": create_table_edit(lambda table: table.select((" " + pl.all() + " ").name.keep())),
    "all fields quoted": create_table_edit(lambda table: table, quote_style="always"),
    "blank rows": create_text_edit(lambda text: text.replace("\n", "\n\n,\n", 3) + "\n\n"),
    "title line": create_text_edit(lambda text: "Export of 3 May, all shops\n\n" + text),
    "semicolons and decimal commas": create_column_edit(
        pl.col("^price|FN|Active$").str.replace(".", ",", literal=True), separator=";"
    ),
    "dates with time": create_date_edit("%Y-%m-%dT13:05:00"),
    "day first": create_date_edit("%d.%m.%Y"),
    "month first": create_date_edit("%m/%d/%Y"),
    "month name": create_date_edit("%d %b %Y"),
    "Unix seconds": create_date_edit("%s"),
    "Unix milliseconds": create_date_edit("%s123"),
    "time zone offset": create_date_edit("%Y-%m-%d 23:30:00 -0800"),
    "two-digit year first": create_date_edit("%y/%m/%d"),
    "two-digit year last": create_date_edit("%d/%m/%y"),
    "ids as floats": create_column_edit(pl.col("^article_id$") + ".0"),
    "totals row": create_text_edit(lambda text: text + "Total,7"),
    "repeated header": create_text_edit(lambda text: text + text.partition("\n")[0]),
    "Latin-1 in unused column": lambda path: path.write_bytes(path.read_bytes().replace(b"\n", b",caf\xe9\n")),
    "mixed label case": create_text_edit(lambda text: text.replace("NONE", "None", 40)),
}


@pytest.mark.parametrize("variant_name", FORMAT_VARIANTS)
def test_format_variant_gives_identical_submission(variant_name, input_copy, results, dataset, tmp_path):
    for file_name in TABLE_FILES:
        FORMAT_VARIANTS[variant_name](input_copy / file_name)
    run_cli("run", "001", *get_directory_arguments(input_copy, tmp_path))
    submission_path = "001_baseline/submission.csv"
    assert (tmp_path / submission_path).read_bytes() == (results / submission_path).read_bytes()
    # The fingerprint covers every array, including those that the baseline does not read.
    assert open_test_dataset(input_copy).fingerprint == dataset.fingerprint


# Each case has the file name, the edit that corrupts the file, and the pattern of the expected error.
MALFORMED_FILES = [
    (TRANSACTIONS_FILE, create_text_edit(lambda text: text[:-40]), r"row \d+: the file is truncated"),
    ("sample_submission.csv", create_text_edit(lambda text: text[:-140]), r"row \d+: the file is truncated"),
    (TRANSACTIONS_FILE, create_table_edit(lambda table: table.drop("article_id")), "lacks the column article_id"),
    (TRANSACTIONS_FILE, create_text_edit(lambda text: ""), "lacks the column t_dat"),
    (TRANSACTIONS_FILE, create_text_edit(lambda text: text.partition("\n")[0] + "\n"), "has no purchases"),
    (TRANSACTIONS_FILE, create_column_edit(pl.lit("03/04/2020").alias("t_dat")), "row 2: .* day-month or month-day"),
    (
        TRANSACTIONS_FILE,
        create_cell_edit("article_id", "1.09E+08"),
        "row 5: article_id '1.09E.08' was rounded by a spreadsheet",
    ),
    (TRANSACTIONS_FILE, create_cell_edit("t_dat", "2041-01-01"), "row 5: t_dat '2041-01-01' is .* days away"),
    (TRANSACTIONS_FILE, create_cell_edit("t_dat", "1970-01-01"), "row 5: t_dat '1970-01-01' is .* days away"),
    (TRANSACTIONS_FILE, create_text_edit(lambda text: text.replace("\n", "\r")), "has CR line endings"),
    (TRANSACTIONS_FILE, create_cell_edit("t_dat", "soon"), "row 5: t_dat 'soon' is not a date"),
    (TRANSACTIONS_FILE, create_cell_edit("price", "cheap"), "row 5: price 'cheap' is not a number"),
    (TRANSACTIONS_FILE, create_cell_edit("t_dat", None), "row 5: t_dat is not a date"),
    (
        TRANSACTIONS_FILE,
        create_text_edit(lambda text: '"' + text[:-40].replace(",", '","').replace("\n", '"\n"') + '"'),
        "is truncated",
    ),
    (
        TRANSACTIONS_FILE,
        lambda path: path.write_bytes(path.read_bytes() + b"2030-10-01,Ren\xe9,1,1,1\n"),
        "is not UTF-8",
    ),
    (
        TRANSACTIONS_FILE,
        create_text_edit(lambda text: text.replace("\n", "\na,b,c,d,e,f,g\n", 1)),
        "row 2: it has 7 fields",
    ),
    (
        "customers.csv",
        create_table_edit(lambda table: pl.concat([table[:1].with_columns(age=pl.lit("99")), table])),
        "row 3: customer_id .* is listed twice, with different values",
    ),
]


@pytest.mark.parametrize(
    ("file_name", "corrupt_file", "error_pattern"),
    MALFORMED_FILES,
    ids=[error_pattern for _, _, error_pattern in MALFORMED_FILES],
)
def test_malformed_file_error_names_file_row_and_cause(file_name, corrupt_file, error_pattern, input_copy):
    corrupt_file(input_copy / file_name)
    with pytest.raises(UserError, match=f"{file_name}.*{error_pattern}"):
        open_test_dataset(input_copy)


@pytest.mark.parametrize("convert_file", [convert_to_zip, convert_to_gzip, convert_to_parquet])
def test_truncated_binary_file_is_rejected(convert_file, input_copy):
    convert_file(input_copy / TRANSACTIONS_FILE)
    (path,) = input_copy.glob("transactions*")
    path.write_bytes(path.read_bytes()[:2000])
    with pytest.raises(UserError, match=r"is truncated or corrupt|is not a valid Parquet file"):
        open_test_dataset(input_copy)


@pytest.mark.parametrize("convert_file", [convert_to_gzip, convert_to_parquet_directory])
def test_table_over_row_limit_is_rejected(convert_file, input_copy, monkeypatch):
    convert_file(input_copy / TRANSACTIONS_FILE)
    monkeypatch.setattr(table_spec, "MAX_ROWS", 100)
    with pytest.raises(UserError, match=r"transactions.* more than 100 rows"):
        open_test_dataset(input_copy)


@pytest.mark.parametrize(
    ("days", "expected_message"),
    [(np.arange(schema.MAX_HISTORY + 1) % 50, "the limit is 200,000"), (np.arange(0, 20_000, 30), "10,000 days")],
)
def test_oversized_input_is_rejected_within_resource_limits(days, expected_message, tmp_path):
    def set_resource_limits():
        resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_LIMIT_BYTES, MEMORY_LIMIT_BYTES))
        resource.setrlimit(resource.RLIMIT_CPU, (CPU_LIMIT_SECONDS, CPU_LIMIT_SECONDS))

    transactions = pl.DataFrame({"t_dat": pl.Series(days).cast(pl.Date)})
    transactions.with_columns(customer_id=pl.lit("guest"), article_id=1).write_csv(tmp_path / TRANSACTIONS_FILE)
    directory_arguments = get_directory_arguments(tmp_path, tmp_path / "output")
    process = run_cli_process("run", "005", *directory_arguments, preexec_fn=set_resource_limits)
    assert process.returncode == 1
    assert expected_message in process.stderr
    assert "Traceback" not in process.stderr
