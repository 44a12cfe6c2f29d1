"""Which rows of a shop's export are purchases: states, event types, several files, order lines and id spellings."""

import polars as pl
import pytest
from helpers import get_directory_arguments, open_test_dataset, read_lists, run_cli
from hypothesis import given
from hypothesis import strategies as st

from hmrec.data.id_escaping import escape_ids, join_id_lists, split_id_lists
from hmrec.data.snapshot import take_snapshot
from hmrec.errors import UserError
from hmrec.ingest.entity_tables import read_article_metadata

CONFIG = '[transactions]\nfile = "orders.csv"\ndate = "Day"\ncustomer = "Buyer"\narticle = "SKU"\n'
# 40 orders of three lines, two orders a day.
LINES = pl.DataFrame(
    [(f"N{row // 3}", f"2024-03-{1 + row // 6:02}", f"c{row // 3 % 7}", f"s{row * 5 % 23}") for row in range(120)],
    ["Order No", "Day", "Buyer", "SKU"],
    orient="row",
)
OTHER_LINES = LINES.head(30).with_columns(pl.col("Order No") + "x", pl.col("SKU").reverse())
IS_FIRST_LINE = pl.col("Order No").is_first_distinct()


@pytest.fixture
def directory(tmp_path):
    (tmp_path / "input").mkdir()
    return tmp_path / "input"


def open_export(directory, config=CONFIG, **tables):
    """Write `config` and each of `tables` as a CSV file, and return the dataset."""
    (directory / "shop.toml").write_text(config)
    for stem, table in tables.items():
        table.write_csv(directory / f"{stem}.csv")
    return open_test_dataset(directory)


def get_purchases(dataset):
    frame = take_snapshot(dataset, dataset.day_count).frames.log
    return sorted(frame.select(pl.col("t_dat").cast(str), "customer_id", "article_id").rows())


def get_rows(lines):
    return sorted(lines.select("Day", "Buyer", "SKU").rows())


def get_suggested_lines(directory, message, config=CONFIG, **tables):
    """Assert that the input is rejected with `message`, and return the lines of shop.toml that the error suggests."""
    with pytest.raises(UserError, match=message) as error_info:
        open_export(directory, config, **tables)
    return str(error_info.value).rpartition("\n\n")[2] + "\n"


def mark_rows(name, purchase_value, other_value):
    """Return `LINES` and `OTHER_LINES`, which the column `name` tells apart."""
    parts = (LINES, purchase_value), (OTHER_LINES, other_value)
    return pl.concat(lines.with_columns(pl.lit(value, pl.String).alias(name)) for lines, value in parts)


def blank_later_lines(lines, *names):
    return lines.with_columns(pl.when(IS_FIRST_LINE).then(name).alias(name) for name in names)


@pytest.mark.parametrize(
    ("name", "purchase_value", "other_value", "event_count"),
    [
        ("event_name", "purchase", "add_to_cart", 30),
        ("Typ", "buy", "pv", 30),
        ("action", "Order Completed", "Product Viewed", 30),
        ("Line type", "Sale", "Return", 30),
        ("post_status", "wc-completed", "wc-cancelled", 0),
        ("Financial Status", "paid", "voided", 0),
        ("Bestellstatus", "Versendet", "Storniert", 0),
        ("is_cancelled", "false", "TRUE", 0),
        ("Cancelled at", None, "2024-03-09 10:00:00 +0100", 0),
        ("Units sold", "2", "-1", 30),
    ],
)
def test_marked_rows_are_rejected_until_suggested_lines_are_added(
    name, purchase_value, other_value, event_count, directory
):
    orders = mark_rows(name, purchase_value, other_value)
    lines = get_suggested_lines(directory, rf"{name} has .* \(120\), .* \(30\)", orders=orders)
    dataset = open_export(directory, CONFIG + lines)
    assert get_purchases(dataset) == get_rows(LINES)
    assert len(dataset.get_events(dataset.day_count)) == event_count
    assert len(open_export(directory, CONFIG + f'exclude = {{ "{name}" = [] }}').transactions) == 150


@pytest.mark.parametrize(
    ("name", "first_value", "second_value"),
    [
        ("status", "complete", "processing"),
        ("Financial Status", "paid", "partially_refunded"),
        ("Category", "Sale", "Basket"),
        ("subscription_status", "active", "cancelled"),
        ("traffic_source", "direct", "search"),
        ("customer_type", "new", "returning"),
        ("free_cancellation", "no", "yes"),
        ("email_status", "delivered", "failed"),
        ("discount", "0", "-5"),
        ("stock_qty", "3", "-1"),
    ],
)
def test_harmless_column_keeps_all_rows(name, first_value, second_value, directory):
    assert len(open_export(directory, orders=mark_rows(name, first_value, second_value)).transactions) == 150


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ('exclude = { kind = ["canceled"] }', r"kind has sale \(120\), cancelled \(30\)"),
        ('event = "kind"', r'`purchase` is not set(.|\n)*purchase = \["sale"\]'),
        ('event = "kind"\npurchase = ["buy"]', "no row has one of"),
        ('purchase = ["sale"]', "has purchase but no event"),
        ('exclude = { kind = "cancelled" }', "must be a list of values for each column"),
        ('exclude = { state = ["cancelled"] }', "lacks the column state"),
    ],
)
def test_incomplete_selection_is_rejected(lines, message, directory):
    with pytest.raises(UserError, match=message):
        open_export(directory, CONFIG + lines, orders=mark_rows("kind", "sale", "cancelled"))


