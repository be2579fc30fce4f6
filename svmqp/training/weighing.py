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
# A target is an outlier if it is `_GROSS` times as far from the median as a `_USUAL` share of them
# are. For a normal target that is eight deviations. More than the rest are a tail, not mistakes.
_GROSS = 4
_USUAL = 0.95
# Shares of the weight that differ by less than this are equal, whatever the weights' unit.
_ROUNDING = 1e-9


def weights_of(examples: Examples) -> Array:
    return np.ones(len(examples)) if examples.weights is None else examples.weights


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


def deviation_of(examples: Examples) -> float:
    """The target's weighted standard deviation, without its outliers. 1 if it has none."""
    y = examples.y
    weights = weights_of(examples)
    distances = abs(y - quantile(y, weights))
    # Those at the median are left out, so that a target which is mostly 0 has a scale too.
    others = distances[distances * weights > 0]
    if not len(others):
        return 1.0
    usual = distances <= _GROSS * np.quantile(others, _USUAL, method="lower")
    return column_moments(np.where(usual, y, np.nan)[:, None], weights)[1].item()


def quantile(values: Array, weights: Array | None, share: float = 0.5) -> float:
    """The least value that has more than this `share` of the weight at or below it."""
    above = min(share + _ROUNDING, 1)
    return float(np.quantile(values, above, weights=weights, method="inverted_cdf"))


def unit_weight(examples: Examples) -> float:
    """The weight that counts as one row: the mean of those that are not zero."""
    weights = weights_of(examples)
    return float(weights[weights > 0].mean())
