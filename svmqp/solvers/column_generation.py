"""Column generation: an L1 penalty leaves few of many weights free, so solve on those alone.

    1. Solve with only the working set of weights, and every other held at 0.
    2. With the multipliers α and μ that this gives, find v = Σαyx - Gᵀμ - q for every column.
    3. A weight may stay at 0 if |vⱼ| ≤ l1. If all may, stop. Otherwise let in those of the largest
       |vⱼ| / l1, down to a little under 1, and go back to 1.

The working set is that of Massias, Gramfort and Salmon (2018), but for any loss and around any
solver. Unlike there, a column leaves at most once, so a degenerate linear program cannot cycle. A
weight without an L1 penalty is always in it.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from svmqp.data.arrays import Array
from svmqp.program import Program
from svmqp.proof.candidate import Candidate, Listed
from svmqp.proof.totals import TermCheck, add_up
from svmqp.solvers.backend import Solver
from svmqp.solvers.reductions.conditioning import widened
from svmqp.solvers.run import Run

# At most as many columns join at once as have a weight, or else this many.
_FIRST_COLUMNS = 150
# A column joins if |vⱼ| is this share of l1, since the next solve may well take it past l1.
_NEARLY_FREE = 0.8
# A working set pays while it has under one column in this many.
_THINNING = 3


def is_wide_and_sparse(program: Program) -> bool:
    """Whether the penalty can set any weight to 0, and there are enough for a working set."""
    if not program.in_memory or program.penalty.norms is None:
        return False
    n, d = program.block.X.stored.shape
    return d > max(_THINNING * (_FIRST_COLUMNS + int(np.sum(program.l1 == 0))), n)


def generate_columns(
    solver: Solver, program: Program, run: Run, lean: bool = False
) -> Iterator[Candidate]:
    """It ends once no column is left to join, or the working set has grown too large to pay.

    A `lean` set suits an active-set solver: columns join at half the pace, and leave at 0.
    """
    d = program.shape[1]
    anchor = program.constraints.anchor  # if a linear program found it, it uses few columns
    point = run.start or Candidate(np.zeros(d) if anchor is None else anchor, 0.0)
    point = replace(point, w=program.constraints.restored(point.w))
    used = np.zeros(d, bool)
    staying = np.full(d, not lean)
    ratios = dual_ratios(program, point)
    while not run.exhausted:
        before = used
        used = (point.w != 0) | (before & staying) | (program.l1 == 0)
        joining = np.flatnonzero(~used & (ratios > _NEARLY_FREE))
        room = max(_FIRST_COLUMNS, int(np.count_nonzero(point.w))) // (1 + lean)
        used[joining[np.argsort(-ratios[joining])[:room]]] = True
        used[ratios.argmax()] = True  # a program has at least one weight
        staying |= before & ~used
        if _THINNING * np.count_nonzero(used) > d:
            return
        for point in _on_columns(solver, program, run, used, point):  # noqa: B020
            ratios = dual_ratios(program, point)
            incomplete = (ratios[~used] > 1).any()
            if run.exhausted or not incomplete:
                yield point
            if incomplete:
                break
        else:
            return


def dual_ratios(program: Program, point: Candidate) -> Array:
    """|vⱼ| / l1 for each weight, or 0 if its bounds do not let it go the way that v pulls."""
    block = program.block
    if block.exact:  # one product, where the proof's sums cost three
        v = block.X.combine(program.to_alpha(point.slopes(program.loss)(block)) * block.y)
    else:
        totals = add_up(program, TermCheck.of(program, point))
        v = program.alpha_scale * totals.signed_sum.sum(axis=0)
    if point.mu is not None:
        v -= point.mu @ program.constraints.G
    if program.linear is not None:
        v -= program.linear
    low, high = program.box or (-np.inf, np.inf)
    return np.abs(v) / np.where(program.l1, program.l1, np.inf) * np.where(v > 0, high > 0, low < 0)


def _on_columns(
    solver: Solver, program: Program, run: Run, used: Array, start: Candidate
) -> Iterator[Candidate]:
    """The solver's candidates with all other weights held at 0, as they are in `start`."""
    narrow = program.on_columns(np.flatnonzero(used), start.w)
    near = replace(start, w=start.w[used], band=np.inf) if start.w.any() else None
    with run.within(near, lambda u: np.append(widened(Candidate(u[:-1], 0.0), used).w, u[-1])):
        for found in solver(narrow, run):
            slopes = Listed(program.block.index, found.slopes(program.loss)(narrow.block))
            yield widened(replace(found, multipliers=slopes), used)
