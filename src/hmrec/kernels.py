"""Numba kernels for top-k selection, sparse products and lookups in ragged arrays.

They share one file because numba's cache does not detect a change to a callee in another file. Indices are cast to
unsigned types in inner loops, which removes numba's check for negative indices. In shapes, C is the candidate count.
"""

import numpy as np

from hmrec.arrays import Array
from hmrec.runtime.jit import compile_kernel

jit = compile_kernel()
# Sums may be reordered into vector instructions, but NaN and infinity keep their meaning.
jit_vectorised = compile_kernel(fastmath={"reassoc", "contract"})

CsrArrays = tuple[Array, Array, Array]  # row offsets (int64), column indices (int32) and values (float32)

EMPTY_KEY = np.iinfo(np.int64).min  # marks an unused heap slot, and decodes to the article index -1
_MAGNITUDE_MASK = 0x7FFFFFFF  # all bits of a float32 except its sign
_MAX_UINT32 = 0xFFFFFFFF
_SCORES_PER_LANE = 20
_MIN_LANES_PER_SLOT = 4  # lanes for each heap slot
_DISCARD_COLUMN_COUNT = 8


@jit
def _encode_key(score: float, article: int) -> int:
    """Pack `score` and `article` into an int64 that is larger for a higher score, and then for a lower index."""
    bits = np.int64(np.float32(score).view(np.int32))
    ordered_bits = bits ^ (bits >> 63 & _MAGNITUDE_MASK)  # negative floats sort in reverse as integers
    return ordered_bits << 32 | (_MAX_UINT32 - np.int64(article))  # type: ignore[return-value]


def decode_keys(keys: Array) -> tuple[Array, Array]:
    """Unpack the heap entries `keys` into article indices and scores, each of the same shape as `keys`."""
    ordered_bits = (keys >> 32).astype(np.int32)
    scores = (ordered_bits ^ (ordered_bits >> 31 & _MAGNITUDE_MASK)).view(np.float32)
    return ~keys.astype(np.int32), scores


@jit
def _sift_down(heap: Array, index: int, key: int) -> None:
    """Replace `heap[index]` with `key`, and restore the min-heap order below it."""
    while 2 * index + 1 < len(heap):
        left = 2 * index + 1
        right = min(left + 1, len(heap) - 1)
        smaller_child = left + int(heap[right] < heap[left])  # a branch would be mispredicted
        if heap[smaller_child] >= key:
            break
        heap[index] = heap[smaller_child]
        index = smaller_child
    heap[index] = key


