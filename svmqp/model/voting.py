"""How the scores of planes, shape (n, planes), choose among classes.

One against one ("ovo") has a plane for each pair of classes, with the later class on its positive
side, and the planes vote. One against the rest ("ovr") has a plane for each class, and the highest
score wins. Two classes have one plane either way.
"""

from functools import lru_cache
from typing import Any

import numpy as np
import scipy.sparse as sp

from svmqp.data.arrays import Array, Indices, Matrix
from svmqp.data.covariance import Covariance
from svmqp.model.planes import spreads

MULTI_CLASS = ("ovo", "ovr")


def pairs(classes: int) -> tuple[Indices, Indices]:
    """The earlier and the later class of each pair: (0, 1), (0, 2), … (1, 2), …"""
    return np.triu_indices(classes, 1)


def plane_count(classes: int, multi_class: str = "ovo") -> int:
    return classes if against_rest(classes, multi_class) else classes * (classes - 1) // 2


def sides(members: Indices, classes: int, multi_class: str = "ovo") -> Array:
    """For rows of these classes, their side of each plane: -1, +1, or 0 if they take no part."""
    if against_rest(classes, multi_class):
        return np.where(members[:, None] == np.arange(classes), 1.0, -1.0)
    return pair_sides(classes)[members].toarray()


def votes(scores: Array, classes: int) -> Any:
    """How many of its pairs each class wins, shape (n, classes)."""
    # If no score is positive, each class beats every later one. A positive score moves one vote.
    return (pair_sides(classes) @ (scores.T > 0)).T + np.arange(classes, dtype=np.int32)[::-1]


def winners(
    scores: Array, classes: int, multi_class: str = "ovo", break_ties: bool = False
) -> Indices:
    """Each row's class. A tied vote goes to the earliest, as in LIBSVM, or by `class_scores`."""
    if classes == 2:
        return (scores[:, 0] > 0).astype(np.intp)
    if break_ties or multi_class == "ovr":
        return class_scores(scores, classes, multi_class).argmax(axis=1)
    return votes(scores, classes).argmax(axis=1)


def class_scores(scores: Array, classes: int, multi_class: str = "ovo") -> Array:
    """A score for each class, shape (n, classes), as scikit-learn's `decision_function` gives.

    One against one, it is the votes plus the class's summed scores, squeezed into ±1/3 so that
    they can break a tie but never outweigh a vote.
    """
    if against_rest(classes, multi_class):
        return scores
    total = (pair_sides(classes) @ scores.T).T
    return votes(scores, classes) + total / (3 * (np.abs(total) + 1))


def closest_contests(
    scores: Array, winner: Indices, noise: Covariance, W: Matrix, classes: int, multi_class: str
) -> tuple[Indices, Array, Array]:
    """Each row's closest rival, the winner's lead over it, and the spread of that lead.

    The closest has the least lead / spread, or for an exact row the least lead.
    """
    rival = np.empty_like(winner)
    lead, spread = np.empty((2, len(winner)))
    for each in np.unique(winner):
        rows = np.flatnonzero(winner == each)
        planes, to_leads = _contests(each, classes, multi_class)
        leads = scores[np.ix_(rows, planes)] @ to_leads.T
        widths = np.zeros(1) if noise.exact else spreads(noise.take(rows), to_leads @ W[planes])
        widths = np.broadcast_to(widths, leads.shape)
        with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
            certainty = np.where(leads == 0, 0.0, leads / widths)
        least = certainty == certainty.min(axis=1, keepdims=True)
        closest = np.where(least, leads, np.inf).argmin(axis=1)
        contest = np.arange(len(rows)), closest
        rival[rows] = closest + (closest >= each)
        lead[rows] = leads[contest]
        spread[rows] = widths[contest]
    return rival, lead, spread


def _contests(winner: int, classes: int, multi_class: str) -> tuple[Indices, sp.csr_array]:
    """The planes that concern a class, and the map from their scores to its leads."""
    if multi_class == "ovr":
        own = sp.eye_array(classes, format="csr")
        rivals = np.delete(np.arange(classes), winner)
        return np.arange(classes), own[np.full(len(rivals), winner)] - own[rivals]
    table = pair_sides(classes)
    places = np.arange(classes)
    row = slice(*table.indptr[winner : winner + 2])
    return table.indices[row], sp.csr_array((table.data[row], places[:-1], places))


def against_rest(classes: int, multi_class: str) -> bool:
    return multi_class == "ovr" and classes > 2


@lru_cache(maxsize=4)  # building it takes longer than predicting a row
def pair_sides(classes: int) -> sp.csr_array:
    """Shape (classes, pairs): -1 for each pair's earlier class, and +1 for its later one."""
    earlier, later = pairs(classes)
    signs = np.repeat(np.array([-1, 1], np.int32), len(later))
    return sp.csr_array((signs, (np.append(earlier, later), np.tile(np.arange(len(later)), 2))))
