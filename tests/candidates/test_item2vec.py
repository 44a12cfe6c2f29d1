import numpy as np
import pytest
from helpers import create_dataset, get_top_proposals

from hmrec.candidates import Item2Vec
from hmrec.candidates.item2vec.batches import BatchSampler
from hmrec.candidates.item2vec.embedding import Weights
from hmrec.candidates.item2vec.inputs import get_article_codes, get_customer_codes
from hmrec.candidates.item2vec.loss import compute_sampled_softmax
from hmrec.candidates.item2vec.settings import VectorSettings
from hmrec.candidates.item2vec.similarity import compute_max_and_top_k_mean
from hmrec.candidates.item2vec.towers import Towers
from hmrec.data.snapshot import take_snapshot
from hmrec.ingest.loading import open_dataset
from hmrec.pipeline.fitted_state import ComponentStore


def generate_clustered_purchases(rng, customers):
    """Return one purchase for each of `customers`, over 28 days. Even customers buy a0-a14, and odd ones b0-b14."""
    purchases = []
    for index, customer in enumerate(customers):
        cluster = "b" if customer % 2 else "a"
        purchases.append((index // 2 % 28, f"c{customer}", f"{cluster}{rng.integers(15)}"))
    return purchases


def test_item2vec_learns_clusters_and_proposes_best_seller_without_history(tmp_path):
    rng = np.random.default_rng(0)
    purchases = generate_clustered_purchases(rng, rng.integers(200, size=4000))
    purchases += [(27, f"other{index}", "popular") for index in range(100)]
    dataset = create_dataset(tmp_path / "input", purchases, customers={"customer_id": ["new"]})
    for customer_id, cluster in (("c0", "a"), ("c1", "b")):
        proposals = get_top_proposals(dataset, Item2Vec(), customer_id, 10)
        assert all(article_id.startswith((cluster, "popular")) for article_id in proposals)
    assert get_top_proposals(dataset, Item2Vec(), "new", 1) == ["popular"]


def test_item2vec_uses_customer_attributes_without_history(tmp_path):
    customers = {"customer_id": [f"c{index}" for index in range(4002)], "club_member_status": ["in", "out"] * 2001}
    purchases = generate_clustered_purchases(np.random.default_rng(0), range(4000))
    dataset = create_dataset(tmp_path / "input", purchases, customers=customers)
    for customer_id, cluster in (("c4000", "a"), ("c4001", "b")):
        assert {article_id[0] for article_id in get_top_proposals(dataset, Item2Vec(), customer_id, 10)} == {cluster}


@pytest.fixture
def towers_and_batch(dataset):
    """Untrained towers of dimension 8 with content of dimension 3, and one training batch."""
    snapshot = take_snapshot(dataset, 28)
    rng = np.random.default_rng(0)
    article_codes = get_article_codes(snapshot)
    towers = Towers.create(8, 3, rng)
    towers.start_period(article_codes, get_customer_codes(snapshot, snapshot.log.customer), rng)
    # With its initial zeros, the output layer would pass no gradient to the hidden layer.
    towers.query_tower.output_layer.values[:] = rng.normal(0, 0.3, (8, 8))
    content = rng.normal(0, 0.1, (len(article_codes), 3)).astype(np.float32)
    sampler = BatchSampler(snapshot, VectorSettings(dim=8, negatives=40), towers, article_codes, content, rng)
    return towers, next(sampler.iter_batches())


def test_gradients_match_finite_differences(towers_and_batch, monkeypatch):
    towers, batch = towers_and_batch
    recorded_updates = []

    def record_gradient(weights, gradient, learning_rate, rows=slice(None)):
        recorded_updates.append((weights, gradient, rows))

    monkeypatch.setattr(Weights, "apply_gradient", record_gradient)
    towers.train_batch(batch, 0.1)
    updates = [(weights, gradient, rows) for weights, gradient, rows in recorded_updates if gradient.size]
    assert len(updates) == 7
    step_size = 0.01
    for weights, gradient, rows in updates:
        original_values = weights.values.copy()
        losses = []
        for step in (step_size, -step_size):
            weights.values[rows] += step * gradient / np.linalg.norm(gradient)
            losses.append(towers.train_batch(batch, 0.1))
            weights.values[:] = original_values
        assert (losses[0] - losses[1]) / (2 * step_size) == pytest.approx(np.linalg.norm(gradient), rel=0.03)


def test_sampled_softmax_masks_basket_purchases_among_negatives(towers_and_batch):
    _, batch = towers_and_batch
    # One basket holds two of the three negatives, so each positive competes with only the third.
    batch = batch._replace(
        positive_indices=np.array([0, 1]),
        positive_baskets=np.zeros(2, int),
        positive_weights=np.ones(2),
        positive_log_prior=np.zeros(2),
        negative_log_prior=np.zeros(3),
    )
    loss, _, _ = compute_sampled_softmax(np.zeros((1, 8)), np.zeros((3, 8)), batch)
    assert loss == pytest.approx(2 * np.log(2))


def test_towers_load_and_save_preserve_stored_keys(tmp_path):
    embedding_names = ("history", "candidate", "query.customer")
    weight_names = [f"{name}.{matrix}" for name in embedding_names for matrix in ("table", "from_content")]
    weight_names += ["query.expand", "query.contract"]
    keys = [f"{name}.{array}" for name in weight_names for array in ("values", "accumulator")]
    keys += [f"{name}.sizes" for name in embedding_names]
    expected = {key: index for index, key in enumerate(keys)}
    np.savez(tmp_path / "towers.npz", **expected)
    output_directory = tmp_path / "output"
    output_directory.mkdir()

    Towers.load(tmp_path).save(output_directory)

    with np.load(output_directory / "towers.npz") as arrays:
        assert dict(arrays) == expected


def test_weights_depend_on_restart_rows_but_not_on_cached_cutoffs(input_directory, tmp_path):
    def fit_candidate_table(dataset, cutoffs, restart_rows):
        """Fit at each of `cutoffs`, and return the candidate embedding's table at the last."""
        for cutoff in cutoffs:
            store = ComponentStore(dataset.cache, "item2vec", is_custom=False)
            Item2Vec(restart_rows=restart_rows).fit(take_snapshot(dataset, cutoff).with_store(store))
        return np.load(store.entries["item2vec"] / "towers.npz")["candidate.table.values"]

    cold_dataset = open_dataset(input_directory, tmp_path / "cold")
    warm_dataset = open_dataset(input_directory, tmp_path / "warm")
    restart_rows = len(cold_dataset.get_transactions(0, 35)) // 4
    cold_table = fit_candidate_table(cold_dataset, [35], restart_rows)
    assert (fit_candidate_table(warm_dataset, range(7, 36, 7), restart_rows) == cold_table).all()
    assert (fit_candidate_table(cold_dataset, [35], 10**6) != cold_table).any()


def test_max_and_top_k_mean_match_reference_values():
    values = np.array([[1, -5], [4, -1], [2, -3], [7, 8]], dtype=np.float32)
    maxima, means = compute_max_and_top_k_mean(np.array([0, 3, 3, 4]), values, 2)
    assert maxima.tolist() == [[4, -1], [0, 0], [7, 8]]
    assert means.tolist() == [[3, -2], [0, 0], [7, 8]]
