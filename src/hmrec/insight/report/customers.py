"""The report's customer segments and example buyers."""

import io
import warnings
from collections import Counter
from typing import Any

import numpy as np
import polars as pl
from scipy.cluster.vq import kmeans2

from hmrec.arrays import Array, find_top_k, hash_to_uniform
from hmrec.candidates.item2vec.retrieval import Retriever
from hmrec.data.article_metadata import ArticleMetadata
from hmrec.data.dataset import Dataset
from hmrec.data.photos import get_photo_path, open_photo
from hmrec.data.schema import CUSTOMER, K
from hmrec.evaluation.metrics import GroundTruth
from hmrec.insight.report.charts import encode_data_uri
from hmrec.pipeline.fold import Fold

_SEGMENT_COUNT = 6
_MAX_CUSTOMER_COUNT = 20_000  # the sample size for k-means
_RECENT_DAYS = 90
_TOP_LABEL_COUNT = 4
_MIN_LIFT = 1.2
_MIN_EXCESS_DEVIATIONS = 2  # of a label's purchase count over its expected count, in Poisson standard deviations
_NORM_EPSILON = 1e-9
_THUMBNAIL_SIZE = (96, 144)


def compute_segments(fold: Fold, retriever: Retriever, columns: list[str]) -> list[dict[str, Any]]:
    """Cluster the recent buyers of `fold` by k-means on their normalised Item2Vec vectors from `retriever`.

    Returns a description of each segment, largest first. It has the labels in the article metadata `columns` that
    `find_frequent_labels` returns.
    """
    recent_buyers = np.flatnonzero(np.bincount(fold.snapshot.recent(_RECENT_DAYS).customer))
    sample_indices = find_top_k(hash_to_uniform(recent_buyers, 0), _MAX_CUSTOMER_COUNT)
    histories = fold.snapshot.histories(recent_buyers[sample_indices])
    vectors = retriever(histories).queries.astype(np.float64)
    if len(np.unique(vectors, axis=0)) < _SEGMENT_COUNT:
        return []
    with warnings.catch_warnings(action="ignore"):  # k-means warns about an empty cluster
        unit_vectors = vectors / (np.linalg.norm(vectors, axis=1, keepdims=True) + _NORM_EPSILON)
        _, segment_ids = kmeans2(unit_vectors, _SEGMENT_COUNT, minit="++", rng=0)
    metadata_columns = map(fold.dataset.article_metadata.column, columns)
    label_columns = [column for column in metadata_columns if (column != "").any()] or [fold.dataset.article_ids]
    labels = pl.concat(column.gather(histories.article) for column in label_columns).replace("", "unknown").to_numpy()
    label_segment_ids = np.resize(segment_ids[histories.owner], len(labels))  # repeated once for each label column
    total_counts = Counter(labels)
    ages = fold.snapshot.customers.age[histories.customers]

    def describe_segment(segment_id: int) -> dict[str, Any]:
        is_member = segment_ids == segment_id
        member_ages = ages[is_member & ~np.isnan(ages)]
        return {
            "share": is_member.mean(),
            "median_age": f"{np.median(member_ages):.0f}" if len(member_ages) else "unknown",
            "median_purchase_count": np.median(histories.lengths[is_member]),
            "label_lifts": find_frequent_labels(Counter(labels[label_segment_ids == segment_id]), total_counts),
        }

    return [describe_segment(segment_id) for segment_id, _ in Counter(segment_ids).most_common()]


def find_frequent_labels(counts: Counter[str], total_counts: Counter[str]) -> list[tuple[str, float]]:
    """Return the labels that are clearly more frequent in `counts` than in `total_counts`, each with its lift.

    Those whose count most exceeds the expected count come first.
    """
    share = counts.total() / total_counts.total()
    expected_counts = {label: total_counts[label] * share for label in counts}
    labels = [
        label
        for label, expected in expected_counts.items()
        if counts[label] >= max(_MIN_LIFT * expected, expected + _MIN_EXCESS_DEVIATIONS * expected**0.5)
    ]
    labels.sort(key=lambda label: expected_counts[label] - counts[label])
    return [(label, counts[label] / expected_counts[label]) for label in labels[:_TOP_LABEL_COUNT]]


def build_examples(
    dataset: Dataset, cutoff: int, ground_truth: GroundTruth, recommendations: Array
) -> list[dict[str, Any]]:
    """Describe the median buyer by AP@12 in three groups: returning with a hit, returning without one, and new.

    Args:
        dataset: The result's input.
        cutoff: The first day of the validation period.
        ground_truth: The purchases in that period.
        recommendations: The ranked articles of each buyer, [buyers, length], padded with -1.
    """
    columns = {
        "ap12": ground_truth.compute_average_precision(recommendations),
        "history": dataset.get_histories(ground_truth.customers, cutoff).lengths,
        CUSTOMER: dataset.customer_ids.gather(ground_truth.customers),
    }
    buyers = pl.DataFrame(columns).with_row_index("buyer_index").sort(list(columns))
    is_returning = pl.col("history") > 0
    has_hit = pl.col("ap12") > 0
    conditions = {
        "A typical hit": is_returning & has_hit,
        "A typical miss": is_returning & ~has_hit,
        "A new customer": ~is_returning,
    }
    examples = []
    for title, condition in conditions.items():
        group = buyers.filter(condition)
        if group.is_empty():
            continue
        buyer = group.row(len(group) // 2, named=True)
        buyer_index = buyer["buyer_index"]
        predicted_articles = [article for article in recommendations[buyer_index, :K] if article >= 0]
        relevant_articles = ground_truth.articles[ground_truth.buyer_indices == buyer_index]
        hits = set(predicted_articles) & set(relevant_articles)
        articles_by_heading: dict[str, Any] = {
            "Last bought": dataset.get_histories(ground_truth.customers[[buyer_index]], cutoff).article[::-1],
            "Predicted": predicted_articles,
            "Then bought": sorted(relevant_articles, key=lambda article: article not in hits),
        }
        cards_by_heading = {
            heading: [
                _build_card(dataset.article_metadata, int(article), article in hits)
                for article in list(dict.fromkeys(articles))[:K]
            ]
            for heading, articles in articles_by_heading.items()
        }
        examples.append(buyer | {"title": title, "cards_by_heading": cards_by_heading})
    return examples


def _build_card(metadata: ArticleMetadata, article: int, is_hit: bool) -> dict[str, Any]:
    article_id = metadata.ids[article]
    photo_uri = None
    if photo := open_photo(get_photo_path(metadata.input_directory, article_id), _THUMBNAIL_SIZE):
        buffer = io.BytesIO()
        photo.save(buffer, "jpeg")
        photo_uri = encode_data_uri(buffer.getvalue(), "jpeg")
    return {"id": article_id, "name": metadata.names[article], "is_hit": is_hit, "photo_uri": photo_uri}
