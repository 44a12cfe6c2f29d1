"""The saved models that rank articles for a batch of customers: those of a run, or of a blend of runs."""

from dataclasses import replace
from functools import cached_property, lru_cache
from pathlib import Path

import numpy as np

from hmrec.arrays import Array, pad_rows
from hmrec.artifacts.blend_members import get_member_directory, has_final_models
from hmrec.artifacts.layout import MEMBERS, METRICS, read_report
from hmrec.artifacts.manifest import verify_files
from hmrec.artifacts.saved_run import SavedRun, find_saved_result
from hmrec.candidates.retrieval import ArticleFilter, ExcludedPairs
from hmrec.candidates.scores import ArticleSubset
from hmrec.errors import UserError
from hmrec.insight.rank_fusion import build_reciprocal_rank_matrix, fuse_ranks
from hmrec.pipeline.cascade import Cascade
from hmrec.pipeline.experiment import Experiment
from hmrec.pipeline.fold import Fold
from hmrec.pipeline.prediction import STORED_LIST_LENGTH, predict_top_articles
from hmrec.runtime.threads import run_parallel


class RunModel:
    """The final models of `run`.

    Attributes:
        fold: The period after the input's last day. All indices refer to its dataset.
    """

    def __init__(self, run: SavedRun) -> None:
        self.run = run
        self.result_directory = run.result_directory
        self.fold: Fold = run.final_fold

    @cached_property
    def cascade(self) -> Cascade:
        """The final ranker. The sources and the features are loaded in parallel with it."""
        self.run.get_model_directory("submission")  # rejects a run without one before any source is fitted
        cascade, _ = run_parallel(
            lambda: self.run.load_model("submission", self.fold), lambda: self.fold.prepare_batches(np.empty(0))
        )
        return cascade

    def rank_articles(self, customers: Array, article_filter: ArticleFilter, count: int) -> tuple[Array, Array]:
        """Return all ranked candidates of `customers` that pass `article_filter`, and their scores.

        Both are [customers, n], padded with -1. A list has at least `count` articles if that many pass.
        """
        return predict_top_articles(self.fold, self.cascade, customers, count, article_filter, keep_all=True)


class BlendModel:
    """The fusion of `members` with `weights`, as `hmrec blend` stored it in `result_directory`."""

    def __init__(self, result_directory: Path, members: list["ListModel"], weights: list[float]) -> None:
        self.result_directory = result_directory
        self.fold: Fold = members[0].fold
        self._members = [_AlignedMember(member, self.fold) for member in members]
        self._weights = weights

    def rank_articles(self, customers: Array, article_filter: ArticleFilter, count: int) -> tuple[Array, Array]:
        """See `RunModel.rank_articles`."""
        depth = max(count, STORED_LIST_LENGTH)
        reciprocal_ranks = []
        for member in self._members:
            articles = member.rank_articles(customers, article_filter, count)[:, :depth]
            is_valid = articles >= 0
            reciprocal_ranks.append(
                build_reciprocal_rank_matrix(
                    articles[is_valid], is_valid.sum(axis=1), len(self.fold.dataset.article_ids)
                )
            )
        return fuse_ranks(reciprocal_ranks, self._weights, depth * len(self._members))


ListModel = RunModel | BlendModel


class _AlignedMember:
    """Gives `model` the indices of `fold`. Its own differ if it was saved in an older format."""

    def __init__(self, model: ListModel, fold: Fold) -> None:
        self._model = model
        dataset, member_dataset = fold.dataset, model.fold.dataset
        self._member_customers = member_dataset.customers.id_map.get_indices(dataset.customer_ids)
        self._blend_customers = dataset.customers.id_map.get_indices(member_dataset.customer_ids)
        self._blend_articles = dataset.articles.id_map.get_indices(member_dataset.article_ids)
        self._convert_filter = lru_cache(maxsize=1)(self._build_member_filter)

    def rank_articles(self, customers: Array, article_filter: ArticleFilter, count: int) -> Array:
        """Return the articles of `RunModel.rank_articles`."""
        member_filter = self._convert_filter(article_filter)
        articles, _ = self._model.rank_articles(self._member_customers[customers], member_filter, count)
        return np.where(articles >= 0, self._blend_articles[articles], -1)

    def _build_member_filter(self, article_filter: ArticleFilter) -> ArticleFilter:
        subset, pairs = article_filter.within, article_filter.excluded_pairs
        if subset:
            subset = ArticleSubset(pad_rows(subset.mask, len(subset.mask) + 1)[self._blend_articles])
        if pairs:  # the index -1 selects the last row, which is the anonymous customer's
            pairs = ExcludedPairs(pairs.matrix[np.append(self._blend_customers, -1)][:, self._blend_articles])
        return replace(article_filter, within=subset or self._model.fold.offer_filter.within, excluded_pairs=pairs)


def open_list_model(
    requested_name: str, input_directory: Path, output_directory: Path, experiment: Experiment | None = None
) -> ListModel:
    """Return the models of the run or blend `requested_name`. The arguments are those of `SavedRun`."""
    directory = find_saved_result(requested_name, output_directory)
    metrics = read_report(directory / METRICS) or {}
    if "overrides" in metrics or "runs" not in metrics.get("settings", {}):
        return RunModel(SavedRun(requested_name, input_directory, output_directory, experiment))
    if not has_final_models(directory):
        raise UserError(
            f"{directory} has no models: it blends an import or a run without a submission, or an earlier version made "
            f"it. Blend complete runs again; its members are {', '.join(metrics['settings']['runs'])}."
        )
    names = metrics["settings"]["runs"]
    member_directories = [get_member_directory(directory, index, name) for index, name in enumerate(names)]
    verify_files(directory, MEMBERS)
    members = [open_list_model(str(path), input_directory, output_directory, experiment) for path in member_directories]
    return BlendModel(directory, members, metrics["settings"]["weights"])
