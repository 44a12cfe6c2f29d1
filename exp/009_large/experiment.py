"""The run for the leaderboard, whatever it costs: longer lists, more weeks, and more and larger models."""

from hmrec.candidates import COUNTED_SOURCES, Item2Vec
from hmrec.pipeline import Experiment
from hmrec.rankers import Blend, LightGBM, Transformer

experiment = Experiment(
    candidates=[*COUNTED_SOURCES, Item2Vec(quota=40, max_steps=300)],
    ranker=Blend(
        [
            Transformer(width=128, self_layers=0, sampled=60, epochs=4, learning_rate=0.002),
            Transformer(self_layers=0, epochs=3),
            LightGBM(trees=450, leaves=63, learning_rate=0.06, feature_fraction=0.15),
            LightGBM(trees=400, negatives=30),
        ],
        shortlist=40,
    ),
    list_size=150,
    rerank_size=60,
    train_periods=10,
)
