"""An article's popularity in the customer's groups: age band, sales channel, postal code and other attributes."""

from dataclasses import dataclass

import numpy as np

from hmrec import kernels
from hmrec.arrays import Array
from hmrec.data.attributes import AttributeUse
from hmrec.data.histories import Histories
from hmrec.data.schema import MAX_CHANNELS
from hmrec.data.snapshot import Snapshot
from hmrec.data.transactions import Transactions
from hmrec.features.base import Columns, Featurizer
from hmrec.features.sales import WINDOW_DAYS

_PRIOR_UNIT_COUNT = 20  # without it, the only purchase of a small postal area would have a share of 100%
_WINDOW_BITS = 3  # the low bits of a packed (group, article, window) key
_WINDOW_MASK = (1 << _WINDOW_BITS) - 1


@dataclass(frozen=True)
class GroupSales:
    """The candidate's share of the sales to each of the customer's groups, in each of `WINDOW_DAYS`."""

    def fit(self, snapshot: Snapshot) -> Featurizer:
        """Count the recent sales of `snapshot` by group and article, and return the featurizer."""
        transactions = snapshot.recent(WINDOW_DAYS[-1])
        attributes = {"age": snapshot.customers.age_band} | snapshot.customers.get_codes_for_use(AttributeUse.GROUP)
        attributes = {name: codes for name, codes in attributes.items() if codes.any()}
        share_tables = {
            name: _ShareTable(snapshot, transactions, codes[transactions.customer], codes.max())
            for name, codes in attributes.items()
        }
        share_tables["channel"] = _ShareTable(snapshot, transactions, transactions.channel, MAX_CHANNELS + 1)

        def featurize(histories: Histories, candidates: Array) -> Columns:
            groups = {name: codes[histories.customers] for name, codes in attributes.items()}
            groups["channel"] = histories.nth_last(histories.channel, missing=0).astype(np.int32)
            return {
                f"{name}_sales_{days}d": shares
                for name, table in share_tables.items()
                for days, shares in zip(WINDOW_DAYS, table.get_shares(groups[name], candidates), strict=True)
            }

        return featurize


class _ShareTable:
    """Each article's share of each group's purchases in each window. Sparse, since there may be 350,000 groups.

    `groups` [transactions] holds the group of each of `transactions`, from 0 to `max_group`.
    """

    def __init__(self, snapshot: Snapshot, transactions: Transactions, groups: Array, max_group: int) -> None:
        window_indices = np.searchsorted(WINDOW_DAYS, snapshot.cutoff - transactions.day.astype(np.int32))
        keys, counts = np.unique(
            (groups.astype(np.int64) << 32 | transactions.article) << _WINDOW_BITS | window_indices, return_counts=True
        )
        pair_keys, pair_indices = np.unique(keys >> _WINDOW_BITS, return_inverse=True)
        pair_groups = pair_keys >> 32
        self._articles = pair_keys.astype(np.int32)
        self._offsets = np.searchsorted(pair_groups, np.arange(max_group + 2))
        # The extra column stays 0. A failed search returns -1, which selects it.
        self._shares = np.zeros((len(WINDOW_DAYS), len(pair_keys) + 1), dtype=np.float32)
        self._shares[keys & _WINDOW_MASK, pair_indices] = counts
        np.cumsum(self._shares, axis=0, out=self._shares)  # each window contains the shorter ones
        for window_sales in self._shares[:, :-1]:
            window_sales /= (np.bincount(pair_groups, window_sales) + _PRIOR_UNIT_COUNT)[pair_groups]

    def get_shares(self, groups: Array, candidates: Array) -> list[Array]:
        """Return, for each window, the shares of `candidates` [customers, C] in `groups` [customers]."""
        pair_indices = kernels.search_sorted_rows(self._offsets, self._articles, groups, candidates)
        return [shares.take(pair_indices) for shares in self._shares]
