"""A run's result directory, opened on its original input or on a later one."""

import datetime
import weakref
from functools import cached_property
from pathlib import Path
from typing import Any

from hmrec.arrays import Array
from hmrec.artifacts.layout import METRICS, read_report
from hmrec.artifacts.opening import open_result
from hmrec.artifacts.prediction_files import SCORE
from hmrec.artifacts.result_directories import find_result
from hmrec.artifacts.result_input import open_dataset_for_format
from hmrec.artifacts.stored_result import Split
from hmrec.data.dataset import Dataset
from hmrec.data.schema import ARTICLE, K
from hmrec.errors import UserError
from hmrec.ingest.alignment import align_dataset, select_attributes
from hmrec.ingest.last_period import validate_last_period
from hmrec.ingest.same_shop import validate_same_shop
from hmrec.io.atomic import remove_path
from hmrec.pipeline.cascade import Cascade
from hmrec.pipeline.cascade_files import load_cascade
from hmrec.pipeline.experiment import Experiment
from hmrec.pipeline.fold import Fold
from hmrec.runtime.progress import logger


def find_saved_result(requested_name: str, output_directory: Path) -> Path:
    """Return the directory that `find_result` returns. If there is none, the error says how to create one."""
    try:
        return find_result(requested_name, output_directory)
    except UserError as error:
        raise UserError(f"{error} `hmrec run EXP` trains an experiment.") from error


class SavedRun:
    """A stored run, with `dataset` aligned to the indices that its models were trained on."""

    def __init__(
        self, requested_name: str, input_directory: Path, output_directory: Path, experiment: Experiment | None = None
    ) -> None:
        """Open the result that `find_result` returns for `requested_name`.

        `experiment` supplies the custom components of a run that was made from an `Experiment` object.
        """
        self.result_directory = find_saved_result(requested_name, output_directory)
        metrics = read_report(self.result_directory / METRICS)
        if not metrics:
            raise UserError(f"{self.result_directory} holds only a backtest. `hmrec run` saves the models.")
        if "overrides" not in metrics:
            raise UserError(f"{self.result_directory} is a blend or an import, and has no models; expected a run.")
        self.metrics: dict[str, Any] = metrics
        self._custom_experiment = experiment
        self._input_dataset = open_dataset_for_format(input_directory, output_directory, metrics["format"])
        weakref.finalize(self, remove_path, self._input_dataset.cache.scratch_directory)
        self._stored_result = open_result(self.result_directory, metrics, self._input_dataset, requested_name)
        self.dataset = self._align_input()

    @cached_property
    def experiment(self) -> Experiment:
        """The run's experiment. Loading it runs any saved custom code."""
        return self._stored_result.load_experiment(self._custom_experiment)

    @cached_property
    def final_fold(self) -> Fold:
        """The fold of the period after the input's last day."""
        if "submission" in self.metrics:
            cutoff = self._get_day("last_day") + 1
            saved_state = self._stored_result.get_saved_state("submission", cutoff, self._stored_result.is_own_input)
        else:
            saved_state = self._stored_result.get_saved_state(
                "validation", self._get_day("first_day"), is_current=False
            )
        if saved_state and not saved_state.is_current:
            last_date = self.dataset.get_date(self.dataset.day_count - 1)
            logger.info(f"Updating the sources of {self.result_directory.name} to {last_date}")
        day_count = self.dataset.day_count
        return Fold(self.dataset.with_unsold(day_count), self.experiment, day_count, saved_state)

    @cached_property
    def validation_fold(self) -> Fold:
        """The fold that the run was scored on. It requires the original input."""
        if not self._stored_result.is_own_input:
            raise UserError(
                f"{self.result_directory} was made from another input than {self.dataset.input_directory}. "
                "Pass its input as --input."
            )
        cutoff = self._get_day("first_day")
        saved_state = self._stored_result.get_saved_state("validation", cutoff, is_current=True)
        return Fold(self.dataset, self.experiment, cutoff, saved_state)

    def load_model(self, split: Split, fold: Fold) -> Cascade:
        """Load the saved models of `split`, for scoring `fold`."""
        return load_cascade(fold, self.get_model_directory(split))

    def get_model_directory(self, split: Split) -> Path:
        """Return the verified directory of the ranker for `split`."""
        if split == "submission" and "submission" not in self.metrics:
            raise UserError(f"{self.result_directory} has no final model. Run it without --validate-only and --sample.")
        return self._stored_result.get_model_directory(split)

    def read_stored_list(self, customer: int) -> tuple[Array, Array] | None:
        """Return the submission's article indices and scores for `customer`, if the sources were not saved."""
        row = self._stored_result.read_stored_list(self.dataset.customer_ids[customer])
        if row is None:
            return None
        return self.dataset.articles.id_map.get_indices(row[ARTICLE][0]), row[SCORE][0].to_numpy()

    def _align_input(self) -> Dataset:
        """Return the input with the indices and attributes that the models were trained on."""
        dataset = self._input_dataset
        end_day = self._get_day("last_day") + 1
        if not self._stored_result.is_own_input:
            if dataset.day_count < end_day:
                raise UserError(
                    f"{dataset.input_directory} ends on {dataset.get_date(dataset.day_count - 1)}; expected "
                    f"{self.metrics['last_day']} or later, because {self.result_directory} was made from another "
                    "input that ends on that day."
                )
            self._validate_later_input()
        saved_index = self._stored_result.load_index()
        if self._stored_result.has_same_indices:
            return select_attributes(dataset, saved_index)
        aligned_dataset = align_dataset(dataset, saved_index)
        new_buyer_count = self.metrics["segments"]["history"].get("none", {}).get("buyers", 0)
        returning_ratio = 1 - new_buyer_count / self.metrics["buyers"]
        validate_same_shop(aligned_dataset, saved_index, end_day, returning_ratio=returning_ratio)
        return aligned_dataset

    def _validate_later_input(self) -> None:
        """Apply the checks of `hmrec run` that `open_dataset` does not apply."""
        dataset = self._input_dataset
        horizon = self.metrics["settings"]["horizon"]
        if dataset.day_count <= horizon:
            raise UserError(
                f"{dataset.input_directory} has too few days: {dataset.day_count}; expected more than {horizon}."
            )
        if len(dataset.article_ids) < K:
            raise UserError(
                f"{dataset.input_directory} has only {len(dataset.article_ids)} articles; expected at least {K}."
            )
        validate_last_period(dataset, horizon)

    def _get_day(self, date_key: str) -> int:
        """Return the input's day index of the ISO date `metrics[date_key]`."""
        return (datetime.date.fromisoformat(self.metrics[date_key]) - self._input_dataset.first_date).days
