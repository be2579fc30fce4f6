"""Hand a kernel problem, or a working set's, to the linear solvers, as the rows of K's factor."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from svmqp.data.arrays import Array
from svmqp.data.covariance import no_errors
from svmqp.data.rows import DenseRows
from svmqp.data.samples import Block
from svmqp.kernels import cholesky
from svmqp.kernels.formulas import Formula
from svmqp.program import Program
from svmqp.proof.candidate import Candidate
from svmqp.solvers import interior_point, newton
from svmqp.solvers.interior_point.whole import interior_solution
from svmqp.solvers.numerics.active_set import RESCUE, can_polish, polish
from svmqp.solvers.numerics.linear_systems import MAX_SIDE
from svmqp.solvers.reductions import enter
from svmqp.solvers.reductions.kernel_factor import Factored, distinct_points
from svmqp.solvers.run import Run
from svmqp.solvers.smo.optimality import Point

# A factor holds at most this many numbers (256 MiB). One that is cut short may still be proved.
_MAX_CELLS = 2**25
# A factor in doubled precision may cost this much, in rows times its rank squared: about a second.
_MAX_DOUBLED_WORK = 10**8
# Multipliers whose plane is further than this from the solver's are not worth a certificate.
_WORTH_TRYING = 1e-6
# A working set's answer is taken if it keeps Σβ to within this share of Σ|β|.
_BALANCED = 1e-9
# The term that stands for those outside a working set falls short by this many times any other.
_FAR_SHORT = 16


def through_factor(program: Program, run: Run) -> Iterator[Candidate]:
    space, points = distinct_points(program)
    max_rank = min(MAX_SIDE, _MAX_CELLS // len(points))
    yield from _solve(program, run, cholesky.of_points(space, points, max_rank))


def through_doubled_factor(program: Program, run: Run) -> Iterator[Candidate]:
    """The last resort, for values that cancel by many digits, as a polynomial's of raw data do."""
    space, points = distinct_points(program)
    if isinstance(space.kernel, Formula) and not run.exhausted:
        max_rank = min(len(points), int(np.sqrt(_MAX_DOUBLED_WORK / len(points))))
        if (
            max_rank < len(points)
            and len(cholesky.of_points(space, points, max_rank).pivots) == max_rank
        ):
            return  # float64 already sees too high a rank
        if (factor := cholesky.doubled_of_points(space, points, max_rank)) is not None:
            yield from _solve(program, run, factor)


def hard_multipliers(program: Program, run: Run) -> Candidate:
    """The multipliers of a hard margin on a few rows, and their Σ αᵢyᵢφ(xᵢ), however thin it is."""
    space, points = distinct_points(program)
    reduction = Factored(program, cholesky.of_points(space, points, len(points)))
    with _entered(None, run):
        found = interior_solution(reduction.program(program), run, None).candidate
    return reduction.written(found)[0].candidate


def _solve(program: Program, run: Run, factor: cholesky.Cholesky) -> Iterator[Candidate]:
    reduction = Factored(program, factor)
    backend = newton if program.quadratic is None else interior_point
    with _entered(reduction, run):
        for candidate in backend.solve(reduction.program(program), run):
            *by_multipliers, by_pivots = reduction.written(candidate)
            yield from (form.candidate for form in by_multipliers if form.error <= _WORTH_TRYING)
            yield by_pivots.candidate


@contextmanager
def _entered(reduction: Factored | None, run: Run) -> Iterator[None]:
    """For a while the run is in the reduction's variables. Without one it reports no iterates."""
    start, report = run.start, run.on_iterate
    if reduction is None:
        run.on_iterate = None
    else:
        enter(reduction, run)
    try:
        yield
    finally:
        run.start, run.on_iterate = start, report


def second_order_steps(K: Array, L: Array, part: Point, soft: Program, b: float, run: Run) -> None:
    """Solve a working set's problem by the interior-point method, where pair steps would crawl.

    K is LLᵀ with the softness on its diagonal. `soft` is the program on the set's terms, with a
    finite C. If nothing is gained, `part` is left as it was.
    """
    beta, g, low, high = part[:4]
    block, total = soft.block, beta.sum() * soft.intercept
    # The terms outside the set add fixed scores, which move the targets.
    target, y, weight = g + K @ beta - b, block.y, block.weight
    assert soft.quadratic is not None
    if abs(total) > _BALANCED * np.abs(beta).sum() and soft.quadratic.cap < np.inf:
        # Their Σβ is that of one more term, which has no row and is always at its cap.
        side, (cap, knee) = -np.sign(total), soft.quadratic
        shortfall = _FAR_SHORT * (np.abs(target).max() + cap * knee)
        L, y = np.vstack([L, np.zeros(L.shape[1])]), np.append(y, side)
        target, weight = (
            np.append(target, side * shortfall),
            np.append(weight, abs(total) / soft.C / cap),
        )
    terms = Block(DenseRows(L), y, weight, no_errors(L.shape[1]), np.arange(len(y)), target, 0.0)
    explicit = replace(soft, samples=terms)
    with _entered(None, run):
        found = interior_solution(explicit, run, None).candidate
    if can_polish(explicit):
        found = polish(explicit, found, run, RESCUE) or found
    assert found.multipliers is not None
    new = np.clip((y * explicit.to_alpha(found.multipliers(terms)))[: len(beta)], low, high)
    if not found.polished:
        new = _snapped(new, part, terms.shortfall(found.w, found.b)[: len(beta)])
    if soft.intercept:
        new = _rebalanced(new, part, total)
    new_g = g - K @ (new - beta)
    balanced = abs(new.sum() - total) * soft.intercept <= _BALANCED * np.abs(new).sum()
    if balanced and (new - beta) @ (g + new_g) > 0:
        beta[:], g[:] = new, new_g


def _snapped(beta: Array, part: Point, m: Array) -> Array:
    """An interior β, put on a bound wherever it is nearer to that than its term is to the kink."""
    alpha, caps = np.abs(beta), part.high - part.low
    lean = (m - part.softness * alpha) * np.minimum(caps, alpha.max())
    return np.where(alpha <= -lean, 0.0, np.where(caps - alpha <= lean, part.high + part.low, beta))


def _rebalanced(beta: Array, part: Point, total: float) -> Array:
    """β with the given sum, if the terms that are off their bounds have the room."""
    room = np.minimum(np.minimum(beta - part.low, part.high - beta), np.abs(beta))
    excess = beta.sum() - total
    return beta - excess * room / room.sum() if abs(excess) < room.sum() else beta
