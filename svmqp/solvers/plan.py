"""What `auto` does: which algorithm goes first, when it hands over, and to which.

Each function is a generator that is resumed only while the certificate is undecided. So whatever
follows a `yield` is the fallback for what came before it.

Work is counted in cells read: see `_pass_cost` and `_cost_to_finish`.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from svmqp.data.arrays import Array, Indices
from svmqp.data.samples import Block
from svmqp.program import Program
from svmqp.program.losses import SQUARED_HINGE
from svmqp.program.penalties import L2
from svmqp.proof.candidate import Candidate, Listed
from svmqp.proof.witness import conflicting_copies
from svmqp.solvers import coordinate_descent, interior_point, newton, projected_gradient, smo
from svmqp.solvers.backend import Solver, Stage
from svmqp.solvers.column_generation import dual_ratios, generate_columns, is_wide_and_sparse
from svmqp.solvers.newton import kernel
from svmqp.solvers.newton.least_squares import is_squared
from svmqp.solvers.numerics.dual_epoch import CELLS_A_TERM, mostly_ridged
from svmqp.solvers.reductions.conditioning import choose_frame
from svmqp.solvers.reductions.kernel_factor import distinct_points, doubly_factored, factored
from svmqp.solvers.run import Run
from svmqp.solvers.smo.rounds import MAX_MEMBERS

# The interior-point method makes this many passes, and this many more if every term is in doubt.
_FIXED_PASSES = 16
_DOUBTFUL_PASSES = 64
# Its factorisations cost this many cells for each multiplication in the Gram matrix of its terms,
# of which a working set has at most so many for each column.
_CELLS_A_PRODUCT = 0.24
_TERMS_A_COLUMN = 8
# Large factorisations run faster than that, and a descent that has made so many passes is crawling.
_MOST_PASSES = 1000
# Steps by coordinates go first if the Gram matrix of all the rows has this many multiplications for
# each cell of a pass. The speed benchmark has the grid on which this was set.
_DEAR_GRAM = 300
# But a matrix of this side is factored before Numba could be imported for them.
_SMALL_SIDE = 100
# The same goes for a kernel matrix of this many rows, or of a feature space of `_SMALL_SIDE`.
FEW_KERNEL_ROWS = 400
# Newton's method solves a smooth loss in this many stages. If it has not, a large C has left few
# terms with any loss, and the interior-point method, which does not mind that, takes over.
_SMOOTH_STAGES = 6
# After this many, it is plain which of an L1 penalty's weights are free.
_SUPPORT_STAGES = 4
# After this many, a hinge's gap is down to the proof's own rounding, which no more can close.
_HINGE_STAGES = 10
# Newton's active-set search beats the interior-point method until an L1 penalty is this many times
# weaker than one that removes every weight. A classifier's steps also have to find their rows.
_GENTLE_REGRESSION = 1000
_GENTLE_CLASSIFIER = 40
# With more rows in G w ≤ h than this, that search can take far longer on a small problem.
_FEW_CONSTRAINTS = 8
# Past this many weights, a step under a group lasso or a user's penalty costs hundreds of passes.
_MOST_SPLIT = 500
# A squared hinge's shortfalls add up to about R(w) / C. These are the values of C / R(w).
_STIFFNESSES = 10.0 ** np.arange(12)
# A batch of one linear problem has at most this many terms, since the interior-point method is
# quick.
_LONE_LINEAR_TERMS = 1500
# A batch gives a problem up once it has cost about as much as solving it singly will. Any problem
# is allowed this many cells, which take 3 ms. Each term adds the second number with a kernel, and
# else the third and d² for its share of a Newton step, if that is less.
_BATCH_WORK = 7 * 10**6
_KERNEL_WORK_A_TERM = 10**5
_LINEAR_WORK_A_TERM = 2000


def stages(program: Program) -> Iterator[Stage]:
    """A linear problem has one stage. A kernel's has one for each way of seeing its matrix."""
    if program.explicit:
        yield Stage(choose_frame(program), solve)
        return
    space, points = distinct_points(program)
    low_rank = space.kernel.dimensions(space.points.shape[1]) <= _SMALL_SIDE
    if program.hard:
        yield Stage(choose_frame(program), _copies_in_conflict)
    needs_no_factor = len(points) >= FEW_KERNEL_ROWS and not low_rank
    if needs_no_factor and (is_squared(program) or not (program.is_qp or program.has_kink)):
        yield Stage(choose_frame(program), kernel.solve)
    elif needs_no_factor and program.is_qp:
        yield Stage(choose_frame(program), partial(smo.solve, gives_up=True))
    factor = factored(program)
    yield Stage(factor, _on_a_factor)
    if finer := doubly_factored(program, factor):
        yield Stage(finer, _on_a_factor)


