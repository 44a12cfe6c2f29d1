"""Runs a fold's retrieval for its buyers, and caches the ranks of their purchases."""

import json
from pathlib import Path

import numpy as np

from hmrec.arrays import Array, split_range
from hmrec.evaluation.recall import RetrievalRanks
from hmrec.pipeline.fold import Fold
from hmrec.runtime.progress import profile_stage
from hmrec.runtime.threads import map_in_threads

_BATCH_SIZE = 1024  # customers
_RANKS_FILE = "ranks.npy"
_SETTINGS_FILE = "lists.json"


def get_retrieval_ranks(fold: Fold) -> RetrievalRanks:
    """Return the rank of each purchase of `fold` in the merged candidate list and in each source's proposals."""
    ground_truth = fold.ground_truth

    def find_ranks(batch_slice: slice) -> Array:
        histories = fold.snapshot.histories(ground_truth.customers[batch_slice])
        retrieved = fold.retrieval(histories, full_proposals=True)
        rankings = retrieved.candidates, *retrieved.proposals.values()
        return np.stack([ground_truth.find_ranks(batch_slice, articles) for articles in rankings])

    def save_ranks(directory: Path) -> None:
        retrieval = fold.sources.fit_retrieval()  # before the threads start
        batch_slices = split_range(len(ground_truth.customers), _BATCH_SIZE)
        np.save(directory / _RANKS_FILE, np.hstack(map_in_threads(find_ranks, batch_slices)))
        (directory / _SETTINGS_FILE).write_text(
            json.dumps({"list_size": retrieval.list_size, "quotas": retrieval.quotas})
        )

    source_key = fold.sources.compute_key()
    end_day = fold.cutoff + fold.experiment.horizon
    key = get_retrieval_ranks, source_key.value, ground_truth.pairs, fold.dataset.get_cutoff_key(end_day)
    with profile_stage("recall"):
        directory = fold.get_or_build("recall", key, save_ranks, source_key.is_persistent)
    settings = json.loads((directory / _SETTINGS_FILE).read_text())
    return RetrievalRanks(np.load(directory / _RANKS_FILE), **settings)