def test_unread_file_is_rejected_until_it_is_listed_or_negated(directory):
    lines = get_suggested_lines(directory, "but not later.csv", orders=LINES[:60], later=LINES[60:])
    without_file = CONFIG.replace('file = "orders.csv"\n', "")
    assert get_purchases(open_export(directory, without_file + lines)) == get_rows(LINES)
    assert get_purchases(open_export(directory, without_file + 'file = ["*.csv", "!l*"]')) == get_rows(LINES[:60])


@pytest.mark.parametrize("order_line", ["", 'order = "Order No"\n'])
def test_overlapping_exports_count_each_line_once_in_its_newest_state(order_line, directory):
    lines = pl.concat([LINES[:61], LINES[60:]]).with_columns(status=pl.lit("paid"))  # with two units of one article
    is_cancelled = pl.col("Order No") == "N18"
    newer = lines[48:].with_columns(
        pl.col("Day").str.to_date().dt.strftime("%d %B %Y"),
        status=pl.when(is_cancelled).then(pl.lit("cancelled")).otherwise("status"),
    )
    config = CONFIG.replace("orders.csv", "?.csv") + order_line + 'exclude = { status = ["Cancelled"] }'
    dataset = open_export(directory, config, a=newer.select(reversed(newer.columns)), b=lines[:75])
    assert get_purchases(dataset) == get_rows(lines.filter(~is_cancelled))


def test_files_of_two_stores_keep_a_coinciding_line_and_a_partial_overlap_is_rejected(directory):
    config = CONFIG.replace("orders.csv", "?.csv")
    other_store = LINES.with_columns(pl.col("Buyer") + "x")
    assert len(open_export(directory, config, a=LINES, b=pl.concat([other_store, LINES[:1]])).transactions) == 241
    with pytest.raises(UserError, match="overlap in time, and 40 of 120 rows"):
        open_export(directory, config, b=pl.concat([other_store, LINES[::3]]))


def test_error_names_row_in_its_own_file(directory):
    invalid_lines = LINES[60:].with_columns(pl.col("SKU").replace(LINES["SKU"][62], "=A1"))
    with pytest.raises(UserError, match=r"b\.csv, row 4: SKU '=A1'"):
        open_export(directory, CONFIG.replace("orders.csv", "?.csv"), a=LINES[:60], b=invalid_lines)


def test_predict_refuses_target_that_glob_would_read(directory, tmp_path):
    open_export(directory, CONFIG.replace("orders.csv", "*.csv"), orders=LINES)
    cli_arguments = get_directory_arguments(directory, tmp_path / "output")
    run_cli("run", "001", *cli_arguments)
    with pytest.raises(UserError, match="is a table of an input"):
        run_cli("predict", "--exp", "001", "--to", directory / "lists.csv", *cli_arguments)


@pytest.mark.parametrize("names", [("Order No", "Day", "Buyer"), ("Day", "Buyer"), ("Buyer",), ("Day",)])
def test_later_lines_inherit_only_from_their_order(names, directory):
    is_anonymous = pl.col("Order No") == "N5"
    orders = blank_later_lines(LINES.with_columns(pl.when(~is_anonymous).then("Buyer")), *names)
    lines = get_suggested_lines(directory, "an order's later lines", orders=orders)
    assert get_purchases(open_export(directory, CONFIG + lines)) == get_rows(LINES.filter(~is_anonymous))


def test_later_lines_inherit_their_orders_state(directory):
    config = CONFIG + 'exclude = { status = ["voided"] }\n'
    orders = blank_later_lines(mark_rows("status", "paid", "voided"), "status")
    lines = get_suggested_lines(directory, "an order's later lines", config, orders=orders)
    assert get_purchases(open_export(directory, config + lines)) == get_rows(LINES)


@pytest.mark.parametrize("order_line", ["", 'order = "Order No"'])
def test_mostly_anonymous_export_keeps_identified_sales(order_line, directory):
    # Receipt numbers recur on another day.
    anonymous = LINES.with_columns(pl.col("Day").reverse(), Buyer=None)
    dataset = open_export(directory, CONFIG + order_line, orders=pl.concat([LINES, anonymous, anonymous]))
    assert get_purchases(dataset) == get_rows(LINES)


@pytest.mark.parametrize("pattern", ["a.csv", "?.csv"])
def test_entirely_anonymous_export_is_rejected(pattern, directory):
    orders = LINES.with_columns(Buyer=None)
    with pytest.raises(UserError, match=r"not purchases: \d+ without a customer"):
        open_export(directory, CONFIG.replace("orders.csv", pattern), a=orders, b=orders)


