"""Fits and loads a `Cascade`. Its directory is the ranker's, with the pre-ranker and the calibration added."""

import json
from dataclasses import replace
from pathlib import Path
from statistics import fmean

import numpy as np

from hmrec.arrays import Array, split_range
from hmrec.cache.store import copy_entry
from hmrec.components import FollowsSurges, iter_components
from hmrec.features.table import get_queries_per_batch
from hmrec.pipeline.cascade import Cascade
from hmrec.pipeline.column_order import load_model
from hmrec.pipeline.fold import Fold
from hmrec.pipeline.likely_buyers import sample_likely_buyers
from hmrec.pipeline.training import TrainingFolds
from hmrec.rankers.calibration import FORECAST_COLUMN, FORECAST_SOURCE, compute_demand_offsets, fit_logit_scale
from hmrec.rankers.pre_ranker import PreRanker
from hmrec.runtime.progress import logger, profile_stage
from hmrec.runtime.threads import map_in_threads
from hmrec.settings import get_component_name

_PRE_RANKER_DIRECTORY = "pre_ranker"
_CALIBRATION_FILE = "calibration.json"
_SCALE_QUERY_COUNT = 1024
_DEMAND_QUERY_COUNT = 4096


def save_cascade(training: TrainingFolds, ranker_directory: Path, directory: Path) -> None:
    """Complete the ranker in `ranker_directory`, which was fitted on `training`, to a cascade in `directory`."""
    fold = training.target
    copy_entry(ranker_directory, directory)
    if fold.experiment.uses_pre_ranker:
        copy_entry(training.fit_pre_ranker(), directory / _PRE_RANKER_DIRECTORY)
    if not _get_calibration_strength(fold):
        return
    if FORECAST_SOURCE not in fold.sources.stores:
        logger.info(f"follow_surges has no effect: the experiment has no candidate source '{FORECAST_SOURCE}'")
        return
    with profile_stage("calibrate"):
        cascade = load_cascade(fold, directory)
        sample = training.sample_queries(_SCALE_QUERY_COUNT)
        logit_scale = fit_logit_scale(sample, cascade.apply_ranker(sample.take(slice(None))))
        articles, offsets = _fit_offsets(fold, cascade, logit_scale)
    calibration = {"logit_scale": logit_scale, "articles": articles.tolist(), "offsets": offsets.tolist()}
    (directory / _CALIBRATION_FILE).write_text(json.dumps(calibration))


def load_cascade(fold: Fold, directory: Path) -> Cascade:
    """Return the cascade in `directory`, for scoring `fold`. For a later input, its offsets are fitted again."""
    experiment = fold.experiment
    cascade = Cascade(
        get_component_name(experiment.ranker),
        load_model(experiment.ensemble, directory, fold.snapshot.articles),
        PreRanker.load(directory / _PRE_RANKER_DIRECTORY, experiment.rerank_size or experiment.list_size),
    )
    if not (directory / _CALIBRATION_FILE).is_file():
        return cascade
    calibration = json.loads((directory / _CALIBRATION_FILE).read_bytes())
    articles, values = calibration["articles"], calibration["offsets"]
    if fold.saved_state and not fold.saved_state.is_current:
        articles, values = _fit_offsets(fold, cascade, calibration["logit_scale"])
    offsets = np.zeros(len(fold.snapshot.articles), dtype=np.float32)
    offsets[articles] = values
    return replace(cascade, offsets=offsets)


def _get_calibration_strength(fold: Fold) -> float:
    """Return the fraction of the ranker's models, such as a blend's members, that have `follow_surges` on."""
    models = [model for model in iter_components(fold.experiment.ranker) if isinstance(model, FollowsSurges)]
    return fmean(model.follow_surges for model in models) if models else 0.0


def _fit_offsets(fold: Fold, cascade: Cascade, logit_scale: float) -> tuple[Array, Array]:
    """Return the articles and score offsets that calibrate `cascade`, whose logits are `logit_scale * scores`."""
    histories, query_weights = sample_likely_buyers(fold.snapshot, _DEMAND_QUERY_COUNT)

    def score_batch(batch_slice: slice) -> tuple[Array, Array, Array]:
        batch_histories = histories.take(np.arange(batch_slice.start, batch_slice.stop))
        source_table, featurize = fold.build_source_table(batch_histories, fold.retrieval(batch_histories))
        logits = logit_scale * cascade.compute_scores(source_table, featurize)
        return source_table.candidates, logits, source_table.column(FORECAST_COLUMN)

    fold.features.fit()  # before the threads start
    batch_slices = split_range(len(histories), get_queries_per_batch(fold.retrieval.list_size))
    candidates, logits, forecasts = map(np.concatenate, zip(*map_in_threads(score_batch, batch_slices), strict=True))
    articles, offsets = compute_demand_offsets(candidates, logits, forecasts, query_weights)
    return articles, offsets * _get_calibration_strength(fold) / logit_scale
