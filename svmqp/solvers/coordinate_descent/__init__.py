"""Dual coordinate descent with shrinking, which costs one row's non-zeros a step.

One α cannot move alone and keep e = Σαy at zero. The usual remedy is to penalise b. Here the dual
gains the penalty ρe²/2 instead, and b, its multiplier, moves by ρe after each epoch.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from svmqp.data.rows import SparseRows
from svmqp.data.samples import Block
from svmqp.program import Program
from svmqp.proof.candidate import Candidate
from svmqp.solvers import interior_point, newton
from svmqp.solvers.coordinate_descent.state import INTERPRETED_CELLS, State
from svmqp.solvers.numerics.dual_epoch import CELLS_A_TERM
from svmqp.solvers.run import Run

# The gap is estimated without the proof's allowances, so it aims a little under the tolerance.
_AIM = 0.8
# All terms are reviewed after this many passes' worth of epochs, or this gain in the gap. The
# larger gain is for sparse rows, whose review has no BLAS to speed it.
_PASSES_A_SPELL, _GAIN_A_SPELL, _SPARSE_GAIN = 30, 100, 1000
# The second-order method that takes over is warm-started only from within this gap.
_USEFUL_GAP = 0.1
# Half the interior-point method's measured cost: the passes that it always makes, and those that it
# adds if every term is in doubt.
_FIXED_PASSES, _DOUBTFUL_PASSES = 8, 32
# And for its factorisations: the cells read in the time of a flop, and the most terms per column.
_CELLS_A_FLOP, _TERMS_A_COLUMN = 0.12, 8
# Patience lasts at least a few milliseconds, interpreted or compiled, and at most this many passes.
_LEAST_INTERPRETED, _LEAST_COMPILED, _MAX_PASSES = 1e5, 3e6, 1000


def solve(program: Program, run: Run) -> Iterator[Candidate]:
    block = program.block
    state = State(program, run)
    most, aim, gap = 2 * _patience(block, len(block.y)), _AIM * run.tol, 1.0
    gain = _SPARSE_GAIN if isinstance(block.X.stored, SparseRows) else _GAIN_A_SPELL
    while state.cells_read < most and not run.exhausted:
        began, before = state.cells_read, min(gap, 1.0)
        spell = min(_PASSES_A_SPELL * _one_pass(block), _patience(block, len(state.active)) / 3)
        target, stop = max(before / gain, aim), min(began + spell, most)
        state.descend(target, stop)
        # The proof looks at every term too, so a spell that has met its aim goes straight there.
        if offered := target == aim and state.cells_read < stop and not program.hard:
            yield state.candidate()
        gap = state.review()
        run.count(gap, iterations=0)
        if gap <= aim:
            if not offered:
                yield state.candidate()
            aim = gap / 4
        # Few terms may be left in doubt, and then it is soon cheaper to factor than to go on.
        patience = _patience(block, len(state.active))
        gained_per_cell = np.log(before / gap) / (state.cells_read - began)
        if state.cells_read > patience and np.log(gap / aim) > 2 * patience * gained_per_cell:
            break
    yield state.candidate()

    # It is crawling, as it does for a large C or badly scaled columns: curvature is needed.
    useful = gap < _USEFUL_GAP or state.leeway < 1
    doubt = min(state.leeway / 3, Candidate.doubt)
    run.start = replace(state.candidate(), doubt=doubt) if useful else None
    by_newton = not program.piecewise_linear and not program.constraints.count
    yield from (newton if by_newton else interior_point).solve(program, run)


def _one_pass(block: Block) -> float:
    return block.X.cells * block.X.copies + CELLS_A_TERM * len(block.y)


def _patience(block: Block, in_doubt: int) -> float:
    """How many cells may be read: about half of what the interior-point method would cost."""
    n, d = block.shape
    side, one_pass = min(in_doubt, d), _one_pass(block)
    if block.X.cells <= INTERPRETED_CELLS:
        return _LEAST_INTERPRETED
    passes = _FIXED_PASSES + _DOUBTFUL_PASSES * in_doubt / n
    factoring = _CELLS_A_FLOP * side**2 * min(in_doubt, _TERMS_A_COLUMN * side)
    return max(_LEAST_COMPILED, min(passes * one_pass + factoring, _MAX_PASSES * one_pass))
