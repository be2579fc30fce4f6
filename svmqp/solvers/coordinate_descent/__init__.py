"""Dual coordinate descent for the plain hinge, which costs one row's non-zeros a step.

One α cannot move alone and keep e = Σαy at zero. So the dual gains the penalty ρe²/2, and b, its
multiplier, moves by ρe after each epoch.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from svmqp.data.samples import Block
from svmqp.program import Program
from svmqp.proof.candidate import Candidate
from svmqp.solvers import interior_point
from svmqp.solvers.coordinate_descent.state import INTERPRETED_CELLS, State
from svmqp.solvers.run import Run

_MAX_PASSES = 1000


def solve(program: Program, run: Run) -> Iterator[Candidate]:
    block = program.block
    state = State(program, run)
    most, aim, gap = 2 * _patience(block, len(block.y)), run.tol * 0.8, 1.0
    while state.cells_read < most and not run.exhausted:
        began, before = state.cells_read, min(gap, 1.0)
        spell = min(30 * _one_pass(block), _patience(block, len(state.active)) / 3)
        state.descend(max(before / 100, aim / 2), min(began + spell, most))
        gap = state.review()
        run.count(gap, iterations=0)
        if gap <= aim:
            yield state.candidate()
            aim = gap / 4
        # Few rows may be left in doubt, and then it is soon cheaper to factor than to go on.
        patience = _patience(block, len(state.active))
        gained_per_cell = np.log(before / gap) / (state.cells_read - began)
        if state.cells_read > patience and np.log(gap / aim) > 2 * patience * gained_per_cell:
            break
    yield state.candidate()

    # It is crawling, as it does for a large C or badly scaled columns: curvature is needed.
    useful = gap < 0.1 or state.leeway < 1
    run.start = replace(state.candidate(), doubt=min(state.leeway / 3, 0.3)) if useful else None
    yield from interior_point.solve(program, run)


def _one_pass(block: Block) -> float:
    return block.X.cells + 20 * len(block.y)


def _patience(block: Block, in_doubt: int) -> float:
    """How many cells may be read: about half of what the interior-point method would cost."""
    n, d = block.shape
    side, one_pass = min(in_doubt, d), _one_pass(block)
    if block.X.cells <= INTERPRETED_CELLS:
        return 1e5
    passes, factoring = 8 + 32 * in_doubt / n, 0.12 * side**2 * min(in_doubt, 8 * side)
    return max(3e6, min(passes * one_pass + factoring, _MAX_PASSES * one_pass))
