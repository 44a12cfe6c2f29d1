"""005, with one more source: what goes with the customer's purchases, judged by photos."""

from hmrec.candidates import (
    STANDARD_SOURCES,
    Looks,
)
from hmrec.pipeline import Experiment
from hmrec.rankers import Blend, LightGBM, Transformer

experiment = Experiment(
    candidates=[*STANDARD_SOURCES, Looks(quota=10, photos="timm/resnet18.a1_in1k")],
    ranker=Blend(
        [Transformer(self_layers=0, cross_layers=1, loss="softmax"), LightGBM(trees=250, leaves=31)],
        shortlist=24,
    ),
    list_size=100,
    rerank_size=40,
    train_periods=6,
)
