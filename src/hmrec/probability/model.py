"""`ProbabilityModel`: fitted on the periods before a cutoff on first use, and then cached."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Self

import numpy as np

from hmrec.arrays import Array, split_range
from hmrec.data.dataset import Dataset
from hmrec.data.histories import Histories
from hmrec.data.schema import SAMPLE_SUBMISSION
from hmrec.data.snapshot import Snapshot, take_snapshot
from hmrec.features.table import get_queries_per_batch
from hmrec.pipeline.fold import Fold, build_ground_truth
from hmrec.probability.examples import (
    BUYER_PRIOR_LOGIT,
    find_active_customers,
    sample_customer_examples,
    sample_pair_examples,
)
from hmrec.probability.features import ProbabilityFeatures, select_sources
from hmrec.probability.trees import LogitTrees, fit_trees
from hmrec.runtime.threads import map_in_threads

_CUSTOMER_TREES_FILE = "customer_trees.json"
_PAIR_TREES_FILE = "pair_trees.json"
_MAX_PERIOD_COUNT = 4
_ENOUGH_BUYERS = 30_000  # no earlier period is added once the periods have this many buyers in total
_CUSTOMER_SAMPLE_SIZE = 100_000  # over all periods
_BUYER_SAMPLE_SIZE = 8000  # over all periods
_RECENCY_DECAY = 0.7  # the weight of a period, relative to the next one
_MAX_BATCH_SIZE = 8192  # customers
_MAX_NEW_BUYER_RATE = 0.95


class ProbabilityModel:
    """The purchase probabilities for the `horizon` days from day `cutoff` of `dataset`. It reads no later day.

    Attributes:
        snapshot: The data before `cutoff`.
        population: The mask [customers] of those whose probabilities are calibrated: the customers with an earlier
            purchase or event, and those of a sample submission.
    """

    def __init__(self, dataset: Dataset, cutoff: int, horizon: int) -> None:
        self.snapshot = take_snapshot(dataset, cutoff, horizon)
        self._features = ProbabilityFeatures(self.snapshot, select_sources(self.snapshot))
        sold_snapshot = self.snapshot.sold_snapshot
        fit_models = partial(_fit_models, dataset.sold_only or dataset, sold_snapshot)
        directory = sold_snapshot.cached("probability", _fit_models, fit_models)
        self._customer_trees = LogitTrees.load(directory / _CUSTOMER_TREES_FILE)
        self._pair_trees = LogitTrees.load(directory / _PAIR_TREES_FILE)

        # A sample submission lists the coming period's new buyers, who are about as many as the last period's. A shop's
        # customers table does not, and it does not show since when a customer has been registered without buying.
        is_active = find_active_customers(self.snapshot)
        self._is_new_in_submission = np.zeros(len(is_active), dtype=bool)
        self._new_buyer_rate = 0.0
        if dataset.config.find_path(SAMPLE_SUBMISSION):
            self._is_new_in_submission[dataset.submission_customers] = ~is_active[dataset.submission_customers]
            was_active = find_active_customers(self.snapshot.earlier(horizon))
            new_buyer_count = np.count_nonzero(~was_active[np.unique(self.snapshot.recent(horizon).customer)])
            self._new_buyer_rate = min(new_buyer_count / max(self._is_new_in_submission.sum(), 1), _MAX_NEW_BUYER_RATE)
        self.population = is_active | self._is_new_in_submission

    @classmethod
    def from_fold(cls, fold: Fold) -> Self:
        """Return the model for the period of `fold`, with the indices of its dataset."""
        return cls(fold.dataset, fold.cutoff, fold.experiment.horizon)

    def predict(self, customers: Array, articles: Array) -> Array:
        """Return the probability that each of `customers` buys each of its `articles`, [customers, n].

        The articles of a row are distinct, and padded with -1 at its end. The padding has the probability 0.
        """

        def predict_batch(histories: Histories, batch: slice) -> Array:
            buyer_probabilities, conditional = self._predict_factors(histories, articles[batch, ::-1].clip(min=0))
            return buyer_probabilities[:, None] * conditional[:, ::-1]

        return self._map_batches(predict_batch, customers, articles.shape[1]) * (articles >= 0)

    def predict_any(self, customers: Array, articles: Array) -> Array:
        """Return the probability [customers] that each of `customers` buys at least one of the distinct `articles`.

        A buyer's purchases of different articles are assumed to be independent.
        """

        def predict_batch(histories: Histories, _: slice) -> Array:
            buyer_probabilities, conditional = self._predict_factors(histories, np.tile(articles, (len(histories), 1)))
            return buyer_probabilities * (1 - np.prod(1 - conditional, axis=1))

        return self._map_batches(predict_batch, customers, len(articles))

    def _map_batches(self, predict_batch: Callable[[Histories, slice], Array], customers: Array, width: int) -> Array:
        """Concatenate `predict_batch` over slices of `customers`, each of whom has `width` articles, as float32."""
        batches = split_range(len(customers), min(get_queries_per_batch(width), _MAX_BATCH_SIZE))
        results = map_in_threads(lambda batch: predict_batch(self.snapshot.histories(customers[batch]), batch), batches)
        return np.concatenate(results, dtype=np.float32)

    def _predict_factors(self, histories: Histories, articles: Array) -> tuple[Array, Array]:
        """Return P(buys anything), [customers], and P(buys the article | buys anything) for `articles`."""
        customer_features = self._features.compute_customer_features(histories)
        probabilities = self._customer_trees.predict(customer_features, np.full(len(histories), BUYER_PRIOR_LOGIT))
        is_new_in_submission = self._is_new_in_submission[histories.customers]
        probabilities[is_new_in_submission] = np.maximum(probabilities[is_new_in_submission], self._new_buyer_rate)
        pair_features, prior_logits = self._features.compute_pair_features(histories, customer_features, articles)
        return probabilities, self._pair_trees.predict(pair_features, prior_logits)


def _fit_models(dataset: Dataset, snapshot: Snapshot, directory: Path) -> None:
    """Train both models on the last periods of `snapshot`, which is of `dataset`, and save them in `directory`."""
    horizon = snapshot.horizon
    periods = []
    total_buyer_count = 0
    for cutoff in range(snapshot.cutoff - horizon, 0, -horizon):
        ground_truth = build_ground_truth(dataset, cutoff, horizon)
        if len(ground_truth.customers):
            periods.append((take_snapshot(dataset, cutoff, horizon, event_types=snapshot.event_types), ground_truth))
            total_buyer_count += len(ground_truth.customers)
        if len(periods) == _MAX_PERIOD_COUNT or total_buyer_count >= _ENOUGH_BUYERS:
            break
    customer_examples, pair_examples = [], []
    for period_index, (period_snapshot, ground_truth) in enumerate(periods):
        features = ProbabilityFeatures(period_snapshot, select_sources(snapshot))
        examples = sample_customer_examples(features, ground_truth, _CUSTOMER_SAMPLE_SIZE // len(periods))
        customer_examples.append(examples._replace(weights=examples.weights * _RECENCY_DECAY**period_index))
        examples = sample_pair_examples(features, ground_truth, _BUYER_SAMPLE_SIZE // len(periods))
        pair_examples.append(examples._replace(weights=examples.weights * _RECENCY_DECAY**period_index))
    fit_trees(customer_examples, directory / _CUSTOMER_TREES_FILE)
    fit_trees(pair_examples, directory / _PAIR_TREES_FILE)
