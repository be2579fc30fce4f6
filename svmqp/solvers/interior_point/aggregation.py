"""Solve on the terms nearest their kinks at an inexact solution, with all the others aggregated.

Terms safely outside the margin are left out, and those safely inside become one term for each
sign. That never overstates the loss, so the small problem's multipliers bound the whole one. If no
aggregated term has changed sides, its solution is the whole one's too.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from svmqp.data.arrays import Array
from svmqp.program import Program
from svmqp.program.losses import StudentHinge
from svmqp.proof.candidate import Candidate
from svmqp.solvers.interior_point.central_path import Near
from svmqp.solvers.interior_point.splitting import Crossing, Shortfall, max_gathered_rows, split
from svmqp.solvers.interior_point.whole import interior_solution, polished
from svmqp.solvers.numerics.multilevel import approach, descend_to_noise, levels
from svmqp.solvers.run import Run

# The band doubles in any round that goes badly, so this many can take in every term.
_MAX_ROUNDS = 60
# The band kept about a warm start's margin, in units of its doubt.
_DOUBTS = 4.5
# However good a warm start is, the band holds this many terms, and 3 a feature up to 150 more.
_LEAST_KEPT, _MOST_FOR_FEATURES = 100, 150
# A band is no narrower than rounding can blur, and is placed by at least this many pilot terms.
_NARROWEST, _LEAST_RANK = 1e-6, 20
# The band is too narrow if more than this share of a working set's worth of terms have crossed.
_FEW_CROSSINGS = 0.05
# The polish gets the flops of one more factorisation, if its side is at most this.
_POLISHED_SIDE = 1000


def near_warm_start(program: Program, start: Candidate) -> Near | None:
    """The warm start with the band that it leaves in doubt, unless that holds too many terms."""
    n, d = program.samples.shape
    distances = _pilot_distances(program, start.w, start.b)
    least = min(3 * d, _MOST_FOR_FEATURES) + _LEAST_KEPT
    band = max(_DOUBTS * start.doubt, _band_holding(distances, least / n))
    few = np.mean(distances <= band) <= min(1 / 2, 3 * _working_size(program) / n)
    return Near(start.w, start.b, band, start.mu) if few else None


def near_by_newton(program: Program, run: Run) -> Near:
    """Get near by Newton's method on the smoothed loss."""
    n = program.samples.shape[0]
    descent = approach(replace(program, loss=StudentHinge()), run, rough=True)
    descend_to_noise(descent, n)
    w, b = descent.minimiser[:-1], descent.minimiser[-1]
    band = _band_holding(_pilot_distances(program, w, b), _working_size(program) / n)
    return Near(w, b, band, descent.mu)


def aggregate(program: Program, run: Run, near: Near) -> Iterator[Candidate]:
    """Keep the terms within `near.doubt` of their kinks, and then any that change sides."""
    if run.exhausted:
        yield Candidate(near.w, near.b)
        return
    samples, size = program.samples, _working_size(program)
    plane, band = Shortfall(near.w, near.b), near.doubt
    tried: list[Crossing] = []
    for _ in range(_MAX_ROUNDS):
        parts = split(program, plane, band, tried)
        if parts is None:
            return
        small = replace(program, samples=parts.with_means)
        interior = interior_solution(small, run, near._replace(doubt=min(band, 1.0)))
        w, b = interior.candidate.w, interior.candidate.b
        reach = samples.summary.extent.reach(w - plane.w) + abs(b - plane.b)
        crossing = Crossing(parts.reference, Shortfall(w, b), reach)
        # On Dask the count would cost a pass, as the certificate does, so that comes first.
        crossed = parts.count(program, crossing) if program.in_memory and reach > band else 0
        if not crossed or run.exhausted:
            one_step = 4 * min(*small.samples.shape, _POLISHED_SIDE) ** 3
            for candidate in polished(small, run, interior, one_step):
                yield replace(candidate, multipliers=parts.multipliers(candidate))
                if crossed := parts.count(program, crossing):
                    break
        if not crossed or run.exhausted:
            return
        if crossed <= len(parts.rows.y) + size:
            tried.append(crossing)
        if crossed > _FEW_CROSSINGS * size:
            band *= 2


def _working_size(program: Program) -> int:
    """How many terms may still change sides once the subsamples have done what they can.

    A plane with a sampling error of sqrt(d/n) leaves about sqrt(n·d) of them. The factors were
    fitted to the benchmarks, so that one round nearly always does. A pass on Dask is dearer.
    """
    n, d = program.samples.shape
    size = int(4 * d + 0.4 * np.sqrt(n * d)) + 300
    return size if program.in_memory else min(4 * size, max_gathered_rows(d) // 4)


def _pilot_distances(program: Program, w: Array, b: float) -> Array:
    """|m| on a subsample."""
    rows = levels(program) or [program.samples.subsample(_LEAST_RANK * _working_size(program))]
    return np.abs(rows[-1].shortfall(w, b))


def _band_holding(distances: Array, share: float) -> float:
    """The distance from the kink within which about `share` of these terms lie."""
    rank = min(max(int(share * len(distances)), _LEAST_RANK), len(distances) - 1)
    return max(float(np.partition(distances, rank)[rank]), _NARROWEST)
