"""Writes predictions with the input's original ids: the top 12 as CSV, and the top 50 with scores as Parquet."""

import hashlib
import json
import os
import tempfile
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import starmap
from pathlib import Path
from typing import Any, Self

import polars as pl

from hmrec.arrays import Array
from hmrec.data.dataset import Dataset
from hmrec.data.id_escaping import join_id_lists
from hmrec.data.schema import ARTICLE, CUSTOMER, PREDICTION, K
from hmrec.io.table_files import list_table_files

SCORE = "score"
RANK = "rank"
PROBABILITY = "probability"
LONG_COLUMNS = (CUSTOMER, RANK, ARTICLE, SCORE, PROBABILITY)  # of `predict --long`
_METADATA_KEY = "hmrec"
_ROW_GROUP_SIZE = 32_768
_MAX_HEADER_BYTES = 100
_PARQUET_MAGIC = b"PAR1"


@dataclass(frozen=True)
class Exposure:
    """The last days whose transactions influenced a prediction file, as ISO dates; "" if none or unknown."""

    trained_until: str = ""  # through its models and histories
    tuned_until: str = ""  # through `blend --fit`

    @classmethod
    def from_cutoff(cls, dataset: Dataset, cutoff: int) -> Self:
        """Return the exposure of lists that were made from the days before `cutoff`."""
        return cls(dataset.get_date(cutoff - 1).isoformat())

    @classmethod
    def merge(cls, exposures: Iterable[Self]) -> Self:
        """Return the exposure with the latest of each date in `exposures`."""
        dates = ((exposure.trained_until, exposure.tuned_until) for exposure in exposures)
        return cls(*map(max, zip(*dates, strict=True)))

    @classmethod
    def read_metadata(cls, path: Path) -> Self | None:
        """Return the exposure in the key-value metadata of `path`, if it is a Parquet file that has one."""
        try:
            with path.open("rb") as file:
                stored = json.loads(pl.read_parquet_metadata(file)[_METADATA_KEY])
            return cls(stored["trained_until"], stored["tuned_until"])
        except (pl.exceptions.PolarsError, KeyError, ValueError, TypeError):
            return None

    def to_metadata(self) -> dict[str, str]:
        """Return Parquet key-value metadata, which stays with a copy of the file."""
        return {_METADATA_KEY: json.dumps({"trained_until": self.trained_until, "tuned_until": self.tuned_until})}


def build_list_frame(customer_ids: pl.Series, article_ids: pl.Series, articles: Array, scores: Array) -> pl.DataFrame:
    """Return one row for each of `customer_ids`, with a list of article ids and a list of scores.

    `articles` and `scores` have shape [customers, list length]. `articles` indexes `article_ids`, with -1 as padding.
    """
    id_matrix = article_ids.gather(articles.clip(min=0).ravel()).reshape(articles.shape)
    frame = pl.DataFrame(
        {CUSTOMER: customer_ids, ARTICLE: id_matrix.arr.to_list(), SCORE: pl.Series(scores).arr.to_list()}
    )
    if articles[:, -1].min() < 0:
        lengths = pl.Series((articles >= 0).sum(axis=1))
        return frame.with_columns(pl.col(ARTICLE, SCORE).list.head(pl.lit(lengths)))
    return frame


def write_predictions(shards: Iterable[pl.DataFrame], stem: Path, exposure: Exposure | None = None) -> None:
    """Write `shards`, as `build_list_frame` returns them, to `stem` with the suffixes .csv and .parquet."""
    write_lists(shards, stem.with_suffix(".csv"), stem.with_suffix(".parquet"), K, exposure)


def write_lists(
    shards: Iterable[pl.DataFrame],
    csv_path: Path | None,
    parquet_path: Path | None,
    csv_list_length: int,
    exposure: Exposure | None = None,
) -> None:
    """Write `shards` to each path that is not None, with one shard in memory at a time.

    The CSV file has the first `csv_list_length` articles of each list. The Parquet file has `exposure` as metadata.
    """
    with (csv_path or Path(os.devnull)).open("wb") as csv_file:

        def write_csv_rows(index: int, shard: pl.DataFrame) -> pl.DataFrame:
            if csv_path:
                prediction = join_id_lists(pl.col(ARTICLE).list.head(csv_list_length)).alias(PREDICTION)
                shard.select(CUSTOMER, prediction).write_csv(csv_file, include_header=index == 0)
            return shard

        written_shards = starmap(write_csv_rows, enumerate(shards))
        if parquet_path:
            write_parquet_shards(written_shards, parquet_path, exposure)
        else:
            deque(written_shards, maxlen=0)


def write_parquet_shards(shards: Iterable[pl.DataFrame], path: Path, exposure: Exposure | None = None) -> None:
    """Write `shards` to the Parquet file `path`, one at a time, with `exposure` as its metadata."""
    with tempfile.TemporaryDirectory(dir=path.parent) as scratch_directory:
        shard_paths: list[Path] = []
        for shard in shards:
            shard_paths.append(Path(scratch_directory) / f"{len(shard_paths)}.parquet")
            shard.write_parquet(shard_paths[-1], compression="uncompressed", statistics=False)
        metadata = exposure.to_metadata() if exposure else None
        scan = pl.scan_parquet(shard_paths, glob=False)
        scan.sink_parquet(path, compression="lz4", statistics=False, row_group_size=_ROW_GROUP_SIZE, metadata=metadata)


def describe_submission(dataset: Dataset, result_directory: Path, exposure: Exposure | None = None) -> dict[str, Any]:
    """Return the record by which `score` and `import` recognise the submission in `result_directory`.

    `exposure` defaults to every day of `dataset`.
    """
    exposure = exposure or Exposure.from_cutoff(dataset, dataset.day_count)
    return {"sha256": compute_sha256(result_directory / "submission.csv"), "trained_until": exposure.trained_until}


def has_submission_header(path: Path) -> bool:
    """Return whether the first line of the file `path` is the header that `write_lists` gives a CSV file."""
    with path.open("rb") as file:
        return file.readline(_MAX_HEADER_BYTES).strip() == f"{CUSTOMER},{PREDICTION}".encode()


def is_parquet(path: Path) -> bool:
    """Return whether the file `path` starts with Parquet's magic number, whatever its suffix."""
    with path.open("rb") as file:
        return file.read(len(_PARQUET_MAGIC)) == _PARQUET_MAGIC


def has_list_column(path: Path) -> bool:
    """Return whether the table `path` is Parquet, with a list of article ids in each row."""
    first_file = list_table_files(path)[0]
    return is_parquet(first_file) and isinstance(pl.read_parquet_schema(first_file).get(ARTICLE), pl.List)


def compute_sha256(path: Path) -> str:
    """Return the hexadecimal SHA-256 digest of the file `path`."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
