"""A digest that shows whether a run and a backtest come from the same experiment, and may share a result directory."""

import numpy as np

from hmrec.arrays import find_top_k
from hmrec.cache.keys import compute_digest
from hmrec.components import contains_custom
from hmrec.data.schema import K
from hmrec.pipeline.fold import Fold

_PROBE_TRANSACTION_COUNT = 256
_PROBE_ARTICLE_COUNT = 100


def compute_output_digest(fold: Fold) -> str:
    """Return a digest of the output of the sources and features of `fold`.

    If a custom component has no digest, the custom components are evaluated on the latest buyers and the best sellers.
    """
    source_key = fold.sources.compute_key()
    feature_key = fold.features.compute_key()
    outputs = [fold.snapshot.key, source_key.value, feature_key.value]
    if not (source_key.is_persistent and feature_key.is_persistent):
        outputs += _probe_custom_components(fold)
    return compute_digest(outputs)


def _probe_custom_components(fold: Fold) -> list[object]:
    experiment, snapshot = fold.experiment, fold.snapshot
    histories = snapshot.histories(np.unique(snapshot.log.customer[-_PROBE_TRANSACTION_COUNT:]))
    best_sellers = find_top_k(snapshot.sales(snapshot.horizon), min(_PROBE_ARTICLE_COUNT, experiment.list_size))
    candidates = np.tile(best_sellers.astype(np.int32), (len(histories), 1))
    outputs: list[object] = []
    for source in filter(contains_custom, experiment.candidates):
        scores = fold.get_scorer(source)(histories)
        outputs += [scores.top(K), scores.columns(candidates)]
    outputs.append(fold.features.compute_columns(histories, candidates, experiment.custom_feature_indices))
    return outputs
