"""The built-in features. One definition of each serves training, prediction and every ranker."""

from hmrec.features.affinity import Affinity
from hmrec.features.base import Columns, Feature, Featurizer, create_article_featurizer
from hmrec.features.baskets import Baskets
from hmrec.features.buyers import Buyers
from hmrec.features.events import EventCounts
from hmrec.features.from_frame import FrameFeature
from hmrec.features.group_sales import GroupSales
from hmrec.features.habits import Habits
from hmrec.features.history import History
from hmrec.features.launches import Launches
from hmrec.features.prices import Prices
from hmrec.features.sales import Sales
from hmrec.features.segment_sales import SegmentSales
from hmrec.features.shared_values import SharedValues
from hmrec.features.side_file import SideFile

STANDARD_FEATURES: tuple[Feature, ...] = (
    History(),
    Affinity(),
    Sales(),
    GroupSales(),
    SegmentSales(),
    Prices(),
    Buyers(),
    Habits(),
    Launches(),
    Baskets(),
    EventCounts(),
    SharedValues(),
)

__all__ = [
    "STANDARD_FEATURES",
    "Affinity",
    "Baskets",
    "Buyers",
    "Columns",
    "EventCounts",
    "Feature",
    "Featurizer",
    "FrameFeature",
    "GroupSales",
    "Habits",
    "History",
    "Launches",
    "Prices",
    "Sales",
    "SegmentSales",
    "SharedValues",
    "SideFile",
    "create_article_featurizer",
]
