"""The sampling of Item2Vec's training batches. A batch holds baskets of one day, which share their negatives."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hmrec.arrays import Array, find_top_k_positive, mark_group_starts, split_range
from hmrec.candidates.item2vec.embedding import Embedding, EmbeddingInput
from hmrec.candidates.item2vec.inputs import Batch, compute_history_weights, get_customer_codes
from hmrec.candidates.item2vec.settings import VectorSettings
from hmrec.candidates.item2vec.sparse_products import drop_empty_columns
from hmrec.candidates.item2vec.towers import Towers
from hmrec.data.snapshot import Snapshot
from hmrec.data.transactions import Transactions, deduplicate_baskets
from hmrec.nn.samplers import sample_gumbel_top_k

_NEGATIVE_POOL_SIZE = 10_000  # negatives are sampled from this many of the day's best sellers
_REPLAY_WINDOW_DAYS = 90
_REPLAY_DECAY_DAYS = 14  # the time constant of a day's sampling weight
_HISTORY_DROPOUT = 0.2


class _BatchPlan(NamedTuple):
    """The data from which one batch is built."""

    purchases: Transactions
    log_prior: Array  # [articles]: log popularity on the day of `purchases`
    negative_pool: Array  # article indices


@dataclass(frozen=True)
class BatchSampler:
    """Samples the batches that train `towers` on the last period of `snapshot`."""

    snapshot: Snapshot
    settings: VectorSettings
    towers: Towers
    article_codes: Array  # [articles, attributes]
    content: Array | None  # [articles, content_dim]
    rng: np.random.Generator

    def iter_batches(self) -> Iterator[Batch]:
        """Yield up to `settings.max_steps` shuffled batches, of the last period's days and of replayed days."""
        snapshot, settings = self.snapshot, self.settings
        day_offsets = np.arange(min(max(_REPLAY_WINDOW_DAYS, snapshot.horizon), snapshot.cutoff - 1))
        replay_count = round(settings.replay * snapshot.horizon)
        replay_offsets, _ = sample_gumbel_top_k(-day_offsets / _REPLAY_DECAY_DAYS, replay_count, self.rng)
        plans: list[_BatchPlan] = []
        for days_ago in day_offsets[: snapshot.horizon]:
            plans += self._plan_day(days_ago)
        for days_ago in self.rng.permutation(replay_offsets.tolist()):
            if len(plans) < settings.max_steps:
                plans += self._plan_day(days_ago)
        for plan_index in self.rng.permutation(len(plans))[: settings.max_steps]:
            yield self._build_batch(plans[plan_index])

    def _plan_day(self, days_ago: int) -> list[_BatchPlan]:
        """Partition at random the baskets of the day that is `days_ago` days before the snapshot's last.

        The prior is the popularity on that same day. With an earlier day's prior, the vectors would learn which
        articles had gained popularity since, which no longer holds a week later.
        """
        purchases = deduplicate_baskets(self.snapshot.recent(1, days_ago))
        if not len(purchases):
            return []
        sales = self.snapshot.per_article(purchases)
        log_prior = np.log(sales.clip(min=1))
        negative_pool = find_top_k_positive(sales, _NEGATIVE_POOL_SIZE)
        basket_ids = np.cumsum(mark_group_starts(purchases.customer)) - 1
        basket_count = basket_ids[-1] + 1
        batch_count = len(split_range(basket_count, self.settings.batch_size))
        batch_ids = self.rng.permutation(basket_count)[basket_ids] % batch_count
        return [_BatchPlan(purchases[batch_ids == index], log_prior, negative_pool) for index in range(batch_count)]

    def _build_batch(self, plan: _BatchPlan) -> Batch:
        purchases, log_prior, negative_pool = plan
        settings, towers = self.settings, self.towers
        article_count = len(self.article_codes)
        is_basket_start = mark_group_starts(purchases.customer)
        buyers = purchases.customer[is_basket_start]
        basket_ids = np.cumsum(is_basket_start, dtype=np.int32) - 1

        snapshot_before_day = self.snapshot.earlier(self.snapshot.cutoff - int(purchases.day[0]))
        histories = snapshot_before_day.histories(buyers, last=settings.max_history)
        purchase_mask = self.rng.random(len(histories.article)) >= _HISTORY_DROPOUT
        history_articles, history_weights = drop_empty_columns(
            compute_history_weights(histories, settings, article_count, purchase_mask)
        )

        pool_indices, log_inclusion = sample_gumbel_top_k(log_prior[negative_pool], settings.negatives, self.rng)
        negatives = negative_pool[pool_indices]
        candidates = np.append(negatives, np.setdiff1d(purchases.article, negatives))
        candidate_indices = np.empty(article_count, dtype=np.int32)
        candidate_indices[candidates] = np.arange(len(candidates))
        return Batch(
            history_weights=history_weights,
            history_articles=self._build_article_input(towers.history_embedding, history_articles),
            customers=towers.query_tower.customer_embedding.build_input(get_customer_codes(self.snapshot, buyers)),
            candidates=self._build_article_input(towers.candidate_embedding, candidates),
            positive_indices=candidate_indices[purchases.article],
            positive_baskets=basket_ids,
            positive_weights=np.bincount(basket_ids).astype(np.float32)[basket_ids] ** -0.5,
            positive_log_prior=log_prior[purchases.article],
            negative_log_prior=(log_prior[negatives] - log_inclusion).astype(np.float32),
        )

    def _build_article_input(self, embedding: Embedding, articles: Array) -> EmbeddingInput:
        """Apply dropout to the ids of `articles`, so that the attribute embeddings learn to represent new articles."""
        dropout = self.settings.dropout
        weights = np.ones((len(articles), self.article_codes.shape[1]), dtype=np.float32)
        weights[:, -1] = (self.rng.random(len(articles)) >= dropout) / (1 - dropout)
        content = None if self.content is None else self.content[articles]
        return embedding.build_input(self.article_codes[articles], content, weights)
