"""Tests of the dictionary encoding of text columns."""

import numpy as np
import polars as pl

from hmrec.io.dictionary_encoding import encode_columns


def test_encode_columns_round_trips_stripped_texts_across_batches():
    integers = pl.Series(np.random.default_rng(0).integers(70_000, size=400_000))
    frame = pl.DataFrame(
        {"id": "id " + integers.cast(pl.String), "category": pl.Series([" a", "b", "", None]).gather(integers % 4)}
    )
    batched_frame = pl.concat([batch.lazy() for batch in frame.iter_slices(30_000)])
    id_column, category_column = encode_columns(batched_frame, {"id": "Id", "category": "Category "}).values()
    assert id_column.decode().to_list() == frame["id"].to_list()
    assert id_column.texts.count() == integers.n_unique()
    assert category_column.decode().to_list() == pl.Series(["a", "b", None, None]).gather(integers % 4).to_list()
    assert (category_column.name, category_column.codes.dtype) == ("Category", np.uint8)
