"""Tests of row filtering, value parsing, id normalization and input validation."""

import logging

import numpy as np
import polars as pl
import pytest
from helpers import TRANSACTIONS_FILE, create_dataset, get_directory_arguments, open_test_dataset, run_cli

from hmrec.data.id_matching import find_indices
from hmrec.data.snapshot import take_snapshot
from hmrec.errors import UserError
from hmrec.ingest.last_period import validate_last_period
from hmrec.io.table_spec import MAX_DAYS


@pytest.fixture
def directory(tmp_path):
    """An empty input directory."""
    (tmp_path / "input").mkdir()
    return tmp_path / "input"


@pytest.fixture
def captured_logs(caplog, monkeypatch):
    """`caplog`, attached to the hmrec logger at the level INFO."""
    monkeypatch.setattr(logging.getLogger("hmrec"), "handlers", [caplog.handler])
    caplog.set_level(logging.INFO, "hmrec")
    return caplog


def create_dataset_from_columns(directory, separator=",", **columns):
    """Write transactions with `columns`, and defaults for the other required columns. Return the dataset."""
    row_count = len(next(iter(columns.values())))
    default_columns = {
        "date": ["2024-05-01"] * row_count,
        "customer": ["ann"] * row_count,
        "article": [f"a{index:03}" for index in range(row_count)],
    }
    pl.DataFrame(default_columns | columns).write_csv(directory / TRANSACTIONS_FILE, separator=separator)
    return open_test_dataset(directory)


def create_dataset_from_buyer_counts(directory, daily_buyer_counts):
    """Return a dataset in which day d has one transaction by each of `daily_buyer_counts[d]` new customers."""
    transactions = [
        (day, f"c{day}-{index}", "a")
        for day, buyer_count in enumerate(daily_buyer_counts)
        for index in range(buyer_count)
    ]
    return create_dataset(directory, transactions)


def test_non_purchase_rows_are_counted_and_do_not_affect_fingerprint(directory, captured_logs):
    valid_csv = "date,customer,article,price,quantity\n" + "".join(
        f"2024-05-0{day},c{day},a{day},{day - 1},{day}\n" for day in range(1, 10)
    )
    (directory / TRANSACTIONS_FILE).write_text(valid_csv)
    expected = open_test_dataset(directory)
    assert len(expected.get_transactions(0, 9)) == 9
    invalid_rows = ["x,r1,4,-2", "x,r2,(4.50),1", "x,r3,4,0", ",r4,free,1", "NULL,r5,4,1", "x,,4,1", "x,GIFT WRAP,4,1"]
    invalid_csv = "".join(f"2024-05-20,{row}\n" for row in invalid_rows) + "Total,,,99,9\n"
    (directory / TRANSACTIONS_FILE).write_text(valid_csv + invalid_csv)
    assert open_test_dataset(directory).fingerprint == expected.fingerprint
    assert (
        "1 with totals, 2 without a customer (anonymous), 1 without an article, "
        "1 with a space in the id of an unlisted article, 1 with a quantity of 0."
    ) in captured_logs.text
    assert "Events after the day of the last purchase are not used: 2." in captured_logs.text


@pytest.mark.parametrize(
    ("columns", "error_pattern"),
    [
        ({"quantity": [-1, -1, 1]}, "most of its 3 rows are not purchases: 2 returned"),
        (
            {"customer": [None, "a", "", "b", "c"], "price": ["1", "1", "1", "1", "?"]},
            "row 6: price '.' is not a number",
        ),
        *(({"customer": ["a", formula]}, "row 3: .* formula") for formula in ("=A1", "@SUM(A1)", "-2+3", "+cmd|x!A0")),
        ({"date": ["10/11/12", "11/11/12", "12/11/12"]}, "day-month or month-day"),
        ({"price": ["750", "4,200"], "separator": "\t"}, "row 3: price '4,200' may contain a thousands separator"),
        ({"price": ["750", "4.200"], "separator": ";"}, "row 3: price '4.200' may contain a thousands separator"),
        ({"price": ["7.5", "4,2"]}, "row 3: price '4,2' may contain"),
        ({"sales_channel_id": range(101)}, "101 values; the limit is 100"),
    ],
)
def test_invalid_transaction_values_are_rejected(columns, error_pattern, directory):
    with pytest.raises(UserError, match=error_pattern):
        create_dataset_from_columns(directory, **columns)


@pytest.mark.parametrize(
    ("price_texts", "separator", "expected_prices"),
    [
        (["7.5", "4,200"], "\t", [7.5, 4200]),
        (["7,5", "4.200"], ";", [7.5, 4200]),
        (["7,5", "4,200"], ";", [7.5, 4.2]),
        (["750", "4.200"], ",", [750, 4.2]),
        (["$1,204.50", "3 €", "1 200"], ",", [1204.5, 3, 1200]),
    ],
)
def test_unambiguous_number_format_is_detected(price_texts, separator, expected_prices, directory):
    dataset = create_dataset_from_columns(directory, separator, price=price_texts)
    assert dataset.get_transactions(0, 1).price.tolist() == pytest.approx(expected_prices)


@pytest.mark.parametrize("date_template", ["24/03/{:02}", "{:02}/03/24", "2024-03-{:02}T23:59:00-11:00"])
def test_date_format_is_detected_from_single_month(date_template, directory):
    dataset = create_dataset_from_columns(directory, date=[date_template.format(day) for day in range(3, 21)])
    assert (str(dataset.first_date), dataset.day_count) == ("2024-03-03", 18)


def test_day_and_channel_limits_are_inclusive(directory):
    dates = pl.Series(np.linspace(0, MAX_DAYS, 400).astype(int)).cast(pl.Date)
    dataset = create_dataset_from_columns(directory, date=dates, sales_channel_id=np.arange(400) % 100)
    assert (dataset.day_count, dataset.get_transactions(0, dataset.day_count).channel.max()) == (10_001, 100)