@jit
def _push_top_k(heap: Array, articles: Array, scores: Array) -> None:
    """Push `articles` with their `scores` onto the min-heap `heap`, which retains the largest keys."""
    pushed_count = 0
    # Filling an empty heap and then heapifying it is faster than pushing each key.
    if heap[0] == EMPTY_KEY and heap.max() == EMPTY_KEY:
        pushed_count = min(len(heap), len(articles))
        for index in range(pushed_count):
            heap[len(heap) - 1 - index] = _encode_key(scores[index], articles[index])
        for index in range(len(heap) // 2 - 1, -1, -1):
            _sift_down(heap, index, heap[index])
    for index in range(pushed_count, len(articles)):
        key = _encode_key(scores[index], articles[index])
        if key > heap[0]:
            _sift_down(heap, 0, key)


def create_heaps(row_count: int, capacity: int) -> Array:
    """Return empty heaps, shape [row_count, capacity]. Each retains the highest-scoring articles pushed onto it."""
    return np.full((row_count, capacity), EMPTY_KEY)


def get_sorted_articles(heaps: Array) -> Array:
    """Return the article indices in `heaps` by descending score, shape [rows, capacity], padded with -1."""
    return np.ascontiguousarray(~np.sort(heaps, axis=1)[:, ::-1].astype(np.int32))


@jit
def push_top_k_ragged(heaps: Array, offsets: Array, articles: Array, scores: Array) -> None:
    """Push each row of the ragged arrays `articles` and `scores`, delimited by `offsets`, onto its row of `heaps`."""
    for row in range(len(heaps)):
        start, stop = offsets[row], offsets[row + 1]
        _push_top_k(heaps[row], articles[start:stop], scores[start:stop])


def push_top_k_dense(heaps: Array, articles: Array, scores: Array, min_score: float = -np.inf) -> None:
    """Push each row of a dense score matrix onto its row of `heaps`.

    A row is split into lanes, each of which holds every n-th score. The row's k-th largest score is at least the k-th
    largest of the lane maxima, and few more than k scores reach that threshold, so only those are pushed.

    Args:
        heaps: Shape [rows, k]; updated in place.
        articles: The article index of each column of `scores`.
        scores: Shape [rows, at least len(articles)].
        min_score: The minimum score to push.
    """
    capacity = heaps.shape[1]
    lane_count = min(max(len(articles) // _SCORES_PER_LANE, _MIN_LANES_PER_SLOT * capacity), len(articles))
    lane_maxima = _compute_lane_maxima(scores, len(articles), lane_count)
    if capacity < lane_count:
        thresholds = np.partition(lane_maxima, -capacity)[:, -capacity]
    else:
        thresholds = np.full(len(lane_maxima), -np.inf)
    _push_above_thresholds(heaps, articles, scores, lane_maxima, np.maximum(thresholds, min_score, dtype=np.float32))


@compile_kernel(fastmath={"nnan", "nsz"})
def _compute_lane_maxima(scores: Array, column_count: int, lane_count: int) -> Array:
    """Return the maximum of `scores[row, lane:column_count:lane_count]`, shape [rows, lane_count]."""
    maxima = np.full((len(scores), lane_count), -np.inf, dtype=np.float32)
    for row in range(len(scores)):
        row_maxima = maxima[row]
        for start in range(0, column_count, max(lane_count, 1)):
            block = scores[row, start : min(start + lane_count, column_count)]
            for lane in range(len(block)):
                row_maxima[lane] = max(row_maxima[lane], block[lane])
    return maxima


@jit
def _push_above_thresholds(heaps: Array, articles: Array, scores: Array, lane_maxima: Array, thresholds: Array) -> None:
    """Push the `scores` that reach their row's threshold. Only lanes whose maximum reaches it are scanned."""
    column_count = np.uint64(len(articles))
    lane_count = lane_maxima.shape[1]
    selected_lanes = np.empty(lane_count + 1, dtype=np.uint64)
    selected_columns = np.empty(len(articles) + 1, dtype=np.uint64)
    for row in range(len(heaps)):
        row_scores = scores[row]
        threshold = thresholds[row]
        # Both loops always write, and advance only on a match, because a branch would be mispredicted.
        selected_lane_count = np.uint64(0)
        for lane in range(lane_count):
            selected_lanes[selected_lane_count] = lane
            selected_lane_count += np.uint64(lane_maxima[row, lane] >= threshold)
        selected_column_count = np.uint64(0)
        for start in range(0, len(articles), max(lane_count, 1)):
            for lane in selected_lanes[:selected_lane_count]:
                column = np.uint64(start) + lane
                if column < column_count:
                    selected_columns[selected_column_count] = column
                    selected_column_count += np.uint64(row_scores[column] >= threshold)
        columns = selected_columns[:selected_column_count]
        _push_top_k(heaps[row], articles[columns], row_scores[columns])


@jit_vectorised
def compute_dot_products(query_vectors: Array, article_vectors: Array, articles: Array) -> Array:
    """Return the dot product of each row's query vector with the vectors of that row's `articles`.

    Args:
        query_vectors: Shape [rows, dim].
        article_vectors: Shape [articles, dim].
        articles: Indices into `article_vectors`, shape [rows, C], which is also the result's shape.
    """
    products = np.empty(articles.shape, dtype=np.float32)
    for row in range(len(articles)):
        for column in range(articles.shape[1]):
            article = np.uint64(articles[row, column])
            total = np.float32(0)
            for dimension in range(query_vectors.shape[1]):
                total += query_vectors[row, dimension] * article_vectors[article, dimension]
            products[row, column] = total
    return products


@jit
def push_top_k_products(
    heaps: Array, left: CsrArrays, right: CsrArrays, column_count: int, excluded_columns: Array
) -> None:
    """Push the positive entries of each row of the sparse product `left @ right` onto its row of `heaps`.

    Args:
        heaps: Shape [rows, k]; updated in place.
        left: Shape [rows, keys].
        right: Shape [keys, column_count].
        column_count: The number of columns of `right`.
        excluded_columns: Empty, or for each entry of `left` a column to exclude from that entry's row.
    """
    left_offsets, left_columns, left_values = left
    right_offsets, right_columns, right_values = right
    sums = np.zeros(column_count, dtype=np.float32)
    nonzero_columns = np.empty(column_count + 1, dtype=np.int32)
    scores = np.empty(column_count, dtype=np.float32)
    for row in range(len(heaps)):
        nonzero_count = np.uint64(0)
        for left_entry in range(left_offsets[row], left_offsets[row + 1]):
            key = left_columns[left_entry]
            weight = left_values[left_entry]
            for right_entry in range(np.uint64(right_offsets[key]), np.uint64(right_offsets[key + 1])):
                column = np.uint32(right_columns[right_entry])
                term = weight * right_values[right_entry]
                # Always write, and advance only for a new column, because a branch would be mispredicted.
                nonzero_columns[nonzero_count] = column
                nonzero_count += np.uint64((sums[column] == 0) & (term > 0))
                sums[column] += term
        for column in excluded_columns[left_offsets[row] : left_offsets[row + 1]]:
            sums[column] = 0
        # Compact the positive sums, and reset `sums` for the next row.
        positive_count = np.uint64(0)
        for index in range(nonzero_count):
            column = np.uint32(nonzero_columns[index])
            nonzero_columns[positive_count] = column
            scores[positive_count] = sums[column]
            sums[column] = 0
            positive_count += np.uint64(scores[positive_count] > 0)
        _push_top_k(heaps[row], nonzero_columns[:positive_count], scores[:positive_count])


@jit
def gather_product_entries(
    left: CsrArrays, right: CsrArrays, column_count: int, columns: Array, sum_terms: bool
) -> Array:
    """Return selected entries of the sparse product `left @ right`.

    Args:
        left: Shape [rows, keys].
        right: Shape [keys, column_count].
        column_count: The number of columns of `right`.
        columns: The distinct columns to return for each row, shape [rows, C].
        sum_terms: If false, return the term of each entry of `left` instead of the sum for each row.

    Returns:
        Shape [rows, C] if `sum_terms`, and otherwise [entries of left, C].
    """
    left_offsets, left_columns, left_values = left
    right_offsets, right_columns, right_values = right
    selected_count = columns.shape[1]
    output_row_count = len(columns) if sum_terms else len(left_columns)
    # Terms of unselected columns go to extra output columns that are discarded: a branch would be mispredicted.
    output = np.zeros((output_row_count, selected_count + _DISCARD_COLUMN_COUNT), dtype=np.float32)
    output_columns = np.empty(column_count, dtype=np.uint16)
    for column in range(column_count):
        output_columns[column] = selected_count + column % _DISCARD_COLUMN_COUNT
    for row in range(len(columns)):
        for index in range(selected_count):
            output_columns[columns[row, index]] = index
        for left_entry in range(left_offsets[row], left_offsets[row + 1]):
            output_row = output[row if sum_terms else left_entry]
            key = left_columns[left_entry]
            weight = left_values[left_entry]
            for right_entry in range(np.uint64(right_offsets[key]), np.uint64(right_offsets[key + 1])):
                output_row[output_columns[np.uint32(right_columns[right_entry])]] += weight * right_values[right_entry]
        for index in range(selected_count):
            output_columns[columns[row, index]] = selected_count + index % _DISCARD_COLUMN_COUNT
    return output[:, :selected_count]


@jit
def take_columns(values: Array, indices: Array) -> Array:
    """Gather `indices` [rows, n] from the last axis of `values` [rows, features, C]. Return [rows, features, n]."""
    output = np.empty((len(values), values.shape[1], indices.shape[1]), dtype=values.dtype)
    for row in range(len(values)):
        for feature in range(values.shape[1]):
            for column in range(indices.shape[1]):
                output[row, feature, column] = values[row, feature, np.uint32(indices[row, column])]
    return output


@jit
def compute_ranks(scores: Array) -> Array:
    """Return, for each of `scores` [rows, C], the number of higher scores in its row.

    Equal scores share a rank, so the ranks do not reveal the order of the columns.
    """
    ranks = np.zeros(scores.shape, dtype=np.int32)
    for row in range(len(scores)):
        row_scores = scores[row]
        row_ranks = ranks[row]
        for other_score in row_scores:
            for column in range(len(row_scores)):
                row_ranks[column] += other_score > row_scores[column]
    return ranks


@jit
def take_first_distinct(proposals: Array, count: int, article_count: int) -> Array:
    """Return the first `count` distinct articles in each row of `proposals`, shape [rows, count], padded with -1.

    `proposals` holds article indices below `article_count`, and -1, which is skipped.
    """
    output = np.full((len(proposals), count), -1, dtype=np.int32)
    last_rows = np.full(article_count, -1, dtype=np.int32)  # the last row in which each article occurred
    for row in range(len(proposals)):
        output_count = 0
        for article in proposals[row]:
            if article >= 0 and last_rows[article] != row:
                last_rows[article] = row
                output[row, output_count] = article
                output_count += 1
                if output_count == count:
                    break
    return output


@jit
def find_last_matches(offsets: Array, keys: Array, search_keys: Array, key_count: int) -> tuple[Array, Array]:
    """Look up `search_keys` [rows, C] in the same row of the ragged array `keys`, whose values are below `key_count`.

    Returns:
        Two arrays of indices into `keys`, with -1 for no match: the last occurrence of each search key, shape
        [rows, C]; and the previous occurrence of each of `keys` within its row, shape [keys].
    """
    last_matches = np.empty(search_keys.shape, dtype=np.int64)
    previous_matches = np.empty(len(keys), dtype=np.int64)
    last_indices = np.full(key_count, -1, dtype=np.int32)  # by key; an index below `start` is from an earlier row
    for row in range(len(search_keys)):
        start = offsets[row]
        for index in range(start, offsets[row + 1]):
            previous_index = last_indices[keys[index]]
            previous_matches[index] = previous_index if previous_index >= start else -1
            last_indices[keys[index]] = index
        for column in range(search_keys.shape[1]):
            last_index = last_indices[search_keys[row, column]]
            last_matches[row, column] = last_index if last_index >= start else -1
    return last_matches, previous_matches


@jit
def accumulate_matches(previous_matches: Array, values: Array) -> Array:
    """Return the cumulative sums of `values` [keys] along the `previous_matches` of `find_last_matches`.

    The result has shape [keys + 1]. Its last element is 0, so that the index -1 (no match) gives 0.
    """
    sums = np.zeros(len(values) + 1, dtype=np.float32)
    for index in range(len(values)):
        sums[index] = values[index] + sums[previous_matches[index]]
    return sums


@jit
def search_sorted_rows(offsets: Array, keys: Array, rows: Array, search_keys: Array) -> Array:
    """Binary-search `search_keys` [n, C] in the `rows` [n] of the ragged array `keys`, each of which is sorted.

    Returns indices into `keys`, shape [n, C], with -1 for no match.
    """
    indices = np.full(search_keys.shape, -1, dtype=np.int64)
    for output_row, row in enumerate(rows):
        length = offsets[row + 1] - offsets[row]
        if length == 0:
            continue
        lower_bounds = indices[output_row]
        lower_bounds[:] = offsets[row]
        while length > 1:  # all searches of a row advance together; the multiplication avoids a branch
            half = length // 2
            for column in range(len(lower_bounds)):
                middle_key = keys[np.uint64(lower_bounds[column] + half)]
                lower_bounds[column] += half * (middle_key <= search_keys[output_row, column])
            length -= half
        for column in range(len(lower_bounds)):
            if keys[lower_bounds[column]] != search_keys[output_row, column]:
                lower_bounds[column] = -1
    return indices


@jit
def count_below(values: Array, starts: Array, lengths: Array, limit: int) -> Array:
    """Count the values below `limit` in each sorted segment `values[starts[i] : starts[i] + lengths[i]]`."""
    counts = np.empty(len(starts), dtype=np.int64)
    for index, start in enumerate(starts):
        counts[index] = np.searchsorted(values[start : start + lengths[index]], limit)
    return counts
