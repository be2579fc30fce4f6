"""Let the multipliers of a few rows cancel what is left of the gradient.

With every row at the loss's own slope the gap is ½‖gradient‖², which on many rows is thousands of
times the true excess. If every k-th row moves its a to cancel it, the gap is only about k times the
excess. Those rows are left out of the pass, and added once the gradient is known.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from svmqp.data.arrays import Array, Indices, dense
from svmqp.data.covariance import no_errors
from svmqp.data.rows import DenseRows
from svmqp.data.samples import Block, Sums, join
from svmqp.program import Program
from svmqp.program.evaluation import gradient_from, levers, streamed_if_fused, term_derivatives
from svmqp.proof.candidate import Candidate, Listed, Predicted
from svmqp.proof.totals import TermCheck, Totals, adder

# Of the rows looked at, one in this many is spared.
SPARED_ONE_IN = 4


@dataclass(frozen=True)
class _Parted(Sums):
    """The totals of most rows; and block by block, the others and their places."""

    rest: Totals
    spare: list[Block]
    places: list[Indices]


def add_up_repaired(program: Program, check: TermCheck) -> tuple[Candidate, Totals]:
    """The candidate with better multipliers, and its totals, from one pass."""
    point, add = check.candidate, adder(program, check)
    u = np.append(point.w, point.b)
    parted = streamed_if_fused(program).reduce(partial(_part, add, point))
    spare = join(parted.spare)

    own = parted.rest + add(spare)
    gradient = gradient_from(program, u, own.pull.high.sum(axis=0), np.diff(own.mass.high).item())
    a = _cancelling(program, spare, u, gradient)
    multipliers = Listed(spare.index, a, rest=Predicted(program.loss, u, 0.0))
    repaired = replace(point, multipliers=multipliers, repair_stride=0)

    added = adder(program, replace(check, candidate=repaired))(spare)
    for weighted, _ in added.terms:
        parts = np.split(weighted, np.cumsum([len(places) for places in parted.places[:-1]]))
        for (of_block, _), places, part in zip(
            parted.rest.terms, parted.places, parts, strict=True
        ):
            of_block[places] = part
    return repaired, parted.rest + replace(added, terms=[])


def _part(add: Callable[[Block], Totals], point: Candidate, block: Block) -> _Parted:
    """Of the rows at each stride, spare those nearest the margin: their a moves most cheaply."""
    seen = np.arange(0, len(block.y), point.repair_stride)
    means = replace(block, noise=no_errors(block.shape[1])).take(seen)
    distance = np.abs(means.shortfall(point.w, point.b))
    places = seen[np.sort(np.argsort(distance)[: len(seen) // SPARED_ONE_IN + 1])]
    weight = block.weight.copy()
    weight[places] = 0
    return _Parted(add(replace(block, weight=weight)), [block.take(places)], [places])


def _cancelling(program: Program, spare: Block, u: Array, gradient: Array) -> Array:
    """One Newton step on the dual, in these rows' a alone: each moves by -h y (g·Δw + Δb)."""
    rows, inverse_s = term_derivatives(program.loss, u, 0.0, spare)
    g = dense(levers(spare, u[:-1], rows.tilt, inverse_s)[0])
    h = program.C * spare.weight * rows.curvature
    # Measured from their weighted mean, the levers leave Δw and Δb apart.
    centre, db = (h @ g / h.sum(), -gradient[-1] / h.sum()) if program.intercept else (0.0, 0.0)
    g -= centre
    H = np.eye(len(u) - 1) + DenseRows(g).gram(h)
    try:
        dw = np.linalg.solve(H, gradient[-1] * centre - gradient[:-1])
    except np.linalg.LinAlgError:
        return rows.by_m
    return rows.by_m - rows.curvature * spare.y * np.nan_to_num(g @ dw + db)
