"""The lists of many customers, for `hmrec predict` and `Recommender.predict`."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

import numpy as np
import polars as pl

from hmrec.arrays import Array, split_range
from hmrec.artifacts.exposure_records import record_prediction
from hmrec.artifacts.prediction_files import LONG_COLUMNS, SCORE, Exposure, build_list_frame, write_lists
from hmrec.data.dataset import Dataset
from hmrec.data.schema import ARTICLE, CUSTOMER, PREDICTION, K
from hmrec.errors import UserError
from hmrec.insight.list_models import ListModel
from hmrec.insight.list_rules import ListRules
from hmrec.insight.table_output import write_shards
from hmrec.io.atomic import write_atomically
from hmrec.io.header import normalize_column_name
from hmrec.pipeline.prediction import SHARD_SIZE
from hmrec.probability.model import ProbabilityModel
from hmrec.runtime.progress import logger, show_progress

PREDICTION_HEADERS = ((CUSTOMER, PREDICTION), (CUSTOMER, ARTICLE, SCORE), LONG_COLUMNS)  # of the files of `predict`
_FULL_SHARD_LIST_LENGTH = 10 * K  # longer lists get proportionally smaller shards, to bound the memory


@dataclass(frozen=True)
class BatchPrediction:
    """The lists of `model` under `rules` for the indices `customers`, computed one shard at a time."""

    model: ListModel
    rules: ListRules
    customers: Array

    def iter_lists(self) -> Iterator[tuple[Array, Array, Array]]:
        """Yield each shard's customers, articles (padded with -1) and scores, the latter [customers, at most count]."""
        fold, rules = self.model.fold, self.rules
        logger.info("Predicting {first_day} to {last_day}".format(**fold.dates))
        list_length = max(rules.count, fold.experiment.list_size, _FULL_SHARD_LIST_LENGTH)
        shard_slices = split_range(len(self.customers), SHARD_SIZE * _FULL_SHARD_LIST_LENGTH // list_length)
        for shard_slice in show_progress(shard_slices, "shards"):
            customers = self.customers[shard_slice]
            articles, scores = self.model.rank_articles(customers, rules.article_filter, rules.count)
            yield customers, *rules.select_articles(fold.snapshot.histories(customers), articles, scores)

    def iter_rows(
        self, get_probability_model: Callable[[], ProbabilityModel], article_columns: pl.DataFrame
    ) -> Iterator[pl.DataFrame]:
        """Yield each shard as `LONG_COLUMNS`, followed by `article_columns` from `select_article_columns`.

        `get_probability_model` is called for each shard, so that a missing ranker is reported before that is fitted.
        """
        dataset = self.model.fold.dataset
        for customers, articles, scores in self.iter_lists():
            is_valid = articles >= 0
            rows, ranks = np.nonzero(is_valid)
            columns = (
                dataset.customer_ids.gather(customers[rows]),
                (ranks + 1).astype(np.int32),
                dataset.article_ids.gather(articles[is_valid]),
                scores[is_valid],
                get_probability_model().predict(customers, articles)[is_valid],
            )
            extra_columns = [column.gather(articles[is_valid]) for column in article_columns.get_columns()]
            yield pl.DataFrame(dict(zip(LONG_COLUMNS, columns, strict=True))).hstack(extra_columns)

    def write(self, path: Path, output_directory: Path, article_columns: pl.DataFrame | None = None) -> None:
        """Write the CSV or Parquet file `path`, and record its exposure in `output_directory`.

        It has a row for each customer or, given `article_columns`, the rows of `iter_rows`.
        """
        fold = self.model.fold
        dataset = fold.dataset
        frames: Iterator[pl.DataFrame]
        exposure = Exposure.from_cutoff(dataset, dataset.day_count)
        with write_atomically(path) as staging_path:
            if article_columns is None:
                frames = (
                    build_list_frame(dataset.customer_ids.gather(customers), dataset.article_ids, articles, scores)
                    for customers, articles, scores in self.iter_lists()
                )
                csv_path, parquet_path = (staging_path, None) if path.suffix == ".csv" else (None, staging_path)
                write_lists(frames, csv_path, parquet_path, self.rules.count, exposure)
            else:
                frames = self.iter_rows(cache(partial(ProbabilityModel.from_fold, fold)), article_columns)
                write_shards(frames, staging_path, path.suffix, exposure, article_columns.columns)
            # Before the rename, so that no file lacks its record.
            record_prediction(staging_path, exposure, output_directory)


def select_article_columns(names: Sequence[str], dataset: Dataset) -> pl.DataFrame:
    """Return the columns `names` of the articles table of `dataset`, under these names, with a row for each article."""
    normalized_names = [*LONG_COLUMNS, *map(normalize_column_name, names)]
    for name in names:
        if normalized_names.count(normalize_column_name(name)) > 1:
            raise UserError(
                f"--columns would write the column '{name}' twice; expected distinct names, and none of "
                f"{', '.join(LONG_COLUMNS)}."
            )
    if not names:
        return pl.DataFrame()
    metadata = dataset.article_metadata
    return pl.DataFrame({name: metadata.table[metadata.find_column(name)] for name in names})
