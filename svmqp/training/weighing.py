"""What rows' weights mean for their costs, a target's deviation, and the count of rows."""

from dataclasses import replace
from typing import Any

from svmqp.data.arrays import Array
from svmqp.data.examples import Examples
from svmqp.data.weights import weighed_classes
from svmqp.model.steps.scaling import column_moments


def with_costs(examples: Examples, class_weight: Any) -> Examples:
    """The rows as a loss weighs them: by their own weights, times those of their classes."""
    if class_weight is None:
        return examples
    return replace(examples, weights=weighed_classes(examples.y, examples.weights, class_weight)[2])


def deviation_of(examples: Examples) -> float:
    """The target's weighted standard deviation."""
    return column_moments(examples.y[:, None], examples.weights)[1].item()


def unit_weight(weights: Array | None) -> float:
    """The weight that counts as one row.

    Weights count as repeats, so it is 1, unless they are shares that add up to fewer than the
    rows. Then it is the mean of those that are not zero.
    """
    return 1.0 if weights is None else min(float(weights[weights > 0].mean()), 1.0)
