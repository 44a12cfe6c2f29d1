"""An article's age relative to the customer's history, and its share of repeat buyers of its product."""

from dataclasses import dataclass

import numpy as np

from hmrec import kernels
from hmrec.arrays import Array, divide_or_nan, mark_group_starts
from hmrec.data.histories import Histories
from hmrec.data.snapshot import Snapshot, compute_first_sale_days
from hmrec.data.transactions import deduplicate_baskets
from hmrec.features.base import Columns, Featurizer, create_article_featurizer
from hmrec.features.matching import AttributeMatcher, append_nan

_EARLY_PURCHASE_DAYS = 7  # a purchase is early if the article's age is below this
_EARLY_PURCHASE_DECAY_DAYS = 30
_LOYALTY_WINDOW_DAYS = 60
_SALES_WINDOW_DAYS = 7
_LAUNCH_WINDOW_DAYS = 28
_PRIOR_ROW_COUNT = 3


@dataclass(frozen=True)
class Launches:
    """Columns for new articles. An article's launch is its first sale, and its age is the days since then."""

    def fit(self, snapshot: Snapshot) -> Featurizer:
        """Compute the age and the loyalty of each article of `snapshot`, and return the featurizer."""
        article_ages = snapshot.cutoff - snapshot.compute_once(compute_first_sale_days).astype(np.float32)
        product_codes = snapshot.articles.codes.get("product")
        product_columns = {} if product_codes is None else _compute_product_columns(snapshot, product_codes)
        product_matcher = None if product_codes is None else AttributeMatcher(product_codes)
        featurize_articles = create_article_featurizer(product_columns)

        def featurize(histories: Histories, candidates: Array) -> Columns:
            log_ages = np.log1p(article_ages.take(candidates))
            ages_at_purchase = article_ages[histories.article] - histories.ago
            is_early = ages_at_purchase < _EARLY_PURCHASE_DAYS
            mean_log_ages = histories.mean(np.log1p(ages_at_purchase.clip(min=0)))[:, None]
            log_days_since_visit = np.log1p(histories.nth_last(histories.ago))[:, None]
            columns = featurize_articles(histories, candidates) | {
                "customer_article_age": mean_log_ages,
                "customer_early_share": histories.mean(is_early)[:, None],
                "article_age_gap": log_ages - mean_log_ages,
                "launched_since_visit": log_days_since_visit - log_ages,
            }
            if product_matcher:
                last_matches, previous_matches = product_matcher.find_matches(histories, candidates)
                days_since_product = append_nan(histories.ago).take(last_matches)
                early_weights = is_early * histories.decay(_EARLY_PURCHASE_DECAY_DAYS)
                early_counts = kernels.accumulate_matches(previous_matches, early_weights)
                columns["launched_since_product"] = np.log1p(days_since_product) - log_ages
                columns["product_bought_early"] = early_counts.take(last_matches)
            return columns

        return featurize


def _compute_product_columns(snapshot: Snapshot, product_codes: Array) -> dict[str, Array]:
    """Return the columns, each [articles], that need `product_codes` [articles].

    Loyalty is the share of purchases whose buyer had bought the product on an earlier day.
    """
    transactions = deduplicate_baskets(snapshot.recent(_LOYALTY_WINDOW_DAYS))
    pair_keys = transactions.customer.astype(np.int64) << 32 | product_codes[transactions.article]
    order = np.argsort(pair_keys, kind="stable")
    transactions = transactions[order]
    is_pair_start = mark_group_starts(pair_keys[order])
    is_repeat = transactions.day > transactions.day[is_pair_start][np.cumsum(is_pair_start) - 1]
    is_recent = transactions.day >= snapshot.cutoff - _SALES_WINDOW_DAYS

    def sum_by_product(values: Array) -> Array:
        return np.bincount(product_codes, values)[product_codes]

    product_repeats = sum_by_product(snapshot.per_article(transactions, is_repeat))
    product_loyalty = product_repeats / (sum_by_product(snapshot.per_article(transactions)) + _PRIOR_ROW_COUNT)
    recent_sales = snapshot.per_article(transactions, is_recent)
    recent_repeats = snapshot.per_article(transactions, is_repeat & is_recent)
    first_sale_days = snapshot.compute_once(compute_first_sale_days)
    is_new = (first_sale_days >= snapshot.cutoff - _LAUNCH_WINDOW_DAYS) & (first_sale_days < snapshot.cutoff)
    return {
        "product_loyalty": product_loyalty,
        "buyer_loyalty": (recent_repeats + _PRIOR_ROW_COUNT * product_loyalty) / (recent_sales + _PRIOR_ROW_COUNT),
        "product_sales_7d": divide_or_nan(sum_by_product(recent_sales), recent_sales.sum()),
        "product_launches": sum_by_product(is_new),
    }
