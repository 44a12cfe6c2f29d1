import numpy as np
import pytest
from helpers import create_dataset, get_top_proposals

from hmrec import kernels
from hmrec.candidates import BoughtTogether, Ease, Forecast, Item2Vec, NextPurchases, Popular, Repurchase, Siblings
from hmrec.candidates.retrieval import Retrieval
from hmrec.candidates.scores import ArticleSubset
from hmrec.candidates.search import CpuIndex
from hmrec.data.snapshot import take_snapshot
from hmrec.settings import get_component_name

SOURCES = [
    Repurchase(),
    Siblings(),
    Popular(),
    Popular(by="age_band"),
    Forecast(),
    BoughtTogether(),
    Ease(),
    NextPurchases(by="product"),
    Item2Vec(),
]


@pytest.mark.parametrize("source", SOURCES, ids=get_component_name)
def test_source_proposes_distinct_articles_in_score_order_and_respects_subset(source, dataset):
    snapshot = take_snapshot(dataset, 28)
    scores = source.fit(snapshot)(snapshot.histories(np.arange(400)))
    proposals = scores.top(20)
    proposal_scores = np.where(proposals >= 0, scores.columns(proposals.clip(min=0))["score"], -1e9)
    assert (proposals[:, 0] >= 0).sum() > 20
    assert (np.diff(proposal_scores, axis=1) <= 1e-5).all()
    assert all(len(set(row[row >= 0])) == (row >= 0).sum() for row in proposals)

    mask = np.arange(len(snapshot.articles)) % 3 > 0
    for full_row, subset_row in zip(scores.top(200), scores.top(5, ArticleSubset(mask)), strict=True):
        assert subset_row[subset_row >= 0].tolist() == full_row[(full_row >= 0) & mask[full_row]][:5].tolist()


@pytest.fixture
def small_dataset(tmp_path):
    """Eight purchases. "red" and "blue" share a product, and only "fay" has an age."""
    purchases = [(0, "ann", "hat"), (8, "ann", "red"), (8, "bob", "red"), (8, "bob", "belt"), (9, "cy", "blue")]
    purchases += [(9, "di", "blue"), (9, "ed", "blue"), (9, "fay", "cane")]
    articles = {"article_id": ["red", "blue", "hat", "belt", "cane"], "product_code": [1, 1, 2, 3, 4]}
    customers = {"customer_id": ["fay"], "age": [70]}
    return create_dataset(tmp_path / "input", purchases, articles=articles, customers=customers)


def test_sources_propose_expected_articles(small_dataset):
    assert get_top_proposals(small_dataset, Repurchase(), "ann") == ["red", "hat"]
    assert get_top_proposals(small_dataset, Siblings(), "ann") == ["blue"]
    assert get_top_proposals(small_dataset, Popular(days=7), "ann") == ["blue", "red", "belt"]
    assert get_top_proposals(small_dataset, Popular(days=7, by="age_band"), "fay") == ["blue", "red", "cane"]
    assert get_top_proposals(small_dataset, BoughtTogether(), "ann") == ["belt"]
    assert set(get_top_proposals(small_dataset, Ease(), "ann")) == {"red", "hat", "belt"}


def test_index_search_matches_full_sort():
    rng = np.random.default_rng(0)
    queries, vectors, bias = (rng.integers(-9, 9, shape).astype(np.float32) for shape in ((300, 8), (2500, 8), 2500))
    actual = kernels.get_sorted_articles(CpuIndex(np.arange(2500), vectors, bias).search(queries, 50))
    expected = np.argsort(-(queries @ vectors.T + bias), axis=1, kind="stable")[:, :50]
    assert (actual == expected).all()


def test_retrieval_returns_full_distinct_lists_for_empty_histories(dataset):
    snapshot = take_snapshot(dataset, 28)
    histories = snapshot.histories(np.arange(5000))
    assert (histories.lengths == 0).any()
    retrieval = Retrieval(snapshot, {"repurchase": Repurchase().fit(snapshot)}, {"repurchase": 1}, 100)
    candidates = retrieval(histories).candidates
    assert (np.diff(np.sort(candidates), axis=1, prepend=-1) > 0).all()
    assert candidates.shape == (5000, 100)


@pytest.mark.parametrize("source_class", [BoughtTogether, Ease])
def test_max_rows_limits_fit_to_latest_transactions(source_class, tmp_path):
    purchases = [(0, "ann", "hat"), (0, "ann", "belt"), (1, "bob", "hat"), (1, "bob", "cane"), (2, "cy", "hat")]
    dataset = create_dataset(tmp_path / "input", purchases)
    assert set(get_top_proposals(dataset, source_class(), "cy")) - {"hat"} == {"belt", "cane"}
    assert set(get_top_proposals(dataset, source_class(max_rows=3), "cy")) - {"hat"} == {"cane"}