def solve(program: Program, run: Run) -> Iterator[Candidate]:
    """A linear problem. If an L1 penalty leaves few of many weights free, work on those."""
    if program.mixed:
        yield from interior_point.solve(program, run)
        return
    if is_wide_and_sparse(program):
        yield from _wide_and_sparse(program, run)
    yield from _on_all_columns(program, run)


def begins_by_descent(program: Program) -> bool:
    """Whether dual coordinate descent goes first.

    Its w breaks G w ≤ h, and to project it onto very many rows costs as much as a whole solve.
    """
    few_rows = 2 * program.constraints.count < min(program.shape)
    return few_rows and coordinate_descent.applies(program) and _gram_is_dear(program.block)


def suits_a_batch(terms: Indices, problems: int, features: int | None) -> Array:
    """Which of some related problems go first to `smo.many`. With a kernel there are no `features`.

    A longer one is solved faster on its own, with every core and with shrinking.
    """
    most = _LONE_LINEAR_TERMS if features and problems == 1 else MAX_MEMBERS
    return (terms > 1) & (terms <= most)


def work_in_a_batch(terms: Indices, features: int | None) -> Indices:
    a_term = min(_KERNEL_WORK_A_TERM, _LINEAR_WORK_A_TERM + (features or np.inf) ** 2)
    return _BATCH_WORK + a_term * terms


def _wide_and_sparse(program: Program, run: Run) -> Iterator[Candidate]:
    """On sparse rows a pass is so cheap that steps by coordinates may as well see every column."""
    if _passes_are_cheap(program) and not program.hard:
        if mostly_ridged(program) or not program.piecewise_linear:
            return
        # A linear program needs factors for its last digits, but only of the weights that are free.
        for found in newton.solve(program, run, _SUPPORT_STAGES):
            yield found
        run.start = found
    gentle = _is_gentle(program)
    yield from generate_columns(_newton_first if gentle else _on_all_columns, program, run, gentle)


def _is_gentle(program: Program) -> bool:
    """Whether the loss is smooth, and the L1 penalty is too strong for a nearly exact fit."""
    origin = Candidate(np.zeros(program.shape[1]), 0.0)
    curved = program.is_qp and program.loss.kink_width(np.zeros(1)) >= 1
    most = _GENTLE_CLASSIFIER if program.samples.margin > 0 else _GENTLE_REGRESSION
    return curved and dual_ratios(program, origin).max() <= most


def _newton_first(program: Program, run: Run) -> Iterator[Candidate]:
    """Few of its weights change sides from the last one's, which only Newton's method exploits."""
    yield from newton.solve(program, run, _SMOOTH_STAGES)
    yield from _on_all_columns(program, run)


def _on_all_columns(program: Program, run: Run) -> Iterator[Candidate]:
    if begins_by_descent(program):
        patience = partial(_cost_to_finish, program)
        for found in coordinate_descent.solve(program, run, patience):
            yield found
        # It is crawling, as it does for a large C or badly scaled columns: curvature is needed.
        run.start = found if found.band < 1 or not program.is_qp else None
    if program.is_qp and program.piecewise_linear:
        yield from _straight_pieces(program, run)
    elif program.is_qp and program.in_memory:
        yield from _quadratic_pieces(program, run)
    elif program.hard and program.in_memory and newton.can_step(program):
        yield from _stiffening(program, run)
    else:
        may_step = newton.can_step(program) and not program.hard
        if not may_step or _prox_is_cheaper(program):
            yield from projected_gradient.solve(program, run)
        if may_step:
            yield from newton.solve(program, run)


