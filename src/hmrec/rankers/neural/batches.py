"""Conversion of the queries of a feature table to the input tensors of a `ListNetwork`."""

import numpy as np

from hmrec.arrays import Array, divide_or_nan, pad_rows
from hmrec.data.histories import Histories
from hmrec.data.snapshot import Catalogue
from hmrec.features.pairwise import PAIRWISE_HISTORY_LENGTH
from hmrec.features.table import Table
from hmrec.nn.blocks import BatchShape, compute_layout
from hmrec.rankers.neural.inputs import NetworkInputs

_RELATIONS = ("article", "product", "type")  # the levels at which a purchase and a candidate are compared
_LOG_AGE_CENTER = 3.5  # about a month
_DECAY_DAYS = (3, 14, 90)
_PRICE_RATIO_RANGE = (0.1, 10)


class BatchBuilder:
    """Builds batches of `articles` for a network with `inputs`, from the last `max_history` purchases of each query."""

    def __init__(self, articles: Catalogue, max_history: int, inputs: NetworkInputs) -> None:
        self.max_history = max_history
        self.inputs = inputs
        self.embedding_indices, self.embedding_row_count = _compute_embedding_indices(articles, inputs)
        self.relation_keys = np.stack(list(articles.get_attribute_codes(*_RELATIONS).values()))  # [relations, articles]

    def get_history_lengths(self, table: Table) -> Array:
        """Return the history lengths [queries] of `table`, truncated to `max_history`."""
        return np.minimum(table.histories.lengths, self.max_history)

    def build_batch(self, table: Table, query_indices: Array, shape: BatchShape) -> dict[str, Array]:
        """Return the input tensors of `ListNetwork` for the `query_indices` of `table`, padded to `shape`."""
        histories = table.histories.take(query_indices, last=self.max_history)
        purchase_indices, block_segment_ids = compute_layout(histories.lengths, shape)
        candidates = pad_rows(table.candidates[query_indices], shape.query_count)
        # Padding has the purchase index -1, which selects the element that is appended to each per-purchase array.
        history_articles = np.append(histories.article, 0)[purchase_indices]
        token_keys = self.relation_keys.take(history_articles, axis=1)
        batch = {
            "features": pad_rows(table.features[query_indices], shape.query_count),
            "candidate_codes": self.embedding_indices.take(candidates, axis=1),
            "candidate_keys": self.relation_keys.take(candidates, axis=1),
            "token_features": pad_rows(_compute_token_features(histories), len(histories.article) + 1)[
                purchase_indices
            ],
            "token_codes": self.embedding_indices.take(history_articles, axis=1),
            "token_keys": np.where(token_keys > 0, token_keys, -1),  # two missing values (0) must not compare equal
            "token_mask": purchase_indices >= 0,
        }
        if self.inputs.pairwise_names:
            batch["token_links"] = self._gather_pairwise_features(table, query_indices, histories, purchase_indices)
        if block_segment_ids is not None:
            batch["block_lists"] = block_segment_ids
        return batch

    def drop_candidate_ids(self, batch: dict[str, Array], rate: float, rng: np.random.Generator) -> None:
        """Give the fraction `rate` of the candidates in `batch` the id embedding of an article out of vocabulary."""
        if self.inputs.vocabulary:
            id_codes = batch["candidate_codes"][-1]
            id_codes[rng.random(id_codes.shape, dtype=np.float32) < rate] = self.embedding_row_count - 1

    def _gather_pairwise_features(
        self, table: Table, query_indices: Array, histories: Histories, purchase_indices: Array
    ) -> Array:
        """Return int8 [rows, L, pairwise features, C], with 0 for padding and beyond `PAIRWISE_HISTORY_LENGTH`."""
        segment_ids = np.append(histories.owner, PAIRWISE_HISTORY_LENGTH)[purchase_indices]
        indices_from_end = np.append(histories.index_from_end, PAIRWISE_HISTORY_LENGTH)[purchase_indices]
        has_features = indices_from_end < PAIRWISE_HISTORY_LENGTH
        features = table.pairwise_features.read(query_indices)
        if table.pairwise_features.names != tuple(self.inputs.pairwise_names):
            features = features[:, :, list(map(table.pairwise_features.names.index, self.inputs.pairwise_names))]
        token_features = np.zeros((*purchase_indices.shape, *features.shape[2:]), dtype=np.int8)
        token_features[has_features] = features[segment_ids[has_features], indices_from_end[has_features]]
        return token_features


def _compute_embedding_indices(articles: Catalogue, inputs: NetworkInputs) -> tuple[Array, int]:
    """Return each article's row indices [attributes, articles] in the shared embedding table, and its row count.

    With a vocabulary, the article id is the last attribute.
    """
    code_counts = list(inputs.code_counts.values())
    attribute_codes = [
        np.where(articles.codes[name] < code_count, articles.codes[name], 0)
        for name, code_count in inputs.code_counts.items()
    ]
    if not attribute_codes:  # the network needs at least one attribute
        attribute_codes = [np.zeros(len(articles), dtype=np.int32)]
        code_counts = [1]
    if vocabulary := list(inputs.vocabulary):
        id_codes = np.full(len(articles) + 1, len(vocabulary))  # the extra element absorbs the padding index -1
        id_codes[vocabulary] = np.arange(len(vocabulary))
        attribute_codes.append(id_codes[:-1])
    code_counts.append(len(vocabulary) + 1)
    offsets = np.cumsum([0, *code_counts])
    return (np.stack(attribute_codes) + offsets[: len(attribute_codes), None]).astype(np.int32), int(offsets[-1])


def _compute_token_features(histories: Histories) -> Array:
    """Return the features [purchases, TOKEN_FEATURE_COUNT] of `histories`, each scaled to about unit range."""
    price_ratios = divide_or_nan(histories.price, histories.mean(histories.price)[histories.owner])
    columns = [
        np.log(histories.ago, dtype=np.float32) - _LOG_AGE_CENTER,
        *(2 * histories.decay(days) for days in _DECAY_DAYS),
        np.log1p(histories.baskets_ago, dtype=np.float32) - 1,
        ~histories.first_of_pair,
        histories.channel == 1,
        np.nan_to_num(np.log(price_ratios.clip(*_PRICE_RATIO_RANGE))),
    ]
    return np.stack(columns, axis=1, dtype=np.float32)
