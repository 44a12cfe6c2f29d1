"""The mean of per-buyer values with its standard error and confidence interval, for every command that prints one."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from hmrec.arrays import Array

_SIGNIFICANCE_LEVEL = 0.05
_DIFFERENCE_DECIMALS = 12  # a smaller difference is a rounding error, as from a mean over equal seeds


@dataclass(frozen=True)
class Estimate:
    """A mean over `customer_count` customers. `standard_error` is None for a single customer."""

    mean: float
    standard_error: float | None
    customer_count: int

    def compute_interval(self, comparison_count: int = 1) -> tuple[float, float]:
        """Return the bounds of Student's 95% interval, which are infinite without a standard error.

        With Bonferroni's correction, the level holds for `comparison_count` such intervals together.
        """
        if self.standard_error is None:
            return -math.inf, math.inf
        quantile = float(stdtrit(self.customer_count - 1, 1 - _SIGNIFICANCE_LEVEL / (2 * comparison_count)))
        return self.mean - quantile * self.standard_error, self.mean + quantile * self.standard_error

    def is_significant(self, comparison_count: int = 1) -> bool:
        """Return whether the interval for `comparison_count` excludes zero."""
        low, high = self.compute_interval(comparison_count)
        return not low <= 0 <= high


def estimate_mean(values: Array, periods: Array | None = None, customers: Array | None = None) -> Estimate:
    """Return the mean over periods of the mean of `values`, [rows], which have one row per buyer and period.

    The standard error is clustered by customer, because a customer's rows in several periods are not independent.

    Args:
        periods: The period of each row, [rows]. None means a single period.
        customers: The customer of each row, [rows]. None means that each row has another customer.
    """
    periods = np.zeros(len(values)) if periods is None else periods
    _, period_indices, buyer_counts = np.unique(periods, return_inverse=True, return_counts=True)
    period_means = np.bincount(period_indices, values) / buyer_counts
    residuals = (values - period_means[period_indices]) / (buyer_counts[period_indices] * len(buyer_counts))
    if customers is not None:
        residuals = np.bincount(np.unique(customers, return_inverse=True)[1], residuals)
    customer_count = len(residuals)
    if buyer_counts.max() < 2:
        return Estimate(float(period_means.mean()), None, customer_count)
    variance = np.square(residuals).sum() * customer_count / (customer_count - 1)
    return Estimate(float(period_means.mean()), math.sqrt(variance), customer_count)


def estimate_difference(
    first: Array, second: Array, periods: Array | None = None, customers: Array | None = None
) -> Estimate:
    """Return `estimate_mean` of `second` minus `first`, which are paired by row."""
    return estimate_mean((second - first).round(_DIFFERENCE_DECIMALS), periods, customers)
