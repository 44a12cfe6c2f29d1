"""Item2Vec alone: the retrieval stage's own top 12."""

from hmrec.candidates import Item2Vec
from hmrec.pipeline import Experiment
from hmrec.rankers import SortBy

experiment = Experiment(
    candidates=[Item2Vec(dim=64)],
    features=[],
    ranker=SortBy(("item2vec",)),
    list_size=100,
)
