"""A saved looks model applied to a dataset: suggestions and pair scores by article id."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from hmrec.arrays import Array
from hmrec.content.looks.garments import Garments
from hmrec.content.looks.index import STATISTICS_KEY, LookIndex
from hmrec.content.vectors import get_photo_stamp, get_photo_vectors
from hmrec.content.weights import HEAD_FILE, read_weights
from hmrec.data.dataset import Dataset
from hmrec.data.id_matching import find_index, find_indices, get_id_column
from hmrec.data.schema import ARTICLE, K
from hmrec.data.snapshot import take_snapshot
from hmrec.errors import UserError
from hmrec.io.checksums import compute_checksum
from hmrec.io.table_files import read_table
from hmrec.io.table_spec import TableSpec
from hmrec.runtime.progress import logger

_PAIR_TABLE = TableSpec("pairs", (ARTICLE, "other_id"))
_CACHE_FILE = "looks.npy"


@dataclass(frozen=True)
class Suggestion:
    """A suggested article. The field names are keys in the JSON output of `look suggest` and `look find`."""

    article_id: str
    name: str
    score: float  # a cosine similarity


class LooksModel:
    """The looks model in `model_directory`, applied to the articles of `dataset`.

    They need not be the articles that it was fitted on. Their embeddings are computed once and cached.
    """

    def __init__(self, model_directory: Path, dataset: Dataset) -> None:
        self.model_directory = model_directory
        self.snapshot = take_snapshot(dataset.with_unsold(dataset.day_count), dataset.day_count)
        self.article_metadata = self.snapshot.listed
        head_weights = read_weights(model_directory / HEAD_FILE)
        photo_vectors = get_photo_vectors(self.snapshot, str(model_directory), required=True)

        def build_entry(entry_directory: Path) -> None:
            # Imported on demand: TensorFlow is not needed if the embeddings are cached.
            from hmrec.content.looks.training import apply_head

            np.save(entry_directory / _CACHE_FILE, apply_head(head_weights, photo_vectors))

        head_checksum = compute_checksum(model_directory / HEAD_FILE)
        cache_key = (
            LooksModel,
            head_checksum,
            get_photo_stamp(self.article_metadata, str(model_directory)),
            dataset.fingerprint,
        )
        entry_directory = self.snapshot.store.cache.get_or_build("look_vectors", cache_key, build_entry)
        embeddings = np.load(entry_directory / _CACHE_FILE)
        self.index = LookIndex(
            Garments.from_metadata(self.article_metadata), photo_vectors, head_weights[STATISTICS_KEY], embeddings
        )

    def suggest_articles(self, article_id: str, count: int = K) -> list[Suggestion]:
        """Return at most `count` articles that complement `article_id`, by descending score."""
        article = find_index(article_id, self.article_metadata.ids, "listed article")
        has_photo = self.index.has_photo
        if not has_photo[article]:
            raise UserError(f"The photo {self.article_metadata.photos[article]} is missing or corrupt.")
        (top_articles,) = self.index.retrieve_complements(
            np.array([article]), min(count, len(has_photo)), np.flatnonzero(has_photo)
        )
        top_articles = top_articles[top_articles >= 0]
        scores = self.index.score_pairs(np.full(len(top_articles), article), top_articles)
        return self.create_suggestions(top_articles, scores)

    def create_suggestions(self, articles: Array, scores: Array) -> list[Suggestion]:
        """Return a suggestion with id and name for each index in `articles` [n], with its entry of `scores` [n]."""
        return [
            Suggestion(self.article_metadata.ids[article], self.article_metadata.names[article], score)
            for article, score in zip(articles.tolist(), scores.tolist(), strict=True)
        ]

    def score_pair_file(self, path: Path) -> pl.DataFrame:
        """Return the columns article_id and other_id of the table `path` with a score, null if a photo is missing."""
        table = read_table(path, _PAIR_TABLE)

        def parse_article_indices(column_name: str) -> Array:
            column = get_id_column(table, column_name)
            indices = find_indices(column.texts, self.article_metadata.ids)
            table.reject_values(column, indices < 0, "is not in articles.csv.")
            return indices[column.codes]

        articles, other_articles = map(parse_article_indices, _PAIR_TABLE.required)
        scores = pl.Series("score", self.index.score_pairs(articles, other_articles), nan_to_null=True)
        if scores.has_nulls():
            logger.info(f"{scores.null_count():,} of {len(scores):,} pairs lack a photo, and get no score.")
        id_columns = [table.columns[column_name].decode().alias(column_name) for column_name in _PAIR_TABLE.required]
        return pl.DataFrame([*id_columns, scores])
