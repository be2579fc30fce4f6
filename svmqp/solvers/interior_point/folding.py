"""The soft margin on the rows nearest the margin of a rough solution, with the others folded up.

The loss of the folded rows is never overstated, so the small problem's multipliers bound the whole
one. If no folded row has changed sides, its solution is the whole one's too.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from svmqp.data.arrays import Array
from svmqp.program import Program
from svmqp.program.losses import SoftenedHinge
from svmqp.proof.candidate import Candidate
from svmqp.solvers.interior_point.mehrotra import Near
from svmqp.solvers.interior_point.splitting import Crossing, Shortfall, max_gathered_rows, split
from svmqp.solvers.interior_point.whole import finished, interior_solution
from svmqp.solvers.numerics.multilevel import approach, levels, settle
from svmqp.solvers.run import Run

_MAX_ROUNDS = 60
# The band kept about a warm start's margin, in units of its doubt.
_DOUBTS = 4.5


def near_warm_start(program: Program, start: Candidate) -> Near | None:
    """The warm start with the band that it leaves in doubt, unless that holds too many rows."""
    n, d = program.samples.shape
    distances = _pilot_distances(program, start.w, start.b)
    band = max(_DOUBTS * start.doubt, _band_holding(distances, (min(3 * d, 150) + 100) / n))
    few = np.mean(distances <= band) <= min(1 / 2, 3 * _working_size(program) / n)
    return Near(start.w, start.b, band) if few else None


def approach_and_fold(program: Program, run: Run) -> Iterator[Candidate]:
    """Get near by Newton's method on the smoothed loss, and fold from there."""
    n = program.samples.shape[0]
    descent = approach(replace(program, loss=SoftenedHinge()), run)
    settle(descent, n)
    if run.exhausted:
        yield descent.candidate()
        return
    w, b = descent.minimiser[:-1], descent.minimiser[-1]
    band = _band_holding(_pilot_distances(program, w, b), _working_size(program) / n)
    yield from fold(program, run, Near(w, b, band))


def fold(program: Program, run: Run, near: Near) -> Iterator[Candidate]:
    """Keep the rows within `near.doubt` of its margin, and then any that change sides."""
    samples, size = program.samples, _working_size(program)
    plane, band = Shortfall(near.w, near.b), near.doubt
    tried: list[Crossing] = []
    for _ in range(_MAX_ROUNDS):
        parts = split(program, plane, band, tried)
        if parts is None:
            return
        small = replace(program, samples=parts.with_means)
        interior, converged = interior_solution(small, run, Near(plane.w, plane.b, min(band, 1.0)))
        reach = samples.summary.extent.reach(interior.w - plane.w) + abs(interior.b - plane.b)
        crossing = Crossing(parts.reference, Shortfall(interior.w, interior.b), reach)
        # On Dask the count would cost a pass, as the certificate does, so that comes first.
        crossed = parts.count(program, crossing) if program.in_memory and reach > band else 0
        if not crossed or run.exhausted:
            one_step = 4 * min(*small.samples.shape, 1000) ** 3  # folding has saved more than that
            for candidate in finished(small, run, interior, converged, one_step):
                yield replace(candidate, multipliers=parts.multipliers(candidate))
                if crossed := parts.count(program, crossing):
                    break
        if not crossed or run.exhausted:
            return
        if crossed <= len(parts.rows.y) + size:
            tried.append(crossing)
        if crossed > size / 20:
            band *= 2


def _working_size(program: Program) -> int:
    """How many rows are in doubt once the subsamples have done what they can."""
    n, d = program.samples.shape
    size = int(4 * d + 0.4 * np.sqrt(n * d)) + 300
    return size if program.in_memory else min(4 * size, max_gathered_rows(d) // 4)


def _pilot_distances(program: Program, w: Array, b: float) -> Array:
    """|m| on a subsample."""
    rows = levels(program) or [program.samples.subsample(20 * _working_size(program))]
    return np.abs(rows[-1].shortfall(w, b))


def _band_holding(distances: Array, share: float) -> float:
    """The distance from the margin within which about `share` of these rows lie."""
    rank = min(max(int(share * len(distances)), 20), len(distances) - 1)
    return max(float(np.partition(distances, rank)[rank]), 1e-6)
