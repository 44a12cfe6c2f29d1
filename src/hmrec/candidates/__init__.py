"""Candidate sources: each proposes articles for a customer, and scores the candidates of all sources."""

from hmrec.candidates.bought_together import BoughtTogether
from hmrec.candidates.ease import Ease
from hmrec.candidates.forecast import Forecast
from hmrec.candidates.from_frame import FrameSource
from hmrec.candidates.item2vec import Item2Vec
from hmrec.candidates.looks import Looks
from hmrec.candidates.next_purchases import NextPurchases
from hmrec.candidates.popular import Popular
from hmrec.candidates.rare import RareArticles
from hmrec.candidates.recent_events import RecentEvents
from hmrec.candidates.repurchase import Repurchase, Siblings
from hmrec.candidates.scores import Scorer, Scores, Source, SparseScores, same_for_all

# The standard sources that are computed from transaction counts, without training embeddings.
COUNTED_SOURCES: tuple[Source, ...] = (
    Repurchase(quota=40),
    RecentEvents(quota=100),
    Siblings(quota=10),
    Popular(quota=5),
    Popular(quota=10, by="age_band"),
    Forecast(quota=20),
    BoughtTogether(quota=10),
    BoughtTogether(quota=10, within="customer"),
    Ease(quota=10),
    NextPurchases(quota=20),
    NextPurchases(quota=20, by="product"),
)
# The sources of experiment 003 and later ones.
STANDARD_SOURCES: tuple[Source, ...] = (*COUNTED_SOURCES, Item2Vec(quota=30))

__all__ = [
    "COUNTED_SOURCES",
    "STANDARD_SOURCES",
    "BoughtTogether",
    "Ease",
    "Forecast",
    "FrameSource",
    "Item2Vec",
    "Looks",
    "NextPurchases",
    "Popular",
    "RareArticles",
    "RecentEvents",
    "Repurchase",
    "Scorer",
    "Scores",
    "Siblings",
    "Source",
    "SparseScores",
    "same_for_all",
]
