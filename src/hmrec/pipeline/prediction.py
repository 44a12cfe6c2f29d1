"""Predicts in cached shards of customers, so that memory stays bounded and an interrupted run resumes."""

from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

import numpy as np

from hmrec.arrays import Array, invert_permutation, split_range
from hmrec.candidates.retrieval import NO_FILTER, ArticleFilter
from hmrec.components import contains_custom
from hmrec.evaluation.beyond_accuracy import get_product_types
from hmrec.features.table import Featurize, Table
from hmrec.pipeline.cascade import Cascade
from hmrec.pipeline.cascade_files import load_cascade, save_cascade
from hmrec.pipeline.fold import Fold
from hmrec.pipeline.output_key import OutputKey
from hmrec.pipeline.training import TrainingFolds
from hmrec.rankers.diversity import rerank_for_diversity
from hmrec.rankers.ranker import rank_candidates
from hmrec.runtime.progress import profile_stage
from hmrec.runtime.threads import map_in_threads

STORED_LIST_LENGTH = 50  # recommendations per customer in a result
SHARD_SIZE = 65_536  # customers
_ARTICLES_FILE = "articles.npy"
_SCORES_FILE = "scores.npy"


def split_shards(customers: Array) -> list[Array]:
    """Split `customers` into consecutive arrays of at most `SHARD_SIZE`."""
    return [customers[shard_slice] for shard_slice in split_range(len(customers), SHARD_SIZE)]


@dataclass(frozen=True)
class Shard:
    """The recommendations for `customers` [customers], which are stored in `directory`."""

    customers: Array
    directory: Path

    @property
    def articles(self) -> Array:
        """Article indices in rank order, [customers, at most STORED_LIST_LENGTH]."""
        return np.load(self.directory / _ARTICLES_FILE)

    @property
    def scores(self) -> Array:
        """The scores of `articles`, in the same shape."""
        return np.load(self.directory / _SCORES_FILE)


@dataclass(frozen=True, eq=False)
class Predictor:
    """Predicts the period of `fold` with the experiment's ranker, trained on earlier periods.

    `fitted_model_directory` holds the model if another process has trained it.
    """

    fold: Fold
    fitted_model_directory: Path | None = None

    @cached_property
    def model_directory(self) -> Path:
        """The directory of the model, which is trained on first access unless it is cached."""
        if self.fitted_model_directory:
            return self.fitted_model_directory
        fold = self.fold
        training = TrainingFolds(fold)
        # Train first: a custom component that keeps state in itself must be fitted on this fold last.
        ranker_directory = training.fit_ranker(fold.experiment.ensemble)
        key = self._compute_key(save_cascade, ranker_directory.name)
        save_model = partial(save_cascade, training, ranker_directory)
        return fold.get_or_build("cascades", key.value, save_model, key.is_persistent)

    @cached_property
    def model(self) -> Cascade:
        """The model, loaded from `model_directory`."""
        return load_cascade(self.fold, self.model_directory)

    def predict_articles(self, customers: Array) -> Array:
        """Return the articles for `customers` in rank order, [customers, at most STORED_LIST_LENGTH]."""
        return np.concatenate([self.predict_shard(shard).articles for shard in split_shards(customers)])

    def predict_shard(self, customers: Array) -> Shard:
        """Return the recommendations for `customers`, from the cache if possible."""
        fold = self.fold
        key = self._cache_key

        def save_predictions(directory: Path) -> None:
            articles, scores = predict_top_articles(fold, self.model, customers, article_filter=fold.offer_filter)
            np.save(directory / _ARTICLES_FILE, articles)
            np.save(directory / _SCORES_FILE, scores)

        with profile_stage("predict"):
            directory = fold.get_or_build("predictions", (key.value, customers), save_predictions, key.is_persistent)
        return Shard(customers, directory)

    @cached_property
    def _cache_key(self) -> OutputKey:
        fold = self.fold
        offer_mask = fold.offer_filter.within.mask if fold.offer_filter.within else None
        # Unlike the snapshot's key, the fingerprint covers the customers without a purchase before the cutoff.
        input_key = fold.dataset.fingerprint, offer_mask
        return self._compute_key(Predictor, self.model_directory.name, input_key, fold.experiment.diversity)

    def _compute_key(self, *other_keys: object) -> OutputKey:
        """Return the key of a stage that depends on the fold's sources, features and ranker, and on `other_keys`."""
        fold = self.fold
        output_keys = fold.sources.compute_key(), fold.features.compute_key()
        is_persistent = all(key.is_persistent for key in output_keys) and not contains_custom(fold.experiment.ranker)
        return OutputKey((output_keys, other_keys), is_persistent)


