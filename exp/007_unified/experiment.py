"""One network for new and returning customers."""

from hmrec.candidates import STANDARD_SOURCES
from hmrec.pipeline import Experiment
from hmrec.rankers import Unified

experiment = Experiment(
    candidates=STANDARD_SOURCES,
    ranker=Unified(blocks=1, loss="softmax"),
    list_size=100,
    rerank_size=40,
    train_periods=6,
    hide_histories=0.1,
)
