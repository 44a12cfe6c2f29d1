"""The `Looks` source: articles whose photos are compatible with those of the customer's purchases."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse
from scipy.special import softmax

from hmrec.arrays import find_top_k_positive
from hmrec.candidates.neighbours import MAX_HISTORY, NeighbourScorer, create_decay_weighting, get_neighbour_matrix
from hmrec.candidates.popularity import compute_decayed_counts
from hmrec.candidates.scores import Scorer
from hmrec.content import DEFAULT_PHOTO_MODEL
from hmrec.content.looks.garments import Garments
from hmrec.content.looks.index import STATISTICS_KEY, LookIndex
from hmrec.content.vectors import get_photo_stamp, get_photo_vectors
from hmrec.data.snapshot import Snapshot
from hmrec.settings import Count, DecayDays, Quota, Settings, SmallCount

_TEMPERATURE = 0.15  # the difference in cosine similarity that equals one unit of log popularity
_SALES_EPSILON = 1e-9
_PADDING_LOGIT = -1e9


@dataclass(frozen=True)
class Looks(Settings):
    """Propose compatible articles by a Siamese head on photo vectors, fitted on the baskets before each cutoff.

    Args:
        quota: The relative share of each candidate list.
        photos: The photo model: a Hugging Face name or a directory, such as that of a fitted tagger.
        neighbours: The number of neighbours to store for each article.
        pool: The number of best sellers that can be proposed.
        decay_days: The time constant of a history purchase's weight.
    """

    trains = True

    quota: Quota = 10
    photos: str = DEFAULT_PHOTO_MODEL
    neighbours: SmallCount = 30
    pool: Count = 5000
    decay_days: DecayDays = 60.0

    def fit(self, snapshot: Snapshot) -> Scorer:
        """Fit the head on `snapshot`, and return a scorer that sums the neighbours of a history's articles."""
        cache_key = replace(self, quota=0), self.stamp(snapshot)
        articles = np.arange(len(snapshot.articles))
        matrix = get_neighbour_matrix(snapshot, cache_key, self._compute_neighbours, len(articles))
        return NeighbourScorer(matrix, articles, create_decay_weighting(self.decay_days), MAX_HISTORY)

    def stamp(self, snapshot: Snapshot) -> object:
        """Return the state of the photos, the photo model and the garment attributes of `snapshot`, for cache keys."""
        garments = Garments.from_metadata(snapshot.listed.listing)
        return get_photo_stamp(snapshot.listed, self.photos), garments

    def _compute_neighbours(self, snapshot: Snapshot) -> sparse.csr_array:
        """Return the neighbours of each sold article, [articles, articles], with weights that sum to 1 per row."""
        from hmrec.content.looks.training import apply_head, fit_head

        photo_vectors = get_photo_vectors(snapshot, self.photos, required=True)
        head = fit_head(snapshot, photo_vectors)
        index = LookIndex(
            Garments.from_metadata(snapshot.listed),
            photo_vectors,
            head[STATISTICS_KEY],
            apply_head(head, photo_vectors),
        )
        listed_count = len(photo_vectors)
        recent_sales = snapshot.compute_once(compute_decayed_counts).sum(axis=0)[:listed_count] * index.has_photo
        log_sales = np.log(recent_sales + _SALES_EPSILON)
        sold_articles = np.flatnonzero(snapshot.sales(snapshot.cutoff)[:listed_count] * index.has_photo)
        pool = find_top_k_positive(recent_sales, self.pool)
        neighbours = index.retrieve_complements(sold_articles, self.neighbours, pool, _TEMPERATURE * log_sales[pool])

        similarities = index.score_pairs(sold_articles.repeat(self.neighbours), neighbours.clip(min=0).ravel())
        logits = similarities.reshape(neighbours.shape) / _TEMPERATURE + log_sales[neighbours]
        weights = softmax(np.where(neighbours >= 0, logits, _PADDING_LOGIT), axis=1)
        rows, columns = np.nonzero(neighbours >= 0)
        coordinates = sold_articles[rows].astype(np.int32), neighbours[rows, columns]
        article_count = len(snapshot.articles)
        return sparse.csr_array(
            (weights[rows, columns].astype(np.float32), coordinates), shape=(article_count, article_count)
        )
