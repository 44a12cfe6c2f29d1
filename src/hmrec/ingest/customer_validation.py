"""Validates that the customer ids of the transactions identify individuals, and match the sample submission."""

import json

import numpy as np
import polars as pl

from hmrec.arrays import Array, split_range
from hmrec.data import schema
from hmrec.data.shop_config import IGNORE_CUSTOMERS_KEY, ShopConfig
from hmrec.errors import UserError
from hmrec.io.table_spec import CONFIG_FILE_NAME

_MIN_OVERLAP_RATIO = 0.1  # a smaller overlap with the sample submission is an error
_WARNING_OVERLAP_RATIO = 0.5  # a smaller overlap is logged
# A shared guest id must exceed both thresholds, because with few buyers every customer has a high ratio.
_SHARED_ID_MIN_RATIO = 0.05  # of all transactions
_SHARED_ID_MIN_FACTOR = 8  # times the mean transaction count of the other buyers
_BATCH_ROWS = 1 << 20


def validate_sample_submission(
    config: ShopConfig, customer_ids: pl.Series, transaction_counts: Array, submission_indices: Array
) -> list[str]:
    """Raise a UserError if almost no customers of the sample submission have transactions.

    The overlap is relative to the smaller of the two sets of customers, since either may be a subset of the other.

    Args:
        config: The input's configuration.
        customer_ids: All customer ids, shape [customers].
        transaction_counts: The transaction count of each customer, shape [customers].
        submission_indices: The sample submission's customers, as indices into `customer_ids`.

    Returns:
        A log message if the overlap is low but acceptable, and otherwise an empty list.
    """
    path = config.find_path(schema.SAMPLE_SUBMISSION)
    if not path:
        return []
    overlap_count = np.count_nonzero(transaction_counts[submission_indices])
    overlap_ratio = overlap_count / min(len(submission_indices), int(np.count_nonzero(transaction_counts)))
    if overlap_count:
        problem = f"only {overlap_count:,} of its {len(submission_indices):,} customers have transactions"
    else:
        problem = "none of its customers has transactions"
    if overlap_ratio < _MIN_OVERLAP_RATIO:
        unmatched_id = customer_ids[int(submission_indices[transaction_counts[submission_indices].argmin()])]
        buyer_id = customer_ids[int(transaction_counts.argmax())]
        raise UserError(
            f"{path}: {problem}, so all would get the same recommendations. It has ids such as '{unmatched_id}', but "
            f"the transactions have ids such as '{buyer_id}'. Use tables with the same ids, or remove this file."
        )
    if overlap_ratio < _WARNING_OVERLAP_RATIO:
        return [f"{path.name}: {problem}. Check that both tables use the same id format."]
    return []


def validate_customers(
    config: ShopConfig, customer_ids: pl.Series, transaction_counts: Array, customers: Array, days: Array
) -> list[str]:
    """Raise a UserError if a customer has more than MAX_HISTORY transactions.

    Args:
        config: The input's configuration.
        customer_ids: All customer ids, shape [customers].
        transaction_counts: The transaction count of each customer, shape [customers].
        customers: The customer index of each transaction, shape [transactions].
        days: The day of each transaction, shape [transactions].

    Returns:
        Log messages if one id seems to be shared by all guests, or the ids seem to be order ids.
    """
    top_customer_id = customer_ids[int(transaction_counts.argmax())]
    max_count = int(transaction_counts.max())
    advice = (
        f"If all guests share that id, set {IGNORE_CUSTOMERS_KEY} = "
        f"[{json.dumps(top_customer_id, ensure_ascii=False)}] under [transactions] in {CONFIG_FILE_NAME}."
    )
    if max_count > schema.MAX_HISTORY:
        raise UserError(
            f"{config.find_path(config.transactions)}: customer '{top_customer_id}' has {max_count:,} purchases; "
            f"the limit is {schema.MAX_HISTORY:,}. {advice}"
        )
    notes = []
    other_buyer_count = max(1, int(np.count_nonzero(transaction_counts)) - 1)
    other_mean_count = (len(days) - max_count) / other_buyer_count
    if max_count >= max(_SHARED_ID_MIN_RATIO * len(days), _SHARED_ID_MIN_FACTOR * other_mean_count):
        notes.append(f"Customer '{top_customer_id}' has {max_count / len(days):.0%} of the purchases. {advice}")
    if not _has_returning_customer(customers, days, len(customer_ids)):
        notes.append(
            "No buyer has a history: each id has transactions on one day only, so recommendations cannot be "
            f"personalized. If these are order ids, set `customer` to the customer column under [transactions] in "
            f"{CONFIG_FILE_NAME}."
        )
    return notes


def _has_returning_customer(customers: Array, days: Array, customer_count: int) -> bool:
    """Return whether any customer has transactions on two different days. Usually the first batch decides."""
    reference_days = np.full(customer_count, -1, dtype=days.dtype)  # any one day of each customer seen so far
    for batch_slice in split_range(len(days), _BATCH_ROWS):
        buyers = customers[batch_slice]
        reference_days[buyers] = np.where(reference_days[buyers] < 0, days[batch_slice], reference_days[buyers])
        if (reference_days[buyers] != days[batch_slice]).any():
            return True
    return False
