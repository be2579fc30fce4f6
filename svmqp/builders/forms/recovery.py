"""The plane that a solution α of the dual QP stands for.

A weight under a ridge is its entry of Σ αᵢyᵢxᵢ. The rest follows from complementary slackness: a
term is clear of its margin only if α = 0, and inside it only if α is at its cap.
"""

import numpy as np
import scipy.sparse as sp

from svmqp.data.arrays import TINY, Array
from svmqp.program import Program
from svmqp.program.evaluation import reciprocal

# Sums of caps that differ by this share are equal but for rounding.
_TIE = 1e-9


def plane(program: Program, alpha: Array) -> tuple[Array, float]:
    block = program.block
    w = block.X.combine(alpha * block.y) * reciprocal(program.l2)
    caps, softness = dual_costs(program)
    # Any cap that α is clear of says the same as none.
    caps = np.minimum(caps, 2 * alpha.max() or 1.0)
    if not program.strongly_convex:
        m = block.shortfall(w, 0.0) - softness * alpha
        w[program.l2 == 0] = _without_a_ridge(program, m, caps)
    return w, best_intercept(program, block.shortfall(w, 0.0) - softness * alpha, caps)


def best_intercept(program: Program, m: Array, caps: Array) -> float:
    """The change in b that minimises Σ caps·max(0, m), given each term's shortfall m."""
    y = program.block.y
    return edge(y * m, caps, caps[y > 0].sum()) if program.intercept else 0.0


def dual_costs(program: Program) -> tuple[Array, Array]:
    """Each α's cap, and what its square costs. Both are 0 for a term that has no weight."""
    with np.errstate(all="ignore"):
        return tuple(np.where(program.block.weight > 0, [program.caps, program.softness], 0))


def edge(kinks: Array, caps: Array, mass: float) -> float:
    """The x that minimises Σ caps·max(0, x - kinks) - mass·x; of an interval, its middle.

    A free support vector has its kink there. Without one there is an interval, as in LIBSVM.
    """
    order = np.argsort(kinks)
    below = np.cumsum(caps[order])
    masses = np.clip(mass * (1 + _TIE * np.array([-1, 1])), TINY, below[-1])
    return float(kinks[order[np.searchsorted(below, masses)]].mean())


def _without_a_ridge(program: Program, m: Array, caps: Array) -> Array:
    """Those weights: the multipliers of the limits on Σ αyx, in the dual made linear at α."""
    from scipy.optimize import linprog

    block = program.block
    columns = program.l2 == 0
    pull = sp.csr_array(block.X.matrix)[:, columns].T * block.y
    size = np.abs(m).max() or 1.0
    found = linprog(
        -m / size,
        A_ub=sp.vstack([pull, -pull]),
        b_ub=np.tile(program.l1[columns], 2) / caps.max(),
        A_eq=[block.y * program.intercept],
        b_eq=[0],
        bounds=np.outer(caps / caps.max(), [0, 1]),
    )
    above, below = np.split(found.ineqlin.marginals, 2)
    return size * (below - above)
