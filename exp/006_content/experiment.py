"""005, with photos and descriptions in Item2Vec's vectors, and a quota for articles that have hardly sold."""

from hmrec.candidates import (
    COUNTED_SOURCES,
    Item2Vec,
    RareArticles,
)
from hmrec.pipeline import Experiment
from hmrec.rankers import Blend, LightGBM, Transformer

item2vec = Item2Vec(quota=30, dim=64, photos="timm/resnet18.a1_in1k", texts="Xenova/all-MiniLM-L6-v2")

experiment = Experiment(
    candidates=[*COUNTED_SOURCES, item2vec, RareArticles(item2vec, quota=5, below=5)],
    ranker=Blend(
        [Transformer(self_layers=0, cross_layers=1, loss="softmax"), LightGBM(trees=250, leaves=31)],
        shortlist=24,
    ),
    list_size=100,
    rerank_size=40,
    train_periods=6,
)
