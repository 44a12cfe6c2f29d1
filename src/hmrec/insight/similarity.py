"""`hmrec similar`: articles' nearest neighbours, by the cosine similarity of their Item2Vec vectors."""

from functools import cached_property
from typing import cast

import numpy as np
import polars as pl

from hmrec import kernels
from hmrec.arrays import Array, split_range
from hmrec.artifacts.prediction_files import RANK
from hmrec.candidates import Item2Vec
from hmrec.candidates.item2vec.retrieval import Retriever
from hmrec.candidates.scores import ArticleSubset
from hmrec.candidates.search import IndexCache
from hmrec.content.combined_vectors import compute_content_vectors
from hmrec.data.schema import ARTICLE
from hmrec.errors import UserError
from hmrec.pipeline.fold import Fold
from hmrec.runtime.threads import map_in_threads

SIMILAR_COLUMNS = (ARTICLE, RANK, "similar_id", "similarity")
_QUERIES_PER_BATCH = 512


class NeighbourSearch:
    """Searches the vectors of the first Item2Vec source of `fold`. Errors name the run `result_name`."""

    def __init__(self, fold: Fold, result_name: str) -> None:
        sources = _get_item2vec_sources(fold)
        if not sources:
            raise UserError(f"{result_name} has no article vectors; expected an experiment with Item2Vec.")
        self._fold = fold
        self._result_name = result_name
        # An article without purchases or content has a vector that depends only on its categories.
        self._is_informative = fold.snapshot.sales(fold.cutoff) > 0
        if sources[0].photos or sources[0].texts:
            content = compute_content_vectors(fold.snapshot, sources[0].photos, sources[0].texts)
            self._is_informative |= content.any(axis=1)

    def find_neighbours(self, articles: Array, count: int, subset: ArticleSubset | None) -> tuple[Array, Array]:
        """Return the `count` nearest articles in `subset` to each of `articles`, and their similarities.

        Both are [articles, count], padded with -1.
        """
        if not self._is_informative[articles].all():
            article_id = self._fold.dataset.article_ids[int(articles[~self._is_informative[articles]][0])]
            raise UserError(
                f"The article '{article_id}' has never sold, and {self._result_name} has no photo or text vector for "
                "it, so it has no neighbours. Experiment 006 uses those vectors."
            )
        if subset and not (subset.mask & self._is_informative).any():
            raise UserError("No article that matches the filters has a purchase or a content vector; expected one.")
        index = self._index_cache.get_index(subset)
        heaps = map_in_threads(
            lambda batch: index.search(self._vectors[articles[batch]], count + 1),
            split_range(len(articles), _QUERIES_PER_BATCH),
        )
        neighbours, similarities = kernels.decode_keys(np.sort(np.vstack(heaps), axis=1)[:, ::-1])
        others_first = np.argsort(neighbours == articles[:, None], axis=1, kind="stable")[:, :count]
        return (
            np.take_along_axis(neighbours, others_first, axis=1),
            np.take_along_axis(similarities, others_first, axis=1).clip(-1, 1),
        )

    def build_table(self, count: int, subset: ArticleSubset | None) -> pl.DataFrame:
        """Return `SIMILAR_COLUMNS` for every article of the input that has a vector, whether in `subset` or not."""
        dataset = self._fold.dataset
        queries = dataset.articles.sorted_indices[self._is_informative[dataset.articles.sorted_indices]]
        neighbours, similarities = self.find_neighbours(queries, count, subset)
        is_valid = neighbours >= 0
        columns = (
            dataset.article_ids.gather(queries.repeat(is_valid.sum(axis=1))),
            is_valid.cumsum(axis=1, dtype=np.int32)[is_valid],
            dataset.article_ids.gather(neighbours[is_valid]),
            similarities[is_valid],
        )
        return pl.DataFrame(dict(zip(SIMILAR_COLUMNS, columns, strict=True)))

    @cached_property
    def _vectors(self) -> Array:
        return cast(Retriever, get_item2vec_retriever(self._fold)).normalized_vectors

    @cached_property
    def _index_cache(self) -> IndexCache:
        return IndexCache(np.flatnonzero(self._is_informative), self._vectors, np.zeros(len(self._vectors)))


def get_item2vec_retriever(fold: Fold) -> Retriever | None:
    """Return the fitted retriever of the first Item2Vec source of `fold`, or None if it has no such source."""
    sources = _get_item2vec_sources(fold)
    return cast(Retriever, fold.get_scorer(sources[0])) if sources else None


def _get_item2vec_sources(fold: Fold) -> list[Item2Vec]:
    return [source for source in fold.experiment.candidates if isinstance(source, Item2Vec)]
