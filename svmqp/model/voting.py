"""Several classes, one against one: a plane for each pair, and a vote.

`scores` has shape (n, pairs), and is positive for the later class of a pair.
"""

import numpy as np

from svmqp.data.arrays import Array, Indices


def pairs(classes: int) -> tuple[Indices, Indices]:
    """The earlier and the later class of each pair: (0, 1), (0, 2), … (1, 2), …"""
    earlier, later = np.triu_indices(classes, 1)
    return earlier, later


def sides(classes: int) -> Array:
    """Each class's side of each plane, -1 or +1, or 0 if it takes no part: (classes, pairs)."""
    earlier, later = pairs(classes)
    each = np.arange(classes)[:, None]
    return 1.0 * (each == later) - (each == earlier)


def votes(scores: Array, classes: int) -> Array:
    """How many contests each class wins, shape (n, classes)."""
    return (np.where(scores > 0, 1.0, -1.0) @ sides(classes).T + classes - 1) / 2


def winners(scores: Array, classes: int) -> Indices:
    """The class with the most votes. As in LIBSVM, a tie goes to the earliest."""
    return votes(scores, classes).argmax(axis=1)


def class_scores(scores: Array, classes: int) -> Array:
    """The votes, plus each class's summed scores squeezed into ±1/3, shape (n, classes)."""
    total = scores @ sides(classes).T
    return votes(scores, classes) + total / (3 * (np.abs(total) + 1))


def closest_contests(scores: Array, spreads: Array, side: Array) -> Indices:
    """Each row's plane with the least side · score / spread, or for exact rows side · score."""
    lead = np.where(side == 0, np.inf, side * scores)
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        certainty = np.where(lead == 0, 0.0, lead / spreads)
    return np.lexsort((lead, certainty))[:, 0]
