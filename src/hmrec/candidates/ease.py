"""The `Ease` source (Steck, 2019): a closed-form ridge regression of each best seller on the other purchases."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import numpy as np
from pydantic import Field
from scipy import linalg, sparse

from hmrec import kernels
from hmrec.arrays import Array, find_top_k_positive
from hmrec.candidates.scores import ArticleSubset, Scorer
from hmrec.data.histories import Histories
from hmrec.data.snapshot import Snapshot
from hmrec.data.transactions import deduplicate_baskets
from hmrec.settings import Count, Quota, Rate, Settings

_VOCABULARY_DAYS = 45  # the sales window that selects the best sellers
_TRAINING_DAYS = 180
_DECAY_DAYS = 120
_HISTORY_SIZE_EXPONENT = -0.25  # a pair in a long history is weaker evidence
_MIN_PROPOSED_SCORE = 1e-30
_WEIGHTS_FILE = "weights.npy"


@dataclass(frozen=True)
class Ease(Settings):
    """Propose best sellers by a linear model of the history.

    Unlike a sum of neighbour similarities, it does not count the evidence of two correlated articles twice.

    Args:
        quota: The relative share of each candidate list.
        articles: The number of best sellers in the model's vocabulary. Other articles score NaN.
        ridge: The L2 penalty, as a multiple of the mean diagonal entry of the Gram matrix.
        max_rows: The number of latest transactions to fit on.
    """

    quota: Quota = 10
    articles: Annotated[int, Field(gt=0, le=20_000)] = 2000
    ridge: Rate = 5.0
    max_rows: Count = 4_000_000

    def fit(self, snapshot: Snapshot) -> Scorer:
        """Fit the regression on `snapshot`, and return its scorer."""
        vocabulary = find_top_k_positive(snapshot.sales(_VOCABULARY_DAYS), self.articles).astype(np.int32)
        # All out-of-vocabulary articles share one extra column, whose weights are 0.
        column_indices = np.full(len(snapshot.articles), len(vocabulary), dtype=np.int32)
        column_indices[vocabulary] = np.arange(len(vocabulary))

        def save_weights(directory: Path) -> None:
            fitted_weights = self._fit_weights(snapshot, column_indices, len(vocabulary))
            np.save(directory / _WEIGHTS_FILE, fitted_weights.astype(np.float16))

        cache_key = Ease, self.articles, self.ridge, self.max_rows
        directory = snapshot.sold_snapshot.cached("ease", cache_key, save_weights)
        weights = np.pad(np.load(directory / _WEIGHTS_FILE).astype(np.float32), (0, 1))

        def score_histories(histories: Histories) -> _EaseScores:
            time_decay = histories.decay(_DECAY_DAYS) * histories.first_of_pair
            interactions = histories.matrix(time_decay, len(weights), column_indices[histories.article]).sqrt()
            scores = sparse.diags_array((interactions.sum(axis=1) + 1) ** -0.5) @ interactions @ weights
            return _EaseScores(vocabulary, column_indices, scores)

        return score_histories

    def _fit_weights(self, snapshot: Snapshot, column_indices: Array, vocabulary_size: int) -> Array:
        """Return the weights, [vocabulary, vocabulary]: what a purchase of the row adds to the score of the column."""
        transactions = deduplicate_baskets(snapshot.recent(_TRAINING_DAYS)[-self.max_rows :])
        time_decay = np.exp((transactions.day - snapshot.cutoff) / np.float32(_DECAY_DAYS), dtype=np.float32)
        interactions = sparse.csr_array(
            (time_decay, (transactions.customer, column_indices[transactions.article])),
            shape=(len(snapshot.customers.age), vocabulary_size + 1),
        )[:, :-1].sqrt()
        interactions = sparse.diags_array((interactions.sum(axis=1) + 1) ** _HISTORY_SIZE_EXPONENT) @ interactions
        gram = (interactions.T @ interactions).toarray()
        gram[np.diag_indices(vocabulary_size)] += self.ridge * gram.trace() / max(vocabulary_size, 1)
        precision = linalg.inv(gram, overwrite_a=True, assume_a="pos") if vocabulary_size else gram
        return np.eye(vocabulary_size, dtype=np.float32) - precision / precision.diagonal()


@dataclass(frozen=True)
class _EaseScores:
    """The `Scores` of `Ease`."""

    vocabulary: Array  # [vocabulary]: article indices
    column_indices: Array  # [articles]: each article's column in `scores`
    scores: Array  # [customers, vocabulary + 1]

    def top(self, count: int, within: ArticleSubset | None = None) -> Array:
        heaps = kernels.create_heaps(len(self.scores), count)
        scores = self.scores * np.append(within.mask[self.vocabulary], False) if within else self.scores
        kernels.push_top_k_dense(heaps, self.vocabulary, scores, _MIN_PROPOSED_SCORE)
        return kernels.get_sorted_articles(heaps)

    def columns(self, candidates: Array) -> dict[str, Array]:
        column_indices = self.column_indices.take(candidates)
        scores = np.take_along_axis(self.scores, column_indices, axis=1)
        return {"score": np.where(column_indices < len(self.vocabulary), scores, np.float32("nan"))}
