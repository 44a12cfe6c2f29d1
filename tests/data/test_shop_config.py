"""Reading an input whose file and column names come from shop.toml."""

import pytest
from helpers import open_test_dataset

from hmrec.data.article_metadata import TYPE
from hmrec.data.snapshot import take_snapshot
from hmrec.errors import UserError
from hmrec.ingest.entity_tables import read_article_metadata

CONFIG = """
[transactions]
file = "sales.tsv"
date = "Order date"
customer = "Buyer email"
article = "SKU"
quantity = "Units"
[articles]
file = "range.csv"
article = "Code"
name = "Label"
product = "Model"
type = "Kind"
attributes = ["Maker"]
[customers]
file = "club.csv"
customer = "Mail"
age = "Years"
"""


@pytest.fixture
def export_directory(tmp_path):
    """An input directory with custom file and column names, and the shop.toml that describes them."""
    directory = tmp_path / "export"
    directory.mkdir()
    rows = ["Order date,Buyer email,SKU,Units,article_id", "2024-05-01,kim,p1,3,x", "2024-05-02,kim,p2,-1,x"]
    (directory / "sales.tsv").write_text("\n".join(rows).replace(",", "\t"))
    (directory / "range.csv").write_bytes(
        b"Code,Label,Model,Kind,Maker,By\np1,Cap,m,Hat,Acme,\np2,Boot,m,Shoe,Bo,Ren\xe9\n"
    )
    (directory / "club.csv").write_text("Mail,Years\nkim,33\n")
    (directory / "shop.toml").write_text(CONFIG)
    return directory


def test_config_maps_custom_file_and_column_names(export_directory):
    dataset = open_test_dataset(export_directory)
    snapshot = take_snapshot(dataset, dataset.day_count)
    metadata = read_article_metadata(export_directory)
    assert dataset.article_ids.gather(snapshot.log.article).to_list() == ["p1"]
    assert snapshot.customers.age[0] == 33
    assert dataset.config.articles.attributes == ("Maker",)
    assert metadata.names.to_list() == ["Cap, Hat", "Boot, Shoe"]
    for column_name in ("Kind", TYPE):
        assert metadata.compute_match_mask({column_name: ["shoe"]}, {}).tolist() == [False, True]


def test_precomposed_accent_matches_decomposed_value(export_directory):
    (export_directory / "range.csv").write_text(
        "Code,Label,Model,Kind,Maker\np1,a,m,Hat,x\np2,b,m,Be\u0301ret,x\n```\n", "utf-8"
    )
    metadata = read_article_metadata(export_directory)
    assert metadata.ids.to_list() == ["p1", "p2"]
    assert metadata.compute_match_mask({"kind": ["B\u00e9ret"]}, {}, "b\u00e9r").tolist() == [False, True]


def test_config_edit_invalidates_cached_dataset(export_directory):
    assert open_test_dataset(export_directory).day_count == 1
    (export_directory / "shop.toml").write_text(CONFIG.replace('quantity = "Units"', "exclude = { Units = [] }"))
    assert open_test_dataset(export_directory).day_count == 2


def test_missing_table_error_suggests_valid_config(export_directory):
    (export_directory / "shop.toml").unlink()
    with pytest.raises(UserError, match=r"Found: club.csv, range.csv, sales.tsv") as error_info:
        open_test_dataset(export_directory)
    suggested_config = str(error_info.value).partition("\n\n")[2]
    (export_directory / "shop.toml").write_text(suggested_config)
    assert open_test_dataset(export_directory).customer_ids.to_list() == ["kim"]


@pytest.mark.parametrize(
    ("valid_text", "invalid_text", "message"),
    [
        ("quantity", "quantiy", "Did you mean 'quantity'"),
        ("[customers]", "[customer]", "Did you mean 'customers'"),
        ("[transactions]", "", "file must be inside a section"),
        ('"Units"', "Units", "shop.toml: .*line 7"),
        ('"Units"', '"Pieces"', "lacks the column Pieces. Found: Order date, Buyer email"),
        ('"Units"', '"SKU"', "name the same column"),
        ('"Maker"', '"Brand"', "range.csv lacks the column Brand"),
        ('["Maker"]', '"Maker"', "must be a list"),
        ("club.csv", "members.csv", "has no members.csv. Found: club.csv"),
    ],
)
def test_invalid_config_error_names_cause(valid_text, invalid_text, message, export_directory):
    (export_directory / "shop.toml").write_text(CONFIG.replace(valid_text, invalid_text))
    with pytest.raises(UserError, match=message):
        open_test_dataset(export_directory)
