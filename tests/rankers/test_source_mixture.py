"""The mixture of the sources' scores that the rankers start from."""

import numpy as np
from helpers import create_histories

from hmrec.data.snapshot import Catalogue
from hmrec.features.table import LabelledTable, Table
from hmrec.rankers import LightGBM
from hmrec.rankers.source_mixture import SourceMixture


def create_table(query_count=3000, **other_columns):
    """Return queries whose positive is drawn in proportion to `3 * views_score + sales_score`."""
    rng = np.random.default_rng(0)
    views, sales, noise = rng.exponential(size=(3, query_count, 20)) ** 2
    scores = {"views": views, "sales": sales, "noise": noise - 0.01, "signed": np.log(noise), "empty": 0 * noise}
    columns = {f"{name}_score": values for name, values in scores.items()}
    columns |= {f"{name}_rank": (-values).argsort().argsort() for name, values in scores.items()}
    logits = np.log(3 * views + sales) + rng.gumbel(size=views.shape)
    candidates = np.tile(np.arange(20, dtype=np.int32), (query_count, 1))
    table = Table.from_columns(create_histories([1] * query_count, 20, rng), candidates, columns | other_columns)
    labels = logits == logits.max(axis=1, keepdims=True)
    return LabelledTable(**vars(table), labels=labels, relevant_counts=np.ones(query_count))


def test_fit_recovers_weights_and_reads_only_sources():
    mixture = SourceMixture.fit(create_table(credit_score=np.ones((3000, 1))))
    assert list(mixture.weights) == ["views_score", "sales_score", "noise_score", "signed_rank"]
    weights = np.array(list(mixture.weights.values()))
    np.testing.assert_allclose(weights[:3] / weights[0], [1, 1 / 3, 0], atol=0.06)
    assert abs(mixture.power - 1) < 0.1


def test_scores_are_finite_for_any_source_value():
    table = create_table(query_count=10)
    table.features[:4, 0, 0] = [np.nan, np.inf, -np.inf, -5]
    assert np.isfinite(SourceMixture({"views_score": 2.0}, 1.0)(table)).all()


def test_model_without_mixture_file_adds_nothing(tmp_path):
    assert not SourceMixture.load(tmp_path)(create_table(query_count=10)).any()


def test_saved_trees_add_their_correction_to_mixture(tmp_path):
    table, articles, ranker = create_table(), Catalogue(20, {}), LightGBM(trees=1, learning_rate=1e-6)
    ranker.fit_table(table, articles, 0, tmp_path, "LightGBM")
    np.testing.assert_allclose(ranker.load(tmp_path, articles)(table), SourceMixture.fit(table)(table), atol=1e-4)
