"""Newton's method on a kernel's coefficients β, for a smooth loss of exact rows.

Let c be each point's Σ α·y at the current scores, and W its curvature. Newton's step solves

    (K + 1/W) Δβ + Δb = (c - β) / W        Σ Δβ = 0

which is a weighted kernel ridge regression (Zhu and Hastie, 2005). The same system with a short
factor of K in its place gives the first guess, and preconditions conjugate gradients.
"""

from collections.abc import Iterator
from functools import partial

import numpy as np

from svmqp.data.arrays import TINY, Array
from svmqp.data.rows import DenseRows
from svmqp.kernels import cholesky
from svmqp.program import Program
from svmqp.program.evaluation import term_derivatives
from svmqp.proof.candidate import Candidate
from svmqp.solvers.newton.descent import MAX_STEPS
from svmqp.solvers.numerics.linear_systems import MAX_SIDE, conjugate_gradients, newton_system
from svmqp.solvers.reductions.kernel_factor import distinct_points
from svmqp.solvers.run import Run

# A factor of this rank costs about as much as the products with K that it leaves to be taken.
_RANK = 400


def solve(program: Program, run: Run) -> Iterator[Candidate]:
    """A step is halved until it lowers the objective. One that gains little ends in a candidate."""
    block = program.block
    space = distinct_points(program)[0]
    n = block.shape[1]
    points = np.arange(n)
    times = space.gram(points).dot if n <= MAX_SIDE else space.scores
    factor = cholesky.of_points(space, points, _RANK).high
    factorise = newton_system(DenseRows(factor), np.full(n, float(program.intercept)), run)
    ridge = np.ones(factor.shape[1])

    def step(u: Array) -> Array:
        terms = term_derivatives(program.loss, u, 0.0, block)[0]
        c, W = block.X.combine(program.to_alpha(np.array([terms.by_m * block.y, terms.curvature])))
        W += TINY**0.5
        inexact = partial(factorise(W, ridge), 0 * ridge, 0.0)
        on_factor, db, delta = inexact((c - u[:-1]) / W)
        more, shift = conjugate_gradients(
            lambda v: v / W + times(v), inexact, factor @ on_factor - times(delta), run
        )
        return np.append(delta + more, db + shift)

    u = np.zeros(n + 1)
    value = program.objective(u[:-1], 0.0)
    while not run.exhausted and run.iterations < MAX_STEPS:
        run.count("newton", u)
        before = value
        # A large C magnifies the gap, so steps still help when their gain is lost in rounding.
        delta = step(u)
        u = u + delta
        while (value := program.objective(u[:-1], u[-1])) > before * (1 + run.tol) and delta.any():
            delta /= 2
            u -= delta
        if value > before * (1 - run.tol) or run.exhausted:
            yield Candidate(u[:-1], u[-1])
