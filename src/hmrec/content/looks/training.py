"""Trains the Siamese head on the photo vectors of a frozen backbone, and computes embeddings with it."""

from collections.abc import Iterator
from math import ceil

import numpy as np

from hmrec.arrays import Array, split_range
from hmrec.content.fine_tuning import train_network
from hmrec.content.looks.garments import Garments
from hmrec.content.looks.index import STATISTICS_KEY
from hmrec.content.looks.triplets import compute_negative_weights, sample_basket_pairs
from hmrec.content.normalization import compute_column_statistics, standardize_columns
from hmrec.content.weights import pack_weights, unpack_weights
from hmrec.data.snapshot import Snapshot
from hmrec.errors import UserError
from hmrec.runtime.backend import keras

# isort: split
from hmrec.content.looks.network import build_siamese_head, compute_triplet_loss
from hmrec.nn.losses import Tensor
from hmrec.nn.training import set_keras_seed

_BATCH_SIZE = 256
_LEARNING_RATE = 0.002
_WEIGHT_DECAY = 0.1
_BASKET_PAIR_EPOCHS = 5
_WORN_PAIR_EPOCHS = 20
_MAX_STEPS = 3000
_INFERENCE_BATCH_SIZE = 4096


def fit_head(snapshot: Snapshot, photo_vectors: Array, worn_vectors: Array | None = None) -> dict[str, Array]:
    """Train a Siamese head on pairs of articles from the baskets of `snapshot`, and on pairs from worn looks.

    Args:
        snapshot: The transactions, the article metadata and the seed.
        photo_vectors: [articles, width], NaN without a photo.
        worn_vectors: [pairs, 2, width], the tops and bottoms of worn looks, from the same backbone.

    Returns:
        The head's weights and the column statistics of `photo_vectors`, by their keys in head.safetensors.
    """
    article_count, width = photo_vectors.shape
    if worn_vectors is None:
        worn_vectors = np.empty((0, 2, width), photo_vectors.dtype)
    garments = Garments.from_metadata(snapshot.listed)
    rng = np.random.default_rng(snapshot.seed)
    basket_pairs = sample_basket_pairs(snapshot.log, garments, ~np.isnan(photo_vectors[:, 0]), rng)
    if not len(basket_pairs) and not len(worn_vectors):
        raise UserError("No basket has articles of two garment categories with photos, so there are no training pairs.")

    # The crops of the worn looks are indexed as additional articles.
    statistics = compute_column_statistics(photo_vectors)
    inputs = standardize_columns(np.vstack([photo_vectors, *worn_vectors]), statistics)
    garments = garments.append_worn_pairs(len(worn_vectors))
    worn_pairs = article_count + np.arange(2 * len(worn_vectors)).reshape(-1, 2)
    step_count, worn_pairs_per_batch = _plan_batches(len(basket_pairs), len(worn_pairs))

    def generate_batches() -> Iterator[tuple[Array, Array]]:
        for step in range(step_count):
            basket_batch = basket_pairs[rng.integers(len(basket_pairs), size=_BATCH_SIZE - worn_pairs_per_batch)]
            worn_batch = worn_pairs[rng.integers(len(worn_pairs), size=worn_pairs_per_batch)]
            worn_batch = rng.permuted(worn_batch, axis=1)  # either the top or the bottom is the anchor
            anchors, positives = np.vstack([basket_batch, worn_batch]).T
            negative_weights = compute_negative_weights(anchors, positives, garments, step / step_count)
            yield inputs[np.append(anchors, positives)], negative_weights

    def compute_loss(batch_inputs: Tensor, negative_weights: Tensor) -> Tensor:
        anchors, positives = keras.ops.split(head(batch_inputs, training=True), 2)
        return compute_triplet_loss(anchors, positives, negative_weights)

    with set_keras_seed(snapshot.seed):
        head = build_siamese_head(width)
        train_network(head, compute_loss, generate_batches(), step_count, _LEARNING_RATE, _WEIGHT_DECAY)
    return {STATISTICS_KEY: statistics} | pack_weights(head.get_weights())


def apply_head(head_weights: dict[str, Array], photo_vectors: Array) -> Array:
    """Return the embeddings [photos, dim] of `photo_vectors` [photos, width], with `head_weights` from `fit_head`."""
    head = build_siamese_head(photo_vectors.shape[1])
    head.set_weights(unpack_weights(head_weights, len(head.weights)))
    batch_embeddings = [
        np.asarray(head(standardize_columns(photo_vectors[batch_slice], head_weights[STATISTICS_KEY])))
        for batch_slice in split_range(len(photo_vectors), _INFERENCE_BATCH_SIZE)
    ]
    return np.concatenate(batch_embeddings)


def _plan_batches(basket_pair_count: int, worn_pair_count: int) -> tuple[int, int]:
    """Return the number of training steps, and the number of worn pairs in each batch.

    Worn pairs get a fixed number of rows, because the basket pairs of a large dataset would far outnumber them.
    """
    worn_sample_count = _WORN_PAIR_EPOCHS * worn_pair_count
    sample_count = _BASKET_PAIR_EPOCHS * basket_pair_count + worn_sample_count
    step_count = min(ceil(sample_count / _BATCH_SIZE), _MAX_STEPS)
    if not basket_pair_count:
        return step_count, _BATCH_SIZE
    return step_count, min(ceil(worn_sample_count / step_count), _BATCH_SIZE // 2)