def test_email_case_is_ignored_and_earliest_spelling_is_kept(directory):
    buyers = pl.Series(["Ann@X.org", "ann@x.org", "BOB@x.org", "Key", "key", "Guest@x.org"])
    orders = LINES[::6].head(6).with_columns(Buyer=buyers)
    customers = pl.DataFrame({"customer_id": ["Bob@x.org", "Bob@X.org"], "age": [None, 40]})
    dataset = open_export(directory, CONFIG + 'ignore_customers = ["GUEST@x.org"]', orders=orders, customers=customers)
    assert dataset.customer_ids.to_list() == ["Ann@X.org", "Bob@x.org", "Key", "key"]
    assert dataset.ages[dataset.get_customer_index("bob@x.ORG")] == 40


def test_article_with_space_is_kept_if_listed_or_common(directory, tmp_path):
    lines = LINES.with_columns(pl.col("SKU").replace("s5", "s5 XL"))
    orders = pl.concat([lines, lines[::3].with_columns(SKU=pl.lit("GIFT WRAP"))])
    articles = lines.select(article_id=pl.col("SKU").unique())
    assert get_purchases(open_export(directory, orders=orders, articles=articles)) == get_rows(lines)
    cli_arguments = get_directory_arguments(directory, tmp_path / "output")
    score_line = next(line for line in run_cli("run", "001", *cli_arguments).splitlines() if "standard error" in line)
    result_directory = tmp_path / "output/001_baseline"
    assert any("s5%20XL" in articles for articles in read_lists(result_directory / "submission.csv").values())
    assert "valid" in run_cli("check", result_directory / "submission.csv", *cli_arguments)
    assert score_line in run_cli("score", result_directory / "validation.csv", *cli_arguments)

    (directory / "articles.csv").unlink()
    lines = LINES.with_columns(SKU="red " + pl.col("SKU"))
    assert get_purchases(open_export(directory, orders=lines)) == get_rows(lines)


@given(
    st.lists(st.lists(st.sampled_from(["%", "2", "0", "5", " ", "\u00a0", "%20", "%C2%A0"]), min_size=1), min_size=1)
)
def test_submission_spelling_is_reversible(fragment_lists):
    ids = ["".join(fragments) for fragments in fragment_lists]
    prediction = pl.DataFrame({"ids": [ids]}).select(join_id_lists(pl.col("ids")))
    assert prediction.item().split() == escape_ids(pl.Series(ids)).to_list()
    assert prediction.select(split_id_lists(pl.col("ids"))).item().to_list() == ids


def test_variants_inherit_product_cells_but_not_each_others(directory):
    (directory / "articles.csv").write_text(
        "Handle,Kind,Vendor,Sale price,article_id\n"
        "tee,Shirt,Acme,9,s0\ntee,,,,s1\ntee,,,,s1\ntee,,,,\ncap,Hat,,,s2\ncap,,,4,s3\n"
    )
    dataset = open_export(directory, CONFIG + '[articles]\nproduct = "Handle"\ntype = "Kind"', orders=LINES)
    assert read_article_metadata(directory).table.select("kind", "vendor", "sale_price").rows() == [
        ("Shirt", "Acme", "9"),
        ("Shirt", "Acme", None),
        ("Hat", None, None),
        ("Hat", None, "4"),
    ]
    indices = dataset.articles.id_map.get_indices(pl.Series(["s0", "s1", "s2", "s3"]))
    assert dataset.articles.attributes["type"].codes[indices].tolist() == [1, 1, 2, 2]


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_multi_valued_column_matches_each_value(suffix, directory):
    articles = pl.DataFrame({"article_id": ["s0", "s1", "s2", "s3"], "Tags": ["new| Sale", "sale|new", "resale", None]})
    if suffix == "csv":
        articles.write_csv(directory / "articles.csv")
    else:
        articles.with_columns(pl.col("Tags").str.split("|")).write_parquet(directory / "articles.parquet")
    config = CONFIG + '[articles]\nattributes = ["Tags"]\nmulti_valued = { Tags = "|" }'
    tags = open_export(directory, config, orders=LINES).articles.attributes["tags"]
    assert sorted(tags.labels.ids) == ["new|sale", "resale"]
    metadata = read_article_metadata(directory)
    assert metadata.compute_match_mask({"Tags": ["sale"]}, {}).tolist() == [True, True, False, False]
    assert metadata.compute_match_mask({}, {"Tags": ["new,resale"]}).tolist() == [False, False, False, True]


@pytest.mark.parametrize("article_column", ["items", "items.id"])
def test_nested_parquet_column_is_named_only_if_used(article_column, directory):
    LINES.with_columns(items=pl.concat_list(pl.struct(id="SKU"))).write_parquet(directory / "orders.parquet")
    config = CONFIG.replace(".csv", ".parquet")
    assert get_purchases(open_export(directory, config)) == get_rows(LINES)
    with pytest.raises(UserError, match="the column items is nested"):
        open_export(directory, config.replace("SKU", article_column))


@pytest.mark.parametrize("config", ["", CONFIG])
def test_missing_header_is_named(config, directory):
    LINES.write_csv(directory / "orders.csv", include_header=False)
    with pytest.raises(UserError, match="the header is missing"):
        open_export(directory, config)