def predict_top_articles(
    fold: Fold,
    model: Cascade,
    customers: Array,
    count: int | None = None,
    article_filter: ArticleFilter = NO_FILTER,
    keep_all: bool = False,
) -> tuple[Array, Array]:
    """Retrieve candidates for `customers` in `fold`, and return the articles and scores of `select_top_articles`.

    Args:
        model: Scores the candidates.
        count: The number of articles per customer. None means `list_size`, up to `STORED_LIST_LENGTH`.
        article_filter: The articles that may be recommended.
        keep_all: Whether to return all candidates, of which there are at least `count`.
    """

    def predict_batch(batch: Array) -> tuple[Array, Array]:
        histories = fold.snapshot.histories(batch)
        table, featurize = fold.build_source_table(histories, fold.retrieval(histories, article_filter, count or 0))
        selected_count = table.candidates.shape[1] if keep_all else count or STORED_LIST_LENGTH
        return select_top_articles(fold, model, table, featurize, selected_count, article_filter)

    # Histories of similar length in a batch need less padding.
    order = np.argsort(fold.snapshot.histories(customers).lengths, kind="stable")
    batches = fold.prepare_batches(customers[order])
    article_batches, score_batches = zip(*map_in_threads(predict_batch, batches), strict=True)
    inverse_order = invert_permutation(order)
    return np.concatenate(article_batches)[inverse_order], np.concatenate(score_batches)[inverse_order]


def select_top_articles(
    fold: Fold, model: Cascade, table: Table, featurize: Featurize, count: int, article_filter: ArticleFilter
) -> tuple[Array, Array]:
    """Score `table` with `model`, and select each query's top `count` candidates that pass `article_filter`.

    `table` and `featurize` are those of `Fold.build_source_table`.

    Returns:
        The articles, padded with -1, and their scores. Both are [queries, at most count], in rank order after the
        `diversity` of the experiment of `fold` is applied.
    """
    candidates = table.candidates
    is_eligible = np.ones(candidates.shape, dtype=bool)
    if article_filter != NO_FILTER:
        is_eligible = article_filter.compute_mask(table.histories, candidates, len(fold.snapshot.articles))
    scores = model.compute_scores(table, featurize, is_eligible)
    ranking = rank_candidates(scores, candidates)  # [queries, C]: candidate indices, best first
    if not is_eligible.all():
        eligible_first = np.argsort(~np.take_along_axis(is_eligible, ranking, axis=1), axis=1, kind="stable")
        ranking = np.take_along_axis(ranking, eligible_first, axis=1)
        candidates = np.where(is_eligible, candidates, -1)
    if fold.experiment.diversity:
        top_indices = ranking[:, :STORED_LIST_LENGTH]
        top_articles = np.take_along_axis(candidates, top_indices, axis=1)
        diverse_order = rerank_for_diversity(
            np.take_along_axis(scores, top_indices, axis=1),
            get_product_types(fold.snapshot.articles)[top_articles],
            fold.experiment.diversity,
            top_articles >= 0,
        )
        ranking[:, :STORED_LIST_LENGTH] = np.take_along_axis(top_indices, diverse_order, axis=1)
    ranking = ranking[:, :count]
    return np.take_along_axis(candidates, ranking, axis=1), np.take_along_axis(scores, ranking, axis=1)
