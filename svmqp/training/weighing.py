"""What rows' weights mean for their costs, the classes' balance, and a target's scale."""

from dataclasses import replace
from typing import Any

import numpy as np

from svmqp.data.arrays import Array
from svmqp.data.examples import Examples
from svmqp.data.weights import weighed_classes
from svmqp.model.steps.scaling import column_moments

# A class is rare if another has more than this many times its weight.
_RARE = 3
# A distance of this many times that between the target's outer deciles is gross. For a normal
# target that is nearly eight deviations.
_GROSS = 3
# Shares of the weight that differ by less than this are equal, whatever the weights' unit.
_ROUNDING = 1e-9


def with_costs(examples: Examples, class_weight: Any) -> Examples:
    """The rows as a loss weighs them: by their own weights, times those of their classes."""
    if class_weight is None:
        return examples
    return replace(examples, weights=weighed_classes(examples.y, examples.weights, class_weight)[2])


def has_rare_class(examples: Examples, class_weight: Any) -> bool:
    """Whether, as a loss weighs them, a class is so outnumbered that it may never be predicted."""
    costs = with_costs(examples, class_weight).weights
    totals = np.bincount(np.unique_inverse(examples.y)[1], costs)
    return bool(totals.max() > _RARE * totals[totals > 0].min())


def gross_distance(examples: Examples) -> float:
    """Only an outlier lies so far from the median target, or from its prediction.

    Each value counts once, so that a target which is mostly 0 has a scale too.
    """
    y, weights = examples.y, examples.weights
    values = np.unique(y if weights is None else y[weights > 0])
    return _GROSS * float(np.ptp(np.quantile(values, [0.1, 0.9]))) or 1.0


def deviation_of(examples: Examples) -> float:
    """The target's weighted standard deviation, without its gross outliers. 1 if it has none."""
    y, weights = examples.y, examples.weights
    usual = abs(y - quantile(y, weights)) <= gross_distance(examples)
    return column_moments(np.where(usual, y, np.nan)[:, None], weights)[1].item() or 1.0


def quantile(values: Array, weights: Array | None, share: float = 0.5) -> float:
    """The least value that has more than this `share` of the weight at or below it."""
    above = min(share + _ROUNDING, 1)
    return float(np.quantile(values, above, weights=weights, method="inverted_cdf"))


def unit_weight(weights: Array | None) -> float:
    """The weight that counts as one row: the mean of those that are not zero."""
    return 1.0 if weights is None else float(weights[weights > 0].mean())