@pytest.mark.parametrize("last_row", ["z,", 'z,"two\nlines"', "z,1"])
def test_complete_last_row_without_newline_is_accepted(last_row, directory):
    earlier_rows = "".join(f"c{index},90210\n" for index in range(40))
    (directory / "customers.csv").write_text("customer_id,postal_code\n" + earlier_rows + last_row)
    assert "z" in create_dataset_from_columns(directory, price=[1]).customer_ids


@pytest.mark.parametrize(
    ("raw_ids", "expected_ids"),
    [
        (["31.0", "31", "-4.0"], ["-4", "31"]),
        (["2.0", "2.5", "2"], ["2", "2.0", "2.5"]),
        (["+1 (555) 010-99", "-5812", "@kim"], ["+1 (555) 010-99", "-5812", "@kim"]),
    ],
)
def test_id_normalization_strips_only_redundant_float_suffixes(raw_ids, expected_ids, directory):
    assert sorted(create_dataset_from_columns(directory, customer=raw_ids).customer_ids) == expected_ids


@pytest.mark.parametrize(("listed_id", "submission_ids"), [("5", ["5", "005"]), ("005", ["5"])])
def test_numeric_ids_distinct_in_any_table_stay_distinct(listed_id, submission_ids, directory):
    dataset = create_dataset(
        directory,
        [(0, "5", "a"), (1, "005", "b")],
        customers={"customer_id": [listed_id], "age": [40]},
        sample_submission={"customer_id": submission_ids},
    )
    assert dataset.customer_ids.gather(dataset.get_transactions(0, 2).customer).to_list() == ["5", "005"]
    assert dataset.customer_ids.gather(dataset.submission_customers).to_list() == submission_ids
    assert dataset.customer_ids.filter(take_snapshot(dataset, 2).customers.age[:-1] == 40).to_list() == [listed_id]
    assert find_indices(pl.Series(["5", "005", "06"]), pl.Series(["5", "6"])).tolist() == [0, -1, 1]


def test_numeric_id_uses_sample_submission_format(directory):
    dataset = create_dataset(
        directory, [(0, "5.0", "a")], customers={"customer_id": [5]}, sample_submission={"customer_id": ["005"]}
    )
    assert dataset.customer_ids.to_list() == ["005"]


@pytest.mark.parametrize("command", [("run", "001"), ("check", "submission.csv")])
def test_sample_submission_with_unmatched_ids_is_rejected(command, directory, tmp_path):
    create_dataset_from_columns(directory, customer=[f"k{index}" for index in range(40)])
    submission_ids = ["k0", *(f"K{index}" for index in range(1, 40))]
    pl.DataFrame({"customer_id": submission_ids}).write_csv(directory / "sample_submission.csv")
    with pytest.raises(UserError, match=r"only 1 of its 40 customers .* 'K1'"):
        run_cli(*command, *get_directory_arguments(directory, tmp_path))


def test_shared_guest_id_message_suggests_valid_config(directory, captured_logs):
    transactions = [(day, f"c{day % 20}", "a") for day in range(40)]
    expected = create_dataset(directory, transactions)
    assert "guests" not in captured_logs.text
    create_dataset(directory, transactions + [(3, "0", "b")] * 60)
    assert "Customer '0' has 60% of the purchases" in captured_logs.text
    suggested_setting = captured_logs.text.split("that id, set ")[1].split(" under")[0]
    (directory / "shop.toml").write_text("[transactions]\n" + suggested_setting)
    assert open_test_dataset(directory).fingerprint == expected.fingerprint


@pytest.mark.parametrize(("customer_count", "is_logged"), [(30, True), (29, False)])
def test_absence_of_returning_customers_is_logged(customer_count, is_logged, directory, captured_logs):
    create_dataset(directory, [(day, f"c{day % customer_count}", article) for day in range(30) for article in "ab"])
    assert ("No buyer has a history" in captured_logs.text) == is_logged


def test_competition_columns_are_not_listed_for_configured_shop(directory, captured_logs):
    (directory / "shop.toml").write_text('[articles]\nproduct = "model"')
    create_dataset(directory, [(0, "ann", "a")], articles={"article_id": ["a"], "model": ["m"]})
    assert "disabled: price, channel, type, [customers]." in captured_logs.text


def test_table_in_unsupported_format_is_logged(directory, captured_logs):
    create_dataset_from_columns(directory, price=[1])
    (directory / "articles.xlsx").touch()
    open_test_dataset(directory)
    assert "articles.xlsx is not read" in captured_logs.text


@pytest.mark.parametrize("horizon", [1, 7])
def test_run_rejects_late_rows_with_row_numbers(horizon, directory, tmp_path):
    create_dataset_from_buyer_counts(directory, [20] * 21 + [0] * 30 + [2])
    with pytest.raises(UserError, match=r"rows 422, 423: the last period.* has 2 buyers"):
        run_cli("run", "001", "--set", f"horizon={horizon}", *get_directory_arguments(directory, tmp_path))


@pytest.mark.parametrize(
    ("daily_buyer_counts", "horizon"),
    [
        pytest.param([30] * 21 + [3] * 7, 7, id="holiday week"),
        pytest.param(([60] * 6 + [2]) * 3, 1, id="weekly minimum"),
        pytest.param([9, 4], 1, id="two days"),
        pytest.param([1] * 8, 7, id="one buyer per day"),
    ],
)
def test_validate_last_period_accepts_plausible_low_counts(daily_buyer_counts, horizon, directory):
    validate_last_period(create_dataset_from_buyer_counts(directory, daily_buyer_counts), horizon)
