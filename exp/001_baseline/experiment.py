"""What the customer bought before, then last week's best sellers."""

from hmrec.candidates import Popular, Repurchase
from hmrec.pipeline import Experiment
from hmrec.rankers import SortBy

experiment = Experiment(
    candidates=[Repurchase(quota=50, decay_days=90, prefer_on_sale=False), Popular(quota=50, days=7)],
    features=[],
    ranker=SortBy(("repurchase", "popular")),
    list_size=100,
)
