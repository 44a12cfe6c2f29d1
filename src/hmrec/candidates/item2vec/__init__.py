"""The `Item2Vec` source: a two-tower retrieval model, and its incremental training."""

from dataclasses import dataclass, fields
from functools import partial
from pathlib import Path

import numpy as np

from hmrec.arrays import Array, pad_rows
from hmrec.candidates.forecast import Forecast
from hmrec.candidates.item2vec.batches import BatchSampler
from hmrec.candidates.item2vec.inputs import get_article_codes, get_customer_codes
from hmrec.candidates.item2vec.retrieval import Retriever
from hmrec.candidates.item2vec.settings import VectorSettings
from hmrec.candidates.item2vec.towers import Towers
from hmrec.content.combined_vectors import compute_content_vectors, get_content_stamp
from hmrec.data.snapshot import Snapshot
from hmrec.data.store import Checkpoint
from hmrec.errors import UserError
from hmrec.io.checksums import compute_checksums
from hmrec.runtime.progress import logger, show_progress
from hmrec.runtime.threads import limit_blas_threads, prefetch
from hmrec.settings import Count, Days, Quota


@dataclass(frozen=True)
class Item2Vec(VectorSettings):
    """Propose articles by a two-tower model. Despite its name, it is not the skip-gram model item2vec.

    One tower embeds the customer's history and attributes, and the other the article. They are trained with a
    sampled softmax, and their inner product models only the lift over popularity.

    Args:
        quota: The relative share of each candidate list.
        pool: The number of articles to search: those with the highest forecast among the last week's sellers.
        forecast_periods: The `periods` of the popularity prior. That is a separate `Forecast` without trees, which
            does not depend on the experiment's other sources.

    The training parameters are those of `VectorSettings`.
    """

    name = "item2vec"
    trains = True

    quota: Quota = 30
    pool: Count = 20_000
    forecast_periods: Days = Forecast.periods

    def fit(self, snapshot: Snapshot) -> Retriever:
        """Train the towers up to the cutoff of `snapshot`, or load them from the cache, and return their scorer."""
        settings = VectorSettings(**{field.name: getattr(self, field.name) for field in fields(VectorSettings)})
        content = compute_content_vectors(snapshot, self.photos, self.texts) if self.photos or self.texts else None
        checkpoint = snapshot.store.get_checkpoint(self.name)
        checkpoint_checksums = compute_checksums(checkpoint.directory) if checkpoint else None
        # When a custom component calls this method, its result stores the towers under a digest of this key, which
        # includes the names `VectorSettings` and `_train`.
        cache_key = settings, _train, self.stamp(snapshot), checkpoint_checksums
        build = partial(_train, settings, cache_key, snapshot.sold_snapshot, content, checkpoint)
        towers = Towers.load(snapshot.sold_snapshot.cached(self.name, cache_key, build))
        forecast = Forecast(periods=self.forecast_periods, trees=0)
        return Retriever(snapshot, towers, content, settings, self.pool, forecast)

    def stamp(self, snapshot: Snapshot) -> object:
        """Return the state of the photos, texts and content models that `snapshot` uses, for cache keys."""
        return get_content_stamp(snapshot, self.photos, self.texts)


def _train(
    settings: VectorSettings,
    cache_key: object,
    snapshot: Snapshot,
    content: Array | None,
    checkpoint: Checkpoint | None,
    output_directory: Path,
) -> None:
    """Train the towers up to the cutoff of `snapshot`, and save them in `output_directory`.

    Training proceeds period by period, so the weights for a cutoff never depend on a later day.
    """
    initial_directory, pending_snapshots = _plan_training(settings, cache_key, snapshot, checkpoint)
    if len(pending_snapshots) > 1:
        logger.info(f"Training Item2Vec over {len(pending_snapshots)} periods")
    if initial_directory:
        towers = Towers.load(initial_directory)
    else:
        content_dim = 0 if content is None else content.shape[1]
        towers = Towers.create(settings.dim, content_dim, np.random.default_rng(snapshot.seed))
    for _ in show_progress(range(len(pending_snapshots)), "Item2Vec"):
        _train_period(towers, pending_snapshots.pop(), settings, content)  # `pop` releases each snapshot after use
    towers.save(output_directory)


def _plan_training(
    settings: VectorSettings, cache_key: object, snapshot: Snapshot, checkpoint: Checkpoint | None
) -> tuple[Path | None, list[Snapshot]]:
    """Return the directory of the initial weights, if any, and the snapshot of each period to train on, latest first.

    Training resumes from `checkpoint`, the state of a finished run. Without one, it resumes from the latest earlier
    cutoff cached under `cache_key` whose training began at the same transaction, which gives the same result.
    """

    def get_first_row(period_snapshot: Snapshot) -> int:
        """Return the index of the transaction at which training for `period_snapshot` begins."""
        return max(len(period_snapshot.log) // settings.restart_rows - 1, 0) * settings.restart_rows

    checkpoint_directory, checkpoint_cutoff = checkpoint or (None, 0)
    if snapshot.cutoff <= checkpoint_cutoff:
        return checkpoint_directory, []
    first_row = get_first_row(snapshot)
    snapshots = [snapshot]
    while True:
        earlier_snapshot = snapshots[-1].earlier(snapshot.horizon)
        if earlier_snapshot.cutoff <= checkpoint_cutoff or len(earlier_snapshot.log) <= first_row:
            return checkpoint_directory, snapshots
        if not checkpoint and get_first_row(earlier_snapshot) == first_row:
            cached_directory = earlier_snapshot.store.find(Item2Vec.name, earlier_snapshot.key, cache_key)
            if cached_directory:
                return cached_directory, snapshots
        snapshots.append(earlier_snapshot)


def _train_period(towers: Towers, snapshot: Snapshot, settings: VectorSettings, content: Array | None) -> None:
    """Update `towers` on the last period of `snapshot`."""
    rng = np.random.default_rng([snapshot.seed, snapshot.cutoff])
    article_codes = get_article_codes(snapshot)
    towers.start_period(article_codes, get_customer_codes(snapshot, snapshot.recent(snapshot.horizon).customer), rng)
    if content is not None:
        content = pad_rows(content, max(len(content), len(article_codes)))
    sampler = BatchSampler(snapshot, settings, towers, article_codes, content, rng)
    with limit_blas_threads(), np.errstate(over="ignore", invalid="ignore"):
        for batch in prefetch(sampler.iter_batches()):
            loss = towers.train_batch(batch, settings.learning_rate)
            if not np.isfinite(loss):
                raise UserError(
                    f"Item2Vec's loss is no longer finite: it is {loss}. "
                    f"Lower item2vec.learning_rate, which is {settings.learning_rate}."
                )