def _stiffening(program: Program, run: Run) -> Iterator[Candidate]:
    """A hard margin: the L2 penalty's, and from there the limit of the squared hinge as C grows.

    The first is the answer if the penalty grows with ‖w‖₂ alone. After it the margin is a hair
    wider, so that what C leaves inside it is outside the true one.
    """
    found = next(interior_point.solve(replace(program, penalty=L2), run))
    yield found
    rows = replace(program.block, margin=program.block.margin * (1 + run.tol / 4))
    for stiffness in _STIFFNESSES:
        C = stiffness * (program.penalty.value(found.w) or 1.0)
        found = newton.refined(replace(program, samples=rows, loss=SQUARED_HINGE, C=C), found, run)
        yield replace(found, multipliers=Listed(rows.index, C * found.slopes(SQUARED_HINGE)(rows)))


def _straight_pieces(program: Program, run: Run) -> Iterator[Candidate]:
    """The interior-point method. Of many terms, Newton's first finds those near their kinks."""
    many = not (program.hard or interior_point.has_few_terms(program))
    if many and not interior_point.is_near(program, run.start):
        run.start = newton.rough_minimum(program, run)
    yield from interior_point.solve(program, run)
    if program.hard or not newton.can_step(program):
        return
    # Its working set may be too large to gather, or its multipliers not balance on free weights.
    if len(program.free) or not program.in_memory:
        yield from newton.solve(program, run, _HINGE_STAGES)


def _quadratic_pieces(program: Program, run: Run) -> Iterator[Candidate]:
    """Newton's method first on sparse rows, with at most a ridge on w, or on many terms.

    Otherwise the active-set search in each step is dearer than a whole interior-point solve.
    """
    solvers: list[Solver] = [interior_point.solve, newton.solve]
    smooth = program.linear is None and not (program.l1.any() or program.constraints)
    n, d = program.block.X.stored.shape
    # A kernel's dual is square, and has nearly full rank.
    short_search = (smooth or 2 * n > d) and program.constraints.count <= _FEW_CONSTRAINTS
    if _passes_are_cheap(program) or (is_squared(program) and short_search):
        solvers.reverse()
    elif smooth or not (interior_point.has_few_terms(program) or run.iterations):
        solvers.insert(0, partial(newton.solve, stages=_SMOOTH_STAGES))
    for solver in solvers if newton.can_step(program) else [interior_point.solve]:
        yield from solver(program, run)


def _on_a_factor(program: Program, run: Run) -> Iterator[Candidate]:
    """A kernel matrix's factor is badly conditioned, so only second-order methods will do."""
    if program.is_qp and program.piecewise_linear:
        return _straight_pieces(program, run)
    return (interior_point if program.is_qp else newton).solve(program, run)


def _copies_in_conflict(program: Program, run: Run) -> Iterator[Candidate]:
    """One point with both labels is the only thing that most kernels cannot separate."""
    block = program.block
    space, points = distinct_points(program)
    if (pair := conflicting_copies(space.points[points], block.y)) is not None:
        yield Candidate(np.zeros(block.shape[1]), 0.0, Listed(block.index[pair], np.ones(2)))


def _pass_cost(block: Block) -> float:
    return block.X.cells * block.X.copies + CELLS_A_TERM * len(block.y)


def _gram_is_dear(block: Block) -> bool:
    n, d = block.X.stored.shape
    side = min(n, d)
    return side > _SMALL_SIDE and side**2 * len(block.y) > _DEAR_GRAM * _pass_cost(block)


def _passes_are_cheap(program: Program) -> bool:
    """Whether Newton's steps by coordinates beat factoring. They are poor at G w ≤ h."""
    block = program.block
    return block.X.stored.is_sparse and _gram_is_dear(block) and not program.constraints.count


def _prox_is_cheaper(program: Program) -> bool:
    """Whether it is wide, with a penalty for which each Newton step needs a dense d x d matrix."""
    n, d = program.shape
    return program.in_memory and program.penalty.norms is None and d > max(n, _MOST_SPLIT)


def _cost_to_finish(program: Program, in_doubt: int) -> float:
    """What it takes if so many terms may still change sides. Newton's steps need no factors."""
    block = program.block
    n, d = block.shape
    one_pass = _pass_cost(block)
    side = min(in_doubt, d) * program.is_qp
    passes = _FIXED_PASSES + _DOUBTFUL_PASSES * in_doubt / n
    products = side**2 * min(in_doubt, _TERMS_A_COLUMN * side)
    return min(passes * one_pass + _CELLS_A_PRODUCT * products, _MOST_PASSES * one_pass)
