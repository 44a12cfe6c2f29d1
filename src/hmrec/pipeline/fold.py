"""`Fold`: an experiment's sources and features fitted at one cutoff, and the tables that they produce."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np

from hmrec.arrays import Array, hash_to_uniform, split_range
from hmrec.cache.store import BuildFunction
from hmrec.candidates.retrieval import NO_FILTER, ArticleFilter, Retrieval, RetrievedLists
from hmrec.candidates.scores import ArticleSubset, Scorer, Source
from hmrec.components import UsesEvents
from hmrec.data.dataset import Dataset
from hmrec.data.histories import Histories
from hmrec.data.listing import compute_offer_mask
from hmrec.data.snapshot import Snapshot, take_snapshot
from hmrec.evaluation.metrics import GroundTruth
from hmrec.features.base import Columns
from hmrec.features.storage import SavedTable
from hmrec.features.table import Featurize, LabelledTable, Table, get_queries_per_batch
from hmrec.pipeline.experiment import Experiment
from hmrec.pipeline.fitted_features import FittedFeatures, validate_unique_names
from hmrec.pipeline.fitted_sources import FittedSources
from hmrec.pipeline.fitted_state import SavedState
from hmrec.settings import get_component_name

_SAMPLE_SALT = 1
_HIDE_HISTORIES_SALT = 10


def compute_sample_mask(customers: Array, sample: float) -> Array:
    """Return whether each of the indices `customers` is in the fraction `sample` of all customers."""
    return hash_to_uniform(customers, _SAMPLE_SALT) < sample


def build_ground_truth(dataset: Dataset, cutoff: int, horizon: int, sample: float = 1.0) -> GroundTruth:
    """Return the purchases of `dataset` in the `horizon` days from `cutoff`, for the fraction `sample` of customers."""
    transactions = dataset.get_transactions(cutoff, cutoff + horizon)
    transactions = transactions[compute_sample_mask(transactions.customer, sample)]
    return GroundTruth.from_transactions(transactions.customer, transactions.article)


@dataclass(frozen=True, eq=False)
class Fold:
    """The pipeline of `experiment` for the period that starts at `cutoff`. Only `ground_truth` reads that period.

    Attributes:
        input_dataset: The whole input. `dataset` is the view of it that this fold's indices refer to.
        experiment: The components and the settings.
        cutoff: The first day to predict.
        saved_state: The fitted state of the result that is being applied, if any.
        training_tables: The run's training tables by (cutoff, seed, event types). Folds share it, so that custom code
            runs once for each table.
        event_types: In a training fold, those of the fold that it trains for, so that both have the same columns.
        source_by_column: The name of the source of each source column that has been computed so far.
    """

    input_dataset: Dataset
    experiment: Experiment
    cutoff: int
    saved_state: SavedState | None = None
    training_tables: dict[tuple[object, ...], SavedTable] = field(default_factory=dict)
    event_types: tuple[str, ...] | None = None
    source_by_column: dict[str, str] = field(default_factory=dict, init=False, repr=False)

    @cached_property
    def dataset(self) -> Dataset:
        """The input, with the unsold articles only if a component may use them or the candidate lists need them."""
        available_count = self.input_dataset.articles.get_visible_count(self.cutoff)
        if self.is_final:
            available_count = int(compute_offer_mask(self.input_dataset)[:available_count].sum())
        needs_unsold = self.experiment.may_use_unsold or available_count < self.experiment.list_size
        if not needs_unsold and any(isinstance(component, UsesEvents) for component in self.experiment.components):
            needs_unsold = len(self.input_dataset.find_unsold_event_articles(self.cutoff)) > 0
        return self.input_dataset.with_unsold(self.cutoff) if needs_unsold else self.input_dataset

    @cached_property
    def snapshot(self) -> Snapshot:
        """The data before `cutoff`."""
        return take_snapshot(self.dataset, self.cutoff, self.experiment.horizon, self.experiment.seed, self.event_types)

    @cached_property
    def ground_truth(self) -> GroundTruth:
        """The purchases of the sampled customers in the period."""
        return build_ground_truth(self.dataset, self.cutoff, self.experiment.horizon, self.experiment.sample)

    @property
    def dates(self) -> dict[str, str]:
        """The period's "first_day" and "last_day", as ISO dates."""
        return self.input_dataset.get_period_dates(self.cutoff, self.experiment.horizon)

    @property
    def is_final(self) -> bool:
        """Whether the period starts right after the input's last day."""
        return self.cutoff == self.input_dataset.day_count

    @cached_property
    def offer_filter(self) -> ArticleFilter:
        """Restricts the final fold to the listed articles. In an earlier fold, the listing would leak the future."""
        if not self.is_final:
            return NO_FILTER
        mask = compute_offer_mask(self.dataset)[: len(self.snapshot.articles)]
        return NO_FILTER if mask.all() else ArticleFilter(ArticleSubset(mask))

    @cached_property
    def sources(self) -> FittedSources:
        """The sources on `snapshot`."""
        return FittedSources(self.experiment, self.snapshot, self.saved_state)

    @cached_property
    def features(self) -> FittedFeatures:
        """The features on `snapshot`."""
        return FittedFeatures(self.experiment.features, self.snapshot, self.saved_state)

    @cached_property
    def training_features(self) -> FittedFeatures:
        """The features on the snapshot without the purchases of the customers that `hide_histories` selects.

        Those purchases are also removed from aggregates, such as the sales in the customer's postal area.
        """
        if not self.experiment.hide_histories:
            return self.features
        customer_indices = np.arange(len(self.snapshot.customers.age))
        draws = hash_to_uniform(customer_indices, _HIDE_HISTORIES_SALT + self.cutoff)
        snapshot = self.snapshot.hide_customers(draws < self.experiment.hide_histories)
        return FittedFeatures(self.experiment.features, snapshot, saved_state=None)

    @property
    def retrieval(self) -> Retrieval:
        """The retrieval of all sources, which are fitted on first access."""
        return self.sources.fit_retrieval()

    @property
    def column_components(self) -> dict[str, str]:
        """The name of the source or feature of each column of the tables that `build_table` has built."""
        feature_names = [get_component_name(feature) for feature in self.experiment.features]
        feature_by_column = {column: feature_names[index] for column, index in self.features.index_by_column.items()}
        return self.source_by_column | feature_by_column

    def get_scorer(self, source: Source) -> Scorer:
        """Return the scorer of `source`, which is one of the experiment's, and fit it if needed."""
        return self.sources.fit_source(get_component_name(source))

    def get_or_build(self, stage: str, key: object, build: BuildFunction, persistent: bool = True) -> Path:
        """Return the cache entry for `stage`, `key` and `snapshot`. `build` and `persistent` are as in `Cache`."""
        return self.dataset.cache.get_or_build(stage, (self.snapshot.key, key), build, persistent)

    def get_fitted_entries(self) -> dict[str, Path]:
        """Return the cache entries that the result saves, by their path in a `SavedState`."""
        self.sources.fit_retrieval()
        self.features.fit(self.experiment.custom_feature_indices)
        return {
            f"{store.component_name}/{entry_name}": entry
            for store in (*self.sources.stores.values(), *self.features.stores)
            for entry_name, entry in store.entries.items()
        }

    def prepare_batches(
        self, customers: Array, for_training: bool = False, feature_indices: Sequence[int] | None = None
    ) -> list[Array]:
        """Fit the components, and split `customers` into batches whose tables can then be built concurrently.

        `for_training` and `feature_indices` are as in `build_labelled_table`.
        """
        batch_size = get_queries_per_batch(self.retrieval.list_size)
        self._get_features(for_training).fit(feature_indices)
        return [customers[batch_slice] for batch_slice in split_range(len(customers), batch_size)]

    def build_table(self, customers: Array) -> Table:
        """Retrieve and featurize the candidates of `customers`."""
        histories = self.snapshot.histories(customers)
        _, featurize = self.build_source_table(histories, self.retrieval(histories, self.offer_filter))
        return featurize(None)

    def build_source_table(self, histories: Histories, retrieved: RetrievedLists) -> tuple[Table, Featurize]:
        """Return the table of the sources' columns for `retrieved`, and a function that adds the features."""
        source_table = Table.from_columns(
            histories, retrieved.candidates, self._compute_source_columns(retrieved, slice(None))
        )

        def featurize(candidate_indices: Array | None) -> Table:
            table = source_table if candidate_indices is None else source_table.take_candidates(candidate_indices)
            columns = dict(zip(table.names, table.features[:].transpose(1, 0, 2), strict=True))
            columns |= self.features.compute_columns(
                histories, retrieved.candidates, reserved_names=columns, candidate_indices=candidate_indices
            )
            return Table.from_columns(histories, table.candidates, columns, retrieved.pairwise_features)

        return source_table, featurize

    def build_labelled_table(
        self, customers: Array, for_training: bool = True, feature_indices: Sequence[int] | None = None
    ) -> LabelledTable | None:
        """Retrieve, featurize and label the candidates of `customers`. Return None if no query remains.

        Args:
            customers: Buyers of `ground_truth`.
            for_training: Whether to apply `hide_histories` and to drop the queries without a positive label.
            feature_indices: The indices in `Experiment.features` of the features to compute; None means all.
        """
        features = self._get_features(for_training)
        histories = features.snapshot.histories(customers)
        retrieved = self.retrieval(histories)
        labels = self.ground_truth.compute_labels(customers, retrieved.candidates)
        query_indices = np.flatnonzero(labels.any(axis=1)) if for_training else np.arange(len(customers))
        if not len(query_indices):
            return None
        histories = histories.take(query_indices)
        candidates = retrieved.candidates[query_indices]
        columns = self._compute_source_columns(retrieved, query_indices)
        columns |= features.compute_columns(histories, candidates, feature_indices, reserved_names=columns)
        table = Table.from_columns(histories, candidates, columns, retrieved.pairwise_features)
        buyer_indices = np.searchsorted(self.ground_truth.customers, customers[query_indices])
        relevant_counts = self.ground_truth.relevant_counts[buyer_indices]
        return LabelledTable(**vars(table), labels=labels[query_indices], relevant_counts=relevant_counts)

    def _get_features(self, for_training: bool) -> FittedFeatures:
        return self.training_features if for_training else self.features

    def _compute_source_columns(self, retrieved: RetrievedLists, selection: slice | Array) -> Columns:
        """Return the columns of all sources for the queries of `retrieved` in `selection`."""
        columns = Columns()
        for source_name, source_columns in retrieved.compute_columns().items():
            validate_unique_names(source_name, source_columns, set(columns))
            columns |= {name: values[selection] for name, values in source_columns.items()}
            self.source_by_column.update(dict.fromkeys(source_columns, source_name))
        return columns
