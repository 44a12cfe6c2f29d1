"""The inputs of Item2Vec's towers: attribute codes, history weights and the training batch."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from hmrec.arrays import Array
from hmrec.candidates.item2vec.embedding import EmbeddingInput
from hmrec.candidates.item2vec.settings import VectorSettings
from hmrec.data.attributes import AttributeUse
from hmrec.data.histories import Histories
from hmrec.data.snapshot import Snapshot

HISTORY_MEAN_COUNT = 3
_HISTORY_MEAN_SCALE = 3.0  # a mean of many vectors has a small norm; scaling it up lets it affect the logits
_SHORT_DECAY_DIVISOR = 9  # the ratio of the long time constant to the short one


class Batch(NamedTuple):
    """A training batch: baskets of one day, with shared negatives. Each purchase in a basket is a positive."""

    history_weights: sparse.csr_array  # [HISTORY_MEAN_COUNT * baskets, history articles]
    history_articles: EmbeddingInput
    customers: EmbeddingInput  # [baskets]
    candidates: EmbeddingInput  # the negatives, followed by the positives that are not among them
    positive_indices: Array  # [positives]: indices into `candidates`
    positive_baskets: Array  # [positives]: sorted basket indices
    positive_weights: Array  # [positives]
    positive_log_prior: Array  # [positives]: log popularity
    negative_log_prior: Array  # [negatives]: log popularity minus log inclusion probability


def get_article_codes(snapshot: Snapshot) -> Array:
    """Return the codes of the articles of `snapshot`, [articles, attributes]. The last column is the article index."""
    attribute_codes = snapshot.articles.get_codes_for_use(AttributeUse.VECTOR).values()
    return np.column_stack([*attribute_codes, np.arange(len(snapshot.articles))])


def get_customer_codes(snapshot: Snapshot, customers: Array) -> Array:
    """Return the age band and attribute codes of `customers` in `snapshot`, [customers, attributes]."""
    attribute_codes = snapshot.customers.age_band, *snapshot.customers.get_codes_for_use(AttributeUse.VALUE).values()
    return np.column_stack([codes[customers] for codes in attribute_codes]).astype(np.int64)


def compute_history_weights(
    histories: Histories, settings: VectorSettings, article_count: int, purchase_mask: Array | bool = True
) -> sparse.csr_array:
    """Return the article weights of three means of `histories`, [HISTORY_MEAN_COUNT * customers, article_count].

    The means decay per basket, over weeks, and over `settings.decay_days`. Only the purchases in `purchase_mask`,
    [purchases], count. The means of short or old histories shrink toward zero.
    """
    mask = histories.first_of_pair & purchase_mask
    decays = (
        np.exp(histories.baskets_ago * np.float32(-1), dtype=np.float32),
        histories.decay(settings.decay_days / _SHORT_DECAY_DIVISOR),
        histories.decay(settings.decay_days),
    )
    weights = [
        mask * decay * (_HISTORY_MEAN_SCALE / (histories.sum(mask * decay) + 1))[histories.owner] for decay in decays
    ]
    purchase_count = len(mask)
    row_starts = histories.offsets[:-1] + purchase_count * np.arange(HISTORY_MEAN_COUNT)[:, None]
    offsets = np.append(row_starts, HISTORY_MEAN_COUNT * purchase_count)
    csr_arrays = np.concatenate(weights, dtype=np.float32), np.tile(histories.article, HISTORY_MEAN_COUNT), offsets
    return sparse.csr_array(csr_arrays, (HISTORY_MEAN_COUNT * len(histories), article_count))
