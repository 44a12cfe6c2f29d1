"""The `Popular` source: recent best sellers, overall or by age band."""

from dataclasses import dataclass
from typing import Literal

from hmrec.candidates.popularity import EPSILON, compute_age_band_shares, compute_decayed_counts, count_by_age_band
from hmrec.candidates.scores import GroupScorer, Scorer, same_for_all
from hmrec.data.snapshot import Snapshot
from hmrec.settings import Days, Quota, Settings


@dataclass(frozen=True)
class Popular(Settings):
    """Propose the recent best sellers.

    Args:
        quota: The relative share of each candidate list.
        by: "age_band" counts the sales in the customer's age band, and None those of all customers.
        days: The length of the sales window. With None, sales decay exponentially over one horizon.
    """

    quota: Quota = 10
    by: Literal["age_band"] | None = None
    days: Days | None = None

    @property
    def name(self) -> str:
        """The component name, which depends on `by`."""
        return f"popular_by_{self.by}" if self.by else "popular"

    def fit(self, snapshot: Snapshot) -> Scorer:
        """Return a scorer that gives each article its share of the sales in `snapshot`."""
        if self.days:
            counts = count_by_age_band(snapshot, snapshot.recent(self.days))
        else:
            counts = snapshot.compute_once(compute_decayed_counts)
        if not self.by:
            return same_for_all(counts.sum(axis=0) / max(counts.sum(), EPSILON))
        return GroupScorer(compute_age_band_shares(counts), snapshot.customers.age_band)
