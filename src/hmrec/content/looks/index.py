"""Scores pairs of articles by their look embeddings, and retrieves the complementary articles of an article."""

from dataclasses import dataclass

import numpy as np

from hmrec import kernels
from hmrec.arrays import Array, split_range
from hmrec.content.looks.garments import Garments
from hmrec.content.normalization import normalize_rows, standardize_columns
from hmrec.runtime.threads import map_in_threads

STATISTICS_KEY = "statistics"  # the key of the photo vectors' column statistics in head.safetensors
_NEAR_DUPLICATE_SIMILARITY = 0.9  # the minimum cosine similarity of the standardised photo vectors
_NEAR_DUPLICATE_ALLOWANCE = 16  # extra articles to retrieve, because near-duplicates are removed afterwards
_MIN_VALID_SCORE = -1e30  # excluded articles score -inf
_PAIR_BATCH_SIZE = 1 << 16
_SEARCH_BATCH_SIZE = 256


@dataclass(frozen=True)
class LookIndex:
    """A brute-force search index of look embeddings. Articles are given and returned as row indices."""

    garments: Garments
    photo_vectors: Array  # [articles, width]: the backbone's outputs, NaN without a photo
    photo_statistics: Array  # [2, width]: the column means and standard deviations that the head was trained with
    embeddings: Array  # [articles, dim]: the head's embeddings, with unit norm

    @property
    def has_photo(self) -> Array:
        """The mask [articles] of the articles with a readable photo."""
        return ~np.isnan(self.photo_vectors[:, 0])

    def score_pairs(self, articles: Array, other_articles: Array) -> Array:
        """Return the cosine similarities [pairs] of `articles` and `other_articles`, NaN where a photo is missing."""
        batch_similarities = [
            np.einsum("pd,pd->p", self.embeddings[articles[batch_slice]], self.embeddings[other_articles[batch_slice]])
            for batch_slice in split_range(len(articles), _PAIR_BATCH_SIZE)
        ]
        similarities = np.concatenate([np.empty(0, np.float32), *batch_similarities]).clip(-1, 1)
        return np.where(self.has_photo[articles] & self.has_photo[other_articles], similarities, np.float32("nan"))

    def retrieve_complements(self, articles: Array, count: int, candidates: Array, bias: Array | float = 0.0) -> Array:
        """Retrieve the top `count` of `candidates` for each of `articles`, by cosine similarity plus `bias`.

        Substitutes, articles for another wearer and near-duplicate photos are excluded.

        Args:
            articles: [articles], all with a photo.
            count: The number of results per article.
            candidates: [candidates], all with a photo.
            bias: A scalar, or [candidates].

        Returns:
            Article indices [articles, count] by descending score, padded with -1.
        """
        candidate_embeddings = self.embeddings[candidates].T
        candidates = candidates.astype(np.int32)

        def search_batch(batch_slice: slice) -> Array:
            batch = articles[batch_slice]
            heaps = kernels.create_heaps(len(batch), count + _NEAR_DUPLICATE_ALLOWANCE)
            scores = self.embeddings[batch] @ candidate_embeddings + np.float32(bias)
            is_excluded = self.garments.are_substitutes(batch[:, None], candidates)
            is_excluded |= self.garments.have_conflicting_wearers(batch[:, None], candidates)
            scores[is_excluded] = -np.inf
            kernels.push_top_k_dense(heaps, candidates, scores, min_score=_MIN_VALID_SCORE)
            top_articles = kernels.get_sorted_articles(heaps)
            top_articles[self._compute_photo_similarities(batch, top_articles) >= _NEAR_DUPLICATE_SIMILARITY] = -1
            return kernels.take_first_distinct(top_articles, count, len(self.embeddings))

        return np.concatenate(map_in_threads(search_batch, split_range(len(articles), _SEARCH_BATCH_SIZE)))

    def _compute_photo_similarities(self, articles: Array, other_articles: Array) -> Array:
        """Return the cosine similarities [n, m] of the photo vectors of `articles` [n] and `other_articles` [n, m]."""
        unique_articles, inverse_indices = np.unique(np.column_stack([articles, other_articles]), return_inverse=True)
        vectors = normalize_rows(standardize_columns(self.photo_vectors[unique_articles], self.photo_statistics))
        return kernels.compute_dot_products(vectors[inverse_indices[:, 0]], vectors, inverse_indices[:, 1:])
