"""Selects the training periods before a fold, and fits rankers on their tables."""

import uuid
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path

import numpy as np

from hmrec.components import contains_custom, get_builtin_key, needs_training
from hmrec.data.snapshot import Catalogue, Customers
from hmrec.errors import UserError
from hmrec.features.storage import SavedTable, get_column_order, open_tables
from hmrec.features.table import LabelledTable
from hmrec.pipeline.column_order import save_column_order
from hmrec.pipeline.fold import Fold, build_ground_truth
from hmrec.pipeline.training_table import get_training_table
from hmrec.rankers.pre_ranker import PreRanker, fit_pre_ranker
from hmrec.rankers.ranker import Ranker
from hmrec.runtime.progress import logger, profile_stage, show_progress
from hmrec.settings import get_component_name

_RECENCY_HALF_LIVES = 2.5  # of a query's weight, over the span of the training periods
_SEED_STRIDE = 1_000_003  # keeps the seeds of variants apart from the consecutive seeds of a backtest
_VARIANT_MULTIPLIER = 31  # gives the members of nested blends distinct variants
_MIN_HISTORY_PERIODS = 4  # required before each training period beyond `train_periods`
_MIN_INPUT_PERIODS = 3  # one each for history, training and validation


@dataclass(frozen=True, eq=False)
class TrainingFolds:
    """The folds before `target`, as the `Training` that rankers get. Their tables are built on first use.

    Attributes:
        target: The fold that the rankers will predict.
        variant: Selects another `seed` for the same tables.
    """

    target: Fold
    variant: int = 0
    # Empty until `_get_tables` is called. All variants share the list.
    _tables: list[SavedTable] = field(default_factory=list, repr=False)
    _opened_tables: dict[slice, LabelledTable | None] = field(default_factory=dict, repr=False)  # also shared

    @property
    def articles(self) -> Catalogue:
        """The articles of `target`, to which the tables' article indices refer."""
        return self.target.snapshot.articles

    @property
    def customers(self) -> Customers:
        """The customers of `target`."""
        return self.target.snapshot.customers

    @property
    def seed(self) -> int:
        """The ranker's random seed."""
        return (self.target.experiment.seed + self.variant * _SEED_STRIDE) % 2**31

    @cached_property
    def cutoffs(self) -> list[int]:
        """The cutoffs of the training periods, oldest first. Each has purchases, and at least one period of history."""
        experiment = self.target.experiment
        horizon = experiment.horizon
        min_count, max_count = experiment.period_count_range
        cutoffs: list[int] = []
        total_buyer_count = 0
        for cutoff in range(self.target.cutoff - horizon, horizon - 1, -horizon):
            has_enough_buyers = total_buyer_count >= experiment.enough_buyers * experiment.sample
            has_short_history = cutoff < _MIN_HISTORY_PERIODS * horizon
            if len(cutoffs) >= max_count or (len(cutoffs) >= min_count and (has_enough_buyers or has_short_history)):
                break
            ground_truth = build_ground_truth(self.target.input_dataset, cutoff, horizon, experiment.sample)
            if buyer_count := len(ground_truth.customers):
                cutoffs.append(cutoff)
                total_buyer_count += buyer_count
        return cutoffs[::-1]

    @cached_property
    def all_lists(self) -> LabelledTable:
        """The queries of all training periods, oldest first."""
        table = self._open_periods(slice(None))
        if not table:
            raise UserError(
                f"The transactions have too few purchases: no candidate was bought in any of the {len(self.cutoffs)} "
                "training periods; expected at least one."
            )
        return table

    @property
    def lists(self) -> LabelledTable:
        """The queries that are not in `held_out`."""
        training_table, _ = self._holdout_split
        return training_table

    @property
    def held_out(self) -> LabelledTable | None:
        """The queries of the latest period, or None if either it or all earlier periods have none."""
        _, holdout_table = self._holdout_split
        return holdout_table

    def fit_ranker(self, ranker: Ranker, variant: int = 0) -> Path:
        """Return the model directory of `ranker`, from the cache if possible. Each `variant` has another seed."""
        training = replace(self, variant=_VARIANT_MULTIPLIER * self.variant + variant) if variant else self
        save_model = partial(training._save_model, ranker)
        with profile_stage(f"fit {get_component_name(ranker)}"):
            if contains_custom(ranker):  # its code has no digest, so it is fitted in every run
                return self.target.get_or_build("models", uuid.uuid4().hex, save_model, persistent=False)
            ranker_key = TrainingFolds, get_builtin_key(ranker, self.target.snapshot), training.variant
            experiment = self.target.experiment
            rerank_size = experiment.rerank_size if experiment.uses_pre_ranker else None
            tables_key = (self._compute_tables_key(), rerank_size) if needs_training(ranker) else None
            return self.target.get_or_build("models", (ranker_key, tables_key), save_model)

    def fit_pre_ranker(self) -> Path:
        """Return the model directory of the pre-ranker, from the cache if possible. All variants share it."""

        def save_model(model_directory: Path) -> None:
            if table := self._open_full_lists():
                source_names = sorted({name for saved_table in self._get_tables() for name in saved_table.source_names})
                fit_pre_ranker(table, source_names, self.target.experiment.seed, model_directory)

        with profile_stage("fit pre-ranker"):
            return self.target.get_or_build("models", (fit_pre_ranker, self._compute_tables_key()), save_model)

    def sample_queries(self, count: int) -> LabelledTable:
        """Return at most `count` of `all_lists`, evenly spaced. It is faster if `all_lists` has not been read yet."""
        table = self._open_full_lists()
        assert table
        sample = table.take_labelled(table.get_spaced_indices(count))
        pre_ranker = self._load_pre_ranker()
        return pre_ranker.truncate_queries(sample) if pre_ranker else sample

    def _save_model(self, ranker: Ranker, model_directory: Path) -> None:
        ranker.fit(self, model_directory)
        if contains_custom(ranker) and self._tables:  # a ranker that read no table depends on no column order
            save_column_order(get_column_order(self._tables), model_directory)

    def _compute_tables_key(self) -> object:
        """Return the cache key of the tables. With a custom source or feature, that requires building them."""
        target, experiment = self.target, self.target.experiment
        if any(map(contains_custom, experiment.components)):
            return self.cutoffs, [table.digest for table in self._get_tables()]
        components_key = target.sources.compute_key().value, target.features.compute_key().value
        # The oldest fold is the first to need unsold articles as padding, which the key of `target` may not cover.
        padding_key = replace(target, cutoff=self.cutoffs[0]).dataset.view_key if self.cutoffs else None
        return self.cutoffs, components_key, padding_key, experiment.sample, experiment.hide_histories

    def _get_tables(self) -> list[SavedTable]:
        """Return the table of each of `cutoffs`, and build them on the first call."""
        if not self._tables:
            self._tables.extend(self._build_tables())
        return self._tables

    def _build_tables(self) -> list[SavedTable]:
        experiment = self.target.experiment
        if not self.cutoffs:
            raise UserError(
                f"The transactions span too few days: a ranker needs {_MIN_INPUT_PERIODS * experiment.horizon} days "
                f"with purchases, for history, training and validation, and no period before "
                f"{self.target.dates['first_day']} has both purchases and a history. "
                f"Shorten the period with `--set horizon=DAYS` (now {experiment.horizon})."
            )
        message = f"Training on {len(self.cutoffs)} periods before {self.target.dates['first_day']}"
        min_count, _ = experiment.period_count_range
        if len(self.cutoffs) < min_count:
            message += f", as the transactions span too few days for {min_count}"
        logger.info(message)
        recency_weights = 2 ** np.linspace(0, _RECENCY_HALF_LIVES, len(self.cutoffs), endpoint=False)
        with profile_stage("training tables"):
            return list(map(self._build_table, show_progress(self.cutoffs, "training periods"), recency_weights))

    def _build_table(self, cutoff: int, recency_weight: float) -> SavedTable:
        fold = replace(self.target, cutoff=cutoff, event_types=self.target.snapshot.event_types)
        table = replace(get_training_table(fold), recency_weight=recency_weight)
        if fold.dataset is fold.input_dataset:  # a sold article has the same index in every later fold
            return table
        # An unsold article that `target` lacks only padded a short candidate list, so any article can replace it.
        target_indices = self.target.dataset.articles.id_map.get_indices(fold.dataset.article_ids, exact=True)
        return replace(table, remap_articles=target_indices.clip(max=len(self.articles) - 1).take)

    def _open_full_lists(self, period_slice: slice = slice(None)) -> LabelledTable | None:
        """Return the queries of the periods in `period_slice`, with all of their candidates."""
        tables = self._get_tables()
        return open_tables(tables[period_slice], get_column_order(tables))

    def _open_periods(self, period_slice: slice) -> LabelledTable | None:
        """Return the queries of the periods in `period_slice`, with the candidates that the pre-ranker selects."""
        if period_slice not in self._opened_tables:
            table = self._open_full_lists(period_slice)
            if table and (pre_ranker := self._load_pre_ranker()):
                with profile_stage("fit pre-ranker"):
                    table = pre_ranker.truncate_queries(table)
            self._opened_tables[period_slice] = table
        return self._opened_tables[period_slice]

    def _load_pre_ranker(self) -> PreRanker | None:
        experiment = self.target.experiment
        if not experiment.uses_pre_ranker:
            return None
        return PreRanker.load(self.fit_pre_ranker(), experiment.rerank_size or experiment.list_size)

    @cached_property
    def _holdout_split(self) -> tuple[LabelledTable, LabelledTable | None]:
        earlier_table = self._open_periods(slice(None, -1))
        if not earlier_table:
            return self.all_lists, None
        return earlier_table, self._open_periods(slice(-1, None))
