import pytest
from helpers import create_dataset, get_top_proposals

from hmrec.candidates import NextPurchases

PROPOSAL_COUNT = 5


@pytest.fixture
def small_dataset(tmp_path):
    """Purchases in which "belt" follows "red" on day 9, and "cane" on day 40. "red" and "blue" share a product."""
    purchases = [(0, "ann", "red"), (0, "ann", "hat"), (9, "ann", "belt"), (0, "bob", "red"), (40, "bob", "cane")]
    purchases += [(40, "cy", "red"), (40, "di", "belt"), (40, "ed", "blue")]
    articles = {"article_id": ["red", "blue", "hat", "belt", "cane"], "product_code": [1, 1, 2, 3, 4]}
    return create_dataset(tmp_path / "input", purchases, articles=articles)


def test_rules_are_directed_and_rank_recent_baskets_first(small_dataset):
    assert get_top_proposals(small_dataset, NextPurchases(), "cy", PROPOSAL_COUNT) == ["cane", "belt"]
    assert get_top_proposals(small_dataset, NextPurchases(), "di", PROPOSAL_COUNT) == []


def test_product_rules_apply_to_all_articles_of_product(small_dataset):
    assert get_top_proposals(small_dataset, NextPurchases(), "ed", PROPOSAL_COUNT) == []
    assert get_top_proposals(small_dataset, NextPurchases(by="product"), "ed", PROPOSAL_COUNT) == ["cane", "belt"]


def test_window_is_not_extended_beyond_enough_rows(small_dataset):
    assert get_top_proposals(small_dataset, NextPurchases(enough_rows=2), "cy", PROPOSAL_COUNT) == ["cane"]


def test_max_history_limits_antecedents(tmp_path):
    purchases = [*((day, "ann", f"a{day}") for day in range(5)), (4, "bob", "a0")]
    dataset = create_dataset(tmp_path / "input", purchases)
    assert set(get_top_proposals(dataset, NextPurchases(max_history=2), "bob", PROPOSAL_COUNT)) == {"a1", "a2"}


def test_product_rules_are_empty_without_product_attribute(tmp_path):
    dataset = create_dataset(tmp_path / "input", [(0, "ann", "hat"), (1, "ann", "belt"), (1, "bob", "hat")])
    assert get_top_proposals(dataset, NextPurchases(by="product"), "bob", PROPOSAL_COUNT) == []
