"""Times the exact top-100 search of 20,000 random vectors, against `recommend` of the library implicit."""

import numpy as np
from implicit.cpu.als import AlternatingLeastSquares
from threadpoolctl import threadpool_limits

from bench.timing import print_peer_comparison, time_call
from hmrec import kernels
from hmrec.arrays import Array, split_range
from hmrec.candidates.search import CpuIndex
from hmrec.runtime.threads import get_core_count, map_in_threads

_DIM = 64
_TOP_COUNT = 100
_HMREC_BATCH_SIZE = 1024
_IMPLICIT_BATCH_SIZE = 16_384
_COMPARED_CUSTOMERS = slice(0, 1000)


def compare_search(customer_count: int = 1_371_980, article_count: int = 20_000) -> None:
    """Print both libraries' times to search `article_count` vectors for `customer_count` queries."""
    rng = np.random.default_rng(7)
    queries = rng.standard_normal((customer_count, _DIM), dtype=np.float32)
    vectors = rng.standard_normal((article_count, _DIM), dtype=np.float32)
    index = CpuIndex(np.arange(article_count), vectors, np.zeros(article_count))
    threadpool_limits(1, "blas")  # as implicit recommends, because it has its own thread pool
    implicit_model = AlternatingLeastSquares(_DIM, num_threads=get_core_count())
    implicit_model.user_factors, implicit_model.item_factors = queries, vectors

    def search_hmrec(batch_slice: slice) -> Array:
        return kernels.get_sorted_articles(index.search(queries[batch_slice], _TOP_COUNT))

    def search_implicit(batch_slice: slice) -> Array:
        customers = np.arange(batch_slice.start, batch_slice.stop)
        return implicit_model.recommend(customers, None, _TOP_COUNT, filter_already_liked_items=False)[0]

    agreement = (search_hmrec(_COMPARED_CUSTOMERS) == search_implicit(_COMPARED_CUSTOMERS)).mean()
    # `len` discards each batch's result, which would otherwise accumulate in memory.
    hmrec_slices = split_range(customer_count, _HMREC_BATCH_SIZE)
    hmrec_seconds = time_call(lambda: map_in_threads(lambda batch_slice: len(search_hmrec(batch_slice)), hmrec_slices))
    implicit_slices = split_range(customer_count, _IMPLICIT_BATCH_SIZE)
    implicit_seconds = time_call(lambda: [len(search_implicit(batch_slice)) for batch_slice in implicit_slices])
    task = f"top {_TOP_COUNT} of {article_count:,} for {customer_count:,} customers"
    print_peer_comparison(task, hmrec_seconds, f"implicit ({agreement:.2%} of ranks agree)", implicit_seconds)


if __name__ == "__main__":
    compare_search()
