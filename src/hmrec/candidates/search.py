"""Exact top-k search by inner product, on the CPU or the GPU."""

from typing import Any

import numpy as np

from hmrec import kernels
from hmrec.arrays import TILE_ROW_COUNT, Array, multiply_tiled, split_range
from hmrec.candidates.scores import ArticleSubset
from hmrec.runtime.device import get_device


class CpuIndex:
    """A brute-force index that finds the articles with the highest `query · vector + bias`.

    Args:
        articles: The indexed articles, [n].
        vectors: Their vectors, [n, dim].
        bias: Their biases, [n].
    """

    def __init__(self, articles: Array, vectors: Array, bias: Array) -> None:
        self._articles = articles.astype(np.int32)
        self._vectors_with_bias = np.ascontiguousarray(np.column_stack([vectors, bias]).T, dtype=np.float32)

    def search(self, queries: Array, count: int) -> Array:
        """Return the `count` best articles for `queries`, [rows, dim], as heaps of `kernels.create_heaps`."""
        heaps = kernels.create_heaps(len(queries), count)
        queries = np.column_stack([queries, np.ones(len(queries), dtype=np.float32)])
        # One tile at a time, so that its scores stay in the CPU cache until they are read.
        for tile in split_range(len(queries), TILE_ROW_COUNT):
            kernels.push_top_k_dense(
                heaps[tile], self._articles, multiply_tiled(queries[tile], self._vectors_with_bias)
            )
        return heaps


class GpuIndex:
    """`CpuIndex` in Keras, with the same parameters. On a CPU, Keras's `top_k` is many times slower than the heaps."""

    def __init__(self, articles: Array, vectors: Array, bias: Array) -> None:
        from hmrec.runtime.backend import keras

        self._articles = articles.astype(np.int32)
        self._vectors = keras.ops.convert_to_tensor(vectors.T, "float32")
        self._bias = keras.ops.convert_to_tensor(bias, "float32")

    def search(self, queries: Array, count: int) -> Array:
        """Return the `count` best articles for `queries`, [rows, dim], as heaps of `kernels.create_heaps`."""
        from hmrec.runtime.backend import keras

        result_count = min(count, len(self._articles))
        top_k = keras.ops.top_k(keras.ops.matmul(queries, self._vectors) + self._bias, result_count)
        scores, indices = map(np.asarray, top_k)
        heaps = kernels.create_heaps(len(queries), count)
        offsets = np.arange(len(queries) + 1) * result_count
        kernels.push_top_k_ragged(heaps, offsets, self._articles[indices.ravel()], scores.ravel())
        return heaps


class IndexCache:
    """Lazily built indexes of a pool of articles and of its subsets, on the GPU if there is one.

    Args:
        pool: The searchable articles, [n].
        vectors: The vectors of all articles, [articles, dim].
        bias: The biases of all articles, [articles].
    """

    def __init__(self, pool: Array, vectors: Array, bias: Array) -> None:
        self._pool = pool
        self._vectors = vectors
        self._bias = bias
        self._cache: dict[object, Any] = {}
        self._index_class = GpuIndex if get_device().gpu_name else CpuIndex

    def get_index(self, within: ArticleSubset | None) -> CpuIndex | GpuIndex:
        """Return the index of the pool's articles in `within`, or of the whole pool for None."""
        cache = within.cache if within else self._cache
        if self not in cache:
            articles = self._pool[within.mask[self._pool]] if within else self._pool
            cache[self] = self._index_class(articles, self._vectors[articles], self._bias[articles])
        return cache[self]
