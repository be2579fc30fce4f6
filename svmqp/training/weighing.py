"""What rows' weights mean for a target's deviation, and for the count of rows."""

from svmqp.data.arrays import Array
from svmqp.model.steps.scaling import column_moments


def deviation_of(target: Array, weights: Array | None) -> float:
    """The target's weighted standard deviation."""
    return column_moments(target[:, None], weights)[1].item()


def unit_weight(weights: Array | None) -> float:
    """The weight that counts as one row.

    Weights count as repeats, so it is 1, unless they are shares that add up to fewer than the
    rows. Then it is the mean of those that are not zero.
    """
    return 1.0 if weights is None else min(float(weights[weights > 0].mean()), 1.0)
