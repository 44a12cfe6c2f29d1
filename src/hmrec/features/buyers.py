"""Statistics of an article's recent buyers, and the customer's distance from them."""

from dataclasses import dataclass

import numpy as np

from hmrec.arrays import Array, divide_or_nan, mark_group_starts
from hmrec.data.histories import Histories
from hmrec.data.snapshot import Snapshot
from hmrec.data.transactions import deduplicate_baskets
from hmrec.features.base import Columns, Featurizer, create_article_featurizer

_WINDOW_DAYS = 120
_PRIOR_ROW_COUNT = 5  # shrinks the means of a rarely sold article toward the global mean


@dataclass(frozen=True)
class Buyers:
    """The age, activity, channel and repeat rate of the candidate's buyers."""

    def fit(self, snapshot: Snapshot) -> Featurizer:
        """Aggregate the recent buyers of each article of `snapshot`, and return the featurizer."""
        transactions = deduplicate_baskets(snapshot.recent(_WINDOW_DAYS))
        basket_counts = snapshot.per_article(transactions)

        def compute_smoothed_means(values: Array) -> Array:
            """Return [articles]: the mean of `values` [transactions], ignoring NaN."""
            is_valid = ~np.isnan(values)
            values = np.where(is_valid, values, 0)
            prior_sum = _PRIOR_ROW_COUNT * divide_or_nan(values.sum(), is_valid.sum())
            sums = snapshot.per_article(transactions, values) + prior_sum
            return sums / (snapshot.per_article(transactions, is_valid) + _PRIOR_ROW_COUNT)

        ages = snapshot.customers.age[transactions.customer]
        pair_keys = np.sort(transactions.customer.astype(np.int64) << 32 | transactions.article)
        buyer_counts = np.bincount(  # the cast to int32 keeps the article bits
            pair_keys[mark_group_starts(pair_keys)].astype(np.int32), minlength=len(snapshot.articles)
        )
        repeat_counts = basket_counts - buyer_counts
        basket_indices = np.cumsum(mark_group_starts(transactions.day, transactions.customer)) - 1
        mean_ages = compute_smoothed_means(ages)
        article_columns = {
            "buyer_age": mean_ages,
            "buyer_age_spread": np.sqrt(compute_smoothed_means((ages - mean_ages[transactions.article]) ** 2)),
            "buyer_activity": compute_smoothed_means(np.log(np.bincount(transactions.customer)[transactions.customer])),
            "buyer_basket_size": compute_smoothed_means(np.log(np.bincount(basket_indices)[basket_indices])),
            "first_channel_share": compute_smoothed_means(transactions.channel == 1),
            "repeat_rate": repeat_counts / (basket_counts + _PRIOR_ROW_COUNT),
            "units_a_basket": divide_or_nan(snapshot.sales(_WINDOW_DAYS), basket_counts),
        }
        for level, codes in snapshot.articles.get_attribute_codes("type").items():
            repeat_rates = divide_or_nan(np.bincount(codes, repeat_counts), np.bincount(codes, basket_counts))
            article_columns[f"{level}_repeat_rate"] = repeat_rates[codes]
        featurize_articles = create_article_featurizer(article_columns)

        def featurize(histories: Histories, candidates: Array) -> Columns:
            columns = featurize_articles(histories, candidates)
            age_gaps = snapshot.customers.age[histories.customers, None] - columns["buyer_age"]
            # Estimated from the purchases, so it is also available where the customer's age is missing.
            inferred_ages = histories.mean(mean_ages[histories.article])[:, None]
            channel_shares = histories.mean(histories.channel == 1)[:, None]
            return columns | {
                "age_gap": age_gaps,
                "age_gap_in_spreads": np.abs(age_gaps) / (columns["buyer_age_spread"] + 1),
                "taste_age_gap": inferred_ages - columns["buyer_age"],
                "channel_gap": np.abs(channel_shares - columns["first_channel_share"]),
            }

        return featurize
