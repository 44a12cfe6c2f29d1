"""The `Forecast` source: its regression, and the trees that correct it."""

import numpy as np
import pytest
from helpers import create_dataset, get_top_proposals

from hmrec.candidates import Forecast, Popular
from hmrec.data.snapshot import take_snapshot

CUTOFF = 98


@pytest.fixture(scope="module")
def launch_dataset(tmp_path_factory):
    """Every day two articles are launched. Each sells 4 units a day for two weeks, and then sells out."""
    purchases = [
        (day, f"c{launch_day}_{unit}", f"a{launch_day}_{unit % 2}")
        for launch_day in range(-14, CUTOFF + 7)
        for day in range(max(launch_day, 0), min(launch_day + 14, CUTOFF + 7))
        for unit in range(8)
    ]
    return create_dataset(tmp_path_factory.mktemp("launches") / "input", purchases)


def test_forecast_ranks_steady_sales_above_one_day_spike(tmp_path):
    steady_purchases = [(day, f"s{customer}", "steady") for day in range(70) for customer in range(4)]
    spike_purchases = [(day, f"c{customer}", f"spike{day}") for day in range(6, 70, 7) for customer in range(60)]
    dataset = create_dataset(tmp_path / "input", steady_purchases + spike_purchases)
    assert get_top_proposals(dataset, Popular(), "s0", 1) == ["spike69"]
    assert get_top_proposals(dataset, Forecast(), "s0", 1) == ["steady"]


def test_trees_learn_life_cycle_that_regression_misses(launch_dataset):
    snapshot = take_snapshot(launch_dataset, CUTOFF)
    demand = take_snapshot(launch_dataset, CUTOFF + 7).sales(7)[: len(snapshot.articles)]
    regression_shares, shares = (Forecast(trees=trees).get_shares(snapshot) for trees in (0, 60))
    assert shares.sum() == pytest.approx(1, abs=1e-5)
    regression_loss, loss = (-demand @ np.log(values + 1e-9) / demand.sum() for values in (regression_shares, shares))
    assert loss < regression_loss - 0.01

    best_seller = np.array([[shares.argmax()]])
    columns = Forecast().fit(snapshot)(snapshot.histories(np.array([0]))).columns(best_seller)
    expected = np.log(shares[best_seller] / regression_shares[best_seller])
    np.testing.assert_allclose(columns["correction"], expected, atol=1e-4)


def test_short_input_gets_regression_alone(launch_dataset):
    snapshot = take_snapshot(launch_dataset, 20)
    np.testing.assert_array_equal(Forecast().get_shares(snapshot), Forecast(trees=0).get_shares(snapshot))
