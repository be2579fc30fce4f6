"""A wide linear program by column generation: the L1 penalty leaves few of its weights free.

Newton's method on the smoothed hinge shows which weights and which terms are in doubt, and the
interior-point method solves on those. Any weight that its multipliers pull off 0 then joins them.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from svmqp.data.arrays import Array, Indices
from svmqp.data.covariance import no_errors
from svmqp.data.rows import as_rows
from svmqp.program import Program
from svmqp.proof.candidate import Candidate, Listed
from svmqp.solvers.interior_point.aggregation import aggregate
from svmqp.solvers.interior_point.central_path import Near
from svmqp.solvers.numerics.descent import Descent
from svmqp.solvers.numerics.matrix_free import hessian_fits
from svmqp.solvers.numerics.multilevel import descend_to_noise
from svmqp.solvers.numerics.wide import TooMuchToFactorError, most_worth_factoring
from svmqp.solvers.run import Run

# Up to this many rows or columns, factoring all of them is as fast.
_LEAST_SIDE = 1000
# The smoothed problem is solved as far as the sampling error of this many terms a weight.
_TERMS_A_WEIGHT = 100_000
# A weight takes part if it is pulled by this share of the penalty's slope.
_NEARLY_FREED = 0.8
# Each free weight holds one term at its kink. This many times as many of the nearest take part.
_TERMS_A_FREE_WEIGHT = 2
# A round rarely misses a weight, and the next almost never.
_MAX_ROUNDS = 10


def worth_screening(program: Program) -> bool:
    if not (program.in_memory and program.piecewise_linear) or program.penalty.ridge:
        return False
    n, d = program.block.X.stored.shape
    return min(n, d) > _LEAST_SIDE and not hessian_fits(program)


def screen(program: Program, run: Run) -> Iterator[Candidate]:
    """There are no candidates if too many weights turn out to be free."""
    assert program.penalty.norms is not None
    l1, block = program.penalty.norms.l1, program.block
    try:
        descent = _smoothed_minimum(program, run)
    except TooMuchToFactorError:
        return
    w, b, mu = descent.u[:-1], descent.u[-1], descent.mu
    used = (w != 0) | (_pull(program, -descent.here.gradient[:-1], mu) > _NEARLY_FREED * l1)
    used[0] = True  # a program has at least one weight
    distances = np.sort(np.abs(block.shortfall(w, b)))
    band = distances[: _TERMS_A_FREE_WEIGHT * np.count_nonzero(w) + 1][-1] + descent.smoothing
    for _ in range(_MAX_ROUNDS):
        columns = np.flatnonzero(used)
        narrow, missed = _on_columns(program, columns, w), False
        for found in aggregate(narrow, run, Near(w[columns], b, band, mu)):
            whole = np.zeros_like(w)
            whole[columns] = found.w
            if found.multipliers is None:
                yield replace(found, w=whole)
                continue
            a = found.multipliers(narrow.block)
            yield replace(found, w=whole, multipliers=Listed(block.index, a))
            pull = _pull(program, block.X.combine(program.to_alpha(a) * block.y), found.mu)
            if missed := (pull[~used] > l1).any():
                used |= pull > _NEARLY_FREED * l1
                break
        if not missed:
            return


def _smoothed_minimum(program: Program, run: Run) -> Descent:
    d, start, most = program.samples.shape[1], run.start, most_worth_factoring(program)
    u = np.zeros(d + 1) if start is None else np.append(start.w, start.b)
    descent = Descent(program, u, 1.0 if start is None else start.doubt, run, max_factored=most)
    descend_to_noise(descent, _TERMS_A_WEIGHT * len(u))
    return descent


def _pull(program: Program, v: Array, mu: Array | None) -> Array:
    """How hard v = Σαyx and the constraints pull each weight off 0, where its bounds let it go."""
    v = v if mu is None else v - mu @ program.constraints.G
    low, high = program.box or (-np.inf, np.inf)
    return np.abs(v) * np.where(v > 0, high > 0, low < 0)


def _on_columns(program: Program, columns: Indices, w: Array) -> Program:
    """The program with every other weight held at 0, as it is in the feasible `w`."""
    block, limits = program.block, program.constraints
    X = as_rows(block.X.stored.matrix[:, columns])
    X = X.take(np.arange(len(block.y)) // block.X.copies)
    limits = replace(
        limits,
        box=limits.box and (limits.box[0][columns], limits.box[1][columns]),
        G=limits.G[:, columns] if limits.count else None,
        anchor=w[columns],
    )
    samples = replace(block, X=X, noise=no_errors(len(columns)))
    return replace(program, samples=samples, constraints=limits)
