"""The rankers. All of them score the same candidates from the same feature table."""

from hmrec.rankers.blend import Blend
from hmrec.rankers.estimator import Estimator
from hmrec.rankers.lightgbm import LightGBM
from hmrec.rankers.ranker import Ranker, Training
from hmrec.rankers.sort_by import SortBy
from hmrec.rankers.transformer import Transformer
from hmrec.rankers.unified import Unified

__all__ = ["Blend", "Estimator", "LightGBM", "Ranker", "SortBy", "Training", "Transformer", "Unified"]
