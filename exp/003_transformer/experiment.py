"""Every source's candidates, ranked by the Transformer."""

from hmrec.candidates import STANDARD_SOURCES
from hmrec.pipeline import Experiment
from hmrec.rankers import Transformer

experiment = Experiment(
    candidates=STANDARD_SOURCES,
    ranker=Transformer(self_layers=1, cross_layers=1, loss="softmax"),
    list_size=100,
    rerank_size=40,
    train_periods=6,
)
