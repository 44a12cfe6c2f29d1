"""The candidates and features of 003, ranked by LightGBM."""

from hmrec.candidates import STANDARD_SOURCES
from hmrec.pipeline import Experiment
from hmrec.rankers import LightGBM

experiment = Experiment(
    candidates=STANDARD_SOURCES,
    ranker=LightGBM(trees=250, leaves=31),
    list_size=100,
    rerank_size=40,
    train_periods=6,
)
