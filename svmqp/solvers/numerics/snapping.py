"""Put weights that are within a solver's accuracy of 0, or of a bound, exactly there."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from svmqp.program import Program
from svmqp.proof.candidate import Candidate

# A weight is moved if that changes no score by more than this share of a typical shortfall. The
# bolder tries come first, and the certificate turns down any that cost too much.
_REACHES = (1e-3, 1e-5, 1e-7)
# A native backend misses a kink only where it is degenerate, and then by about its gap.
_GAPS = 100


def snapped(program: Program, point: Candidate, gap: float | None = None) -> Iterator[Candidate]:
    """The point with such weights moved, and the same multipliers. Nothing, if none is near.

    `gap` is given for the point of a native backend.
    """
    if program.ridge_only or not program.explicit:
        return
    extent, w = program.samples.summary.extent, point.w
    kinks = [*(program.box or ()), *[np.zeros_like(w)] * bool(program.penalty.ridge < 1)]
    if not kinks:
        return
    nearest = np.choose(np.abs(np.subtract(kinks, w)).argmin(axis=0), kinks)
    change, count = np.abs(nearest - w) * np.maximum(-extent.low, extent.high), 0
    for reach in _REACHES if gap is None else [_GAPS * gap]:
        before, count = count, int(np.sum(moved := (change <= reach) & (nearest != w)))
        if count and count != before:
            found = point.moved_to(np.where(moved, nearest, w), point.b, program.loss)
            yield replace(found, polished=True)
