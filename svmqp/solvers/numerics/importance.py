"""A few of many terms with errors, drawn and reweighted so that they have nearly their Hessian.

A term is drawn with a chance in proportion to its curvature. So the stiff ones, whose errors are
small and whose kinks are near, all count, and a sample stands for the gentle rest.
"""

from dataclasses import replace

import numpy as np

from svmqp.data.arrays import Array, Indices
from svmqp.program import Program

# A Hessian from this many terms a feature is good to the root of its reciprocal.
TERMS_A_FEATURE = 100
# Each round sets aside the terms that are sure to be drawn. Few stand out after these.
_ROUNDS = 3


def curving_terms(program: Program, slopes: list[Array]) -> Program:
    """The program on the drawn terms. `slopes` are an `Evaluation`'s."""
    block, count = program.block, TERMS_A_FEATURE * program.samples.shape[1]
    slope = np.concatenate(slopes)
    if program.loss.kappa is None:  # an averaged loss curves in m by as much as r/s
        chance = _chances(slope, count)
    else:  # a robust one is stiff at its kink, and past it has the gentle curvature of s
        past = block.weight * slope
        chance = np.maximum(_chances(past, count), _chances(past * (1 - slope), count))
    drawn, boost = draw(chance)
    if not len(drawn):
        return program
    kept = block.take(drawn)
    return replace(program, samples=replace(kept, weight=kept.weight * boost))


def draw(chance: Array) -> tuple[Indices, Array]:
    """The terms at which the running sum of the chances passes k + ½, and 1/chance for each.

    A chance above 1 counts as 1, and the NaN of an overflow as 0.
    """
    chance = np.minimum(np.fmax(chance, 0), 1)
    running = np.cumsum(chance)
    drawn = np.searchsorted(running, np.arange(0.5, running[-1:].sum()))
    return drawn, 1 / chance[drawn]


def _chances(sizes: Array, count: int) -> Array:
    """size / level, at about the level where those under it add up to `count` levels."""
    level = sizes.sum() / count
    for _ in range(_ROUNDS * (sizes.max() > level)):
        level, before = sizes @ (sizes < level) / count, level
        if level > before / 2:
            break
    return sizes / level if level else 1.0 * (sizes > 0)
