"""The packing of histories into batches."""

import numpy as np
import pytest

from hmrec.arrays import pad_rows
from hmrec.nn.blocks import (
    BLOCK_LENGTH,
    compute_batch_shape,
    compute_layout,
    iter_scoring_batches,
    iter_training_batches,
)


def test_training_batches_contain_each_purchase_once_with_little_padding():
    query_count, batch_size = 500, 32
    history_lengths = np.random.default_rng(0).geometric(0.04, query_count) - 1
    shape = compute_batch_shape(history_lengths, batch_size)
    batch_slices = list(iter_training_batches(history_lengths, shape))
    query_indices = np.concatenate([np.arange(query_count)[batch_slice] for batch_slice in batch_slices])
    assert query_indices.tolist() == list(range(query_count))
    assert len(batch_slices) <= 1.2 * query_count / batch_size
    for batch_slice in batch_slices:
        lengths = history_lengths[batch_slice]
        purchase_indices, block_segment_ids = compute_layout(lengths, shape)
        is_purchase = purchase_indices >= 0
        assert np.sort(purchase_indices[is_purchase]).tolist() == list(range(lengths.sum()))
        expected_segment_ids = np.repeat(np.arange(len(lengths)), lengths)[purchase_indices[is_purchase]]
        assert (block_segment_ids.repeat(BLOCK_LENGTH, axis=1)[is_purchase] == expected_segment_ids).all()
    with pytest.raises(ValueError, match="does not fit"):
        list(iter_training_batches(pad_rows(history_lengths, query_count + 1, 999), shape))


def test_scoring_row_length_is_next_power_of_two():
    history_lengths = np.array([0, 8, 9, 16, 17, 128, 3])
    row_lengths = {
        index: shape.row_length for shape, indices in iter_scoring_batches(history_lengths, 2) for index in indices
    }
    assert [row_lengths[index] for index in range(len(history_lengths))] == [8, 8, 16, 16, 32, 128, 8]
