"""The main experiment: the Transformer ranks, and LightGBM rescores its best.

Unlike in 003, past purchases do not attend to each other: that costs time and has added nothing.
"""

from hmrec.candidates import STANDARD_SOURCES
from hmrec.pipeline import Experiment
from hmrec.rankers import Blend, LightGBM, Transformer

experiment = Experiment(
    candidates=STANDARD_SOURCES,
    ranker=Blend(
        [Transformer(self_layers=0, cross_layers=1, loss="softmax"), LightGBM(trees=250, leaves=31)],
        shortlist=24,
    ),
    list_size=100,
    rerank_size=40,
    train_periods=6,
)
