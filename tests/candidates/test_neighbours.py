import numpy as np
import pytest
from helpers import create_histories
from scipy import sparse

from hmrec.candidates.neighbours import NeighbourScorer, create_decay_weighting
from hmrec.candidates.sparse_top_k import keep_row_top_k, multiply_top_k


def create_random_matrix(row_count, column_count, seed):
    return sparse.random_array((row_count, column_count), density=0.2, dtype=np.float32, rng=seed, format="csr")


def keep_dense_row_top_k(matrix, count):
    """Return the dense `matrix` with all but the `count` largest entries of each row set to 0."""
    return matrix * (matrix >= np.sort(matrix, axis=1)[:, [-count]])


@pytest.mark.parametrize("include_diagonal", [True, False])
def test_multiply_top_k_matches_dense_product(include_diagonal):
    left, right = create_random_matrix(40, 9, 0), create_random_matrix(9, 40, 1)
    dense_product = (left @ right).toarray()
    if not include_diagonal:
        np.fill_diagonal(dense_product, 0)
    actual = multiply_top_k(left, right, 5, include_diagonal).toarray()
    np.testing.assert_allclose(actual, keep_dense_row_top_k(dense_product, 5), rtol=1e-5)


def test_keep_row_top_k_matches_dense_selection():
    matrix = create_random_matrix(30, 30, 0)
    assert (keep_row_top_k(matrix, 6).toarray() == keep_dense_row_top_k(matrix.toarray(), 6)).all()


def test_scores_and_pairwise_feature_match_dense_computation():
    rng = np.random.default_rng(0)
    article_count = 50
    matrix = create_random_matrix(article_count, article_count, 0)
    dense_matrix = matrix.toarray()
    histories = create_histories([0, 3, 9, 1], article_count, rng)
    candidates = np.stack([rng.permutation(article_count)[:12] for _ in range(4)]).astype(np.int32)
    weighting = create_decay_weighting(30)

    scores = NeighbourScorer(matrix, np.arange(article_count), weighting, 100, pairwise_scale=0.01)(histories)

    dense_scores = histories.matrix(weighting(histories), article_count) @ dense_matrix
    expected_scores = np.take_along_axis(dense_scores, candidates, 1)
    np.testing.assert_allclose(scores.columns(candidates)["score"], expected_scores, rtol=1e-5)
    probabilities = dense_matrix[histories.article[:, None], candidates[histories.owner]]
    expected_feature = np.log1p(100 * probabilities) / np.log(101)
    np.testing.assert_allclose(scores.link(histories, candidates), expected_feature, rtol=1e-5)
