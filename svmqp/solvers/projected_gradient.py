"""Accelerated projected gradient: on the dual of the plain hinge, and on the primal otherwise."""

from collections.abc import Callable, Iterator
from itertools import islice

import numpy as np

from svmqp.data.arrays import Array
from svmqp.program import Program
from svmqp.program.evaluation import evaluate
from svmqp.proof.candidate import Candidate, Listed, Predicted
from svmqp.solvers.numerics.hinge_dual import (
    best_intercept,
    estimated_gap,
    project_multipliers,
    starting_multipliers,
)
from svmqp.solvers.numerics.multilevel import SHRINK, is_smooth
from svmqp.solvers.run import Run

_STEPS_BETWEEN_CHECKS = 10
_MAX_STEPS = 30_000
_MAX_CELLS_READ = 3e10


def solve(program: Program, run: Run) -> Iterator[Candidate]:
    block = program.block
    steps = np.clip(_MAX_CELLS_READ / (block.X.cells + block.noise.cells), 500, _MAX_STEPS)
    checkpoints = (_dual if program.piecewise_linear else _primal)(program, run)
    best, best_gap, aim = None, np.inf, run.tol / 2
    for candidate, gap in islice(checkpoints, int(steps) // _STEPS_BETWEEN_CHECKS):
        run.count(gap, iterations=0)
        if best is None or gap <= best_gap:
            best, best_gap = candidate, gap
        if run.exhausted:
            break
        if gap <= aim:
            yield candidate
            aim = gap / 4
    assert best is not None
    yield best


def accelerate(
    gradient: Callable[[Array], Array], project: Callable[[Array], Array], x: Array, run: Run
) -> Iterator[Array]:
    """Nesterov's method, which gives its point every few steps.

    The step length backtracks, and the momentum restarts when it points uphill.
    """
    ahead, momentum, stiffness = x, 1.0, 1.0
    while True:
        for _ in range(_STEPS_BETWEEN_CHECKS):
            if run.exhausted:
                break
            run.count()
            slope = gradient(ahead)
            stiffness *= 0.9
            for _ in range(100):
                new = project(ahead - slope / stiffness)
                move = new - ahead
                seen = (gradient(new) - slope) @ move / (move @ move)
                if not seen > stiffness:
                    break
                stiffness = max(seen, 2 * stiffness)
            if move @ (new - x) < 0:
                momentum = 1.0
            previous, momentum = momentum, (1 + np.sqrt(1 + 4 * momentum**2)) / 2
            x, ahead = new, new + (previous - 1) / momentum * (new - x)
        yield x


def _dual(program: Program, run: Run) -> Iterator[tuple[Candidate, float]]:
    """Maximise Σα - ½‖w‖², where w is Σαyx clipped to its box, over the feasible α."""
    block = program.block

    def plane(alpha: Array) -> Array:
        return program.clip(block.X.combine(alpha * block.y))

    def gradient(alpha: Array) -> Array:
        return -block.shortfall(plane(alpha), 0.0)

    def project(alpha: Array) -> Array:
        return project_multipliers(program, alpha)

    for alpha in accelerate(gradient, project, project(starting_multipliers(program, run)), run):
        w = plane(alpha)
        m = block.shortfall(w, 0.0)
        b = best_intercept(program, m)
        a = Listed(block.index, alpha / (program.alpha_scale * block.weight))
        yield Candidate(w, b, a), estimated_gap(program, w, m - block.y * b, alpha)


def _primal(program: Program, run: Run) -> Iterator[tuple[Candidate, float]]:
    """Minimise the smoothed objective over a box, and sharpen it whenever the smoothing dominates.

    The box is the user's, cut down to |wⱼ| ≤ sqrt(2·objective), which the optimum satisfies.
    """
    block, d = program.block, program.samples.shape[1]
    cost = program.C * block.weight
    # One step length suits all coordinates once each is measured in its own curvature.
    unit = np.sqrt(
        np.append(1 + block.X.column_squares(cost) + block.noise.sum_diagonal(cost), cost.sum())
    )
    u = (
        np.zeros(d + 1)
        if run.start is None
        else np.append(run.start.w, run.start.b * program.intercept)
    )
    u[:-1] = program.clip(u[:-1])
    smoothing = 1.0 if run.start is None else 0.01
    radius = np.sqrt(2 * evaluate(program, u, smoothing).value)

    def gradient(x: Array) -> Array:
        return evaluate(program, x / unit, smoothing).gradient / unit

    def project(x: Array) -> Array:
        return np.append(
            program.clip(np.clip(x[:-1] / unit[:-1], -radius, radius)) * unit[:-1], x[-1]
        )

    while True:
        for x in accelerate(gradient, project, u * unit, run):
            u = x / unit
            w, here = u[:-1], evaluate(program, u, smoothing)
            move = w - program.clip(w - here.gradient[:-1])
            unsettled = (here.gradient[:-1] - move / 2) @ move + abs(here.gradient[-1]) * (
                1 + abs(u[-1])
            )
            slopes = Predicted(program.loss, u, smoothing)
            yield Candidate(w, u[-1], slopes, w, smoothing), (unsettled + here.bias) / here.value
            if unsettled < here.bias:
                break
        smoothing *= SHRINK**2 if is_smooth(program, block, u, smoothing) else SHRINK
