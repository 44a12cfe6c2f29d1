"""The sample of likely buyers, on a shop with known buying rates."""

import pytest
from helpers import create_dataset

from hmrec.data.snapshot import take_snapshot
from hmrec.pipeline.likely_buyers import sample_likely_buyers


@pytest.mark.parametrize("count", [100, 10_000])
def test_weights_estimate_buyers_by_segment(count, tmp_path):
    weekly = [(day, f"weekly{index}", "a") for day in range(6, 42, 7) for index in range(200)]
    lapsed = [(0, f"lapsed{index}", "b") for index in range(1000)]
    new = [(day, f"new{day}_{index}", "c") for day in (27, 34, 41) for index in range(100)]
    dataset = create_dataset(tmp_path / "input", weekly + lapsed + new)
    histories, weights = sample_likely_buyers(take_snapshot(dataset, 42), count)
    is_weekly = dataset.customer_ids.gather(histories.customers).str.starts_with("weekly").to_numpy()
    is_new = histories.lengths == 0
    assert len(histories) <= count
    assert weights[is_weekly].sum() == pytest.approx(200, rel=0.1)
    assert weights[is_new].sum() == pytest.approx(100, rel=0.1)
    assert weights[~is_weekly & ~is_new].sum() < 30
