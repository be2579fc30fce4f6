"""Centre the rows and the targets, and rescale each by one factor. The problem stays the same.

With x' = (x - centre) / scale and target' = (target - origin) / unit,

    w' = w · scale / unit        b' = (b + w·centre - origin) / unit        m' = m / unit

The objective is divided by the penalty's new weight. Scaling columns one by one would change the
problem. Redundant columns are left out.

A soft margin at a very small C is magnified in the same way: see `magnification`.
"""

import math
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from svmqp.data.arrays import EPS, Array
from svmqp.data.doubled import Doubled
from svmqp.data.rows import CHUNK_CELLS
from svmqp.data.samples import Block, Interval, power_of_two
from svmqp.program import Program
from svmqp.program.form import block_on_columns
from svmqp.proof.candidate import Candidate, Listed, PerTerm
from svmqp.records import record

# A copy of so few numbers costs nothing.
_CHEAP_COPY = CHUNK_CELLS // 16
# Larger data is moved only if some column lies this many deviations from 0,
# and that offset is at least this share of the rows' size. It is rescaled only if that size is
# further than this factor from 1.
_FAR_DEVIATIONS = 30
_NOTICEABLE = 1e-3
_TAME = 2.0**12


@record
class Frame:
    """The change of coordinates. Terms of zero weight are dropped, however wild their values.

    `mu_scale` takes the new constraints' multipliers to the old ones'. `kept` is a mask of the
    columns, unless all are kept.
    """

    centre: Array
    scale: float
    origin: float
    unit: float
    mu_scale: Array | float
    kept: Array | None

    @property
    def factor(self) -> float:
        """w' / w."""
        return self.scale / self.unit

    @property
    def moves_rows(self) -> bool:
        return self.scale != 1 or bool(self.centre.any())

    def block(self, block: Block) -> Block:
        if not block.weight.all():
            block = block.take(np.flatnonzero(block.weight))
        if block.margin <= 0:
            target = (block.target - self.origin) / self.unit
            block = replace(block, target=target, margin=block.margin / self.unit)
        if self.moves_rows:
            noise = block.noise.scaled(np.full((1, 1), 1 / self.scale))
            block = replace(block, X=block.X.moved(self.centre, self.scale), noise=noise)
        return block

    def program(self, program: Program) -> Program:
        samples = program.samples
        drops_rows = samples.summary.counts.sum() < samples.shape[0]
        if self.moves_rows or drops_rows or samples.margin <= 0:
            samples = samples.transformed(self.block)
        if samples.margin <= 0 and not (self.moves_rows or drops_rows):  # this spares a pass
            whole = program.samples.summary
            ends = (np.array([whole.targets.low, whole.targets.high]) - self.origin) / self.unit
            vars(samples)["summary"] = replace(whole, targets=Interval(*ends.tolist()))
        penalty, weight = program.penalty.rescaled(self.factor, samples.shape[1])
        moved = replace(
            program,
            samples=samples,
            loss=program.loss.rescaled(self.unit),
            C=program.C * self.unit / weight,
            penalty=penalty,
            constraints=program.constraints.rescaled(self.factor),
            linear=None if program.linear is None else program.linear / (self.factor * weight),
            constant=program.constant / weight,
            floor=program.floor / weight,
        )
        if self.kept is None:
            return moved
        feasible = moved.constraints.restored(np.zeros(len(self.kept)))
        return moved.on_columns(np.flatnonzero(self.kept), feasible)

    def enter(self, point: Candidate) -> Candidate | None:
        if self.kept is not None:  # a start may have weight on the columns that are left out
            return None
        b = self._sum(point.w, point.b, -self.origin) / self.unit
        mu = None if point.mu is None else point.mu / self.mu_scale
        return replace(point, w=point.w * self.factor, b=b, mu=mu)

    def leave(self, point: Candidate) -> Candidate:
        point = point if self.kept is None else widened(point, self.kept)
        w = point.w / self.factor
        multipliers = point.multipliers
        by_number = isinstance(multipliers, Listed) and multipliers.rest is None
        if multipliers is not None and not by_number:
            multipliers = partial(self._as_seen, multipliers)
        return replace(
            point,
            w=w,
            b=self._sum(-w, point.b * self.unit, self.origin),
            multipliers=multipliers,
            direction=None if point.direction is None else point.direction / self.factor,
            smoothing=point.smoothing * self.unit,
            mu=None if point.mu is None else point.mu * self.mu_scale,
        )

    def _as_seen(self, multipliers: PerTerm, block: Block) -> Array:
        """Multipliers of the terms exactly as the backend saw them, rounding included."""
        a = np.zeros(len(block.y))
        seen = self.block(block)
        if self.kept is not None:
            seen = block_on_columns(np.flatnonzero(self.kept), seen)
        a[block.weight > 0] = multipliers(seen)
        return a

    def _sum(self, w: Array, b: float, origin: float) -> float:
        """w·centre + b + origin, rounded once."""
        moved = self.centre != 0
        terms = Doubled(self.centre[moved]) * Doubled(w[moved])
        if not np.isfinite(np.abs(terms.high).sum()):
            return b + origin
        return math.fsum([*terms.high, terms.low.sum(), b, origin])


def widened(point: Candidate, kept: Array) -> Candidate:
    """A point of the columns in the mask `kept`, with 0 for all the others."""

    def whole(part: Array) -> Array:
        vectors = np.zeros((*part.shape[:-1], len(kept)))
        vectors[..., kept] = part
        return vectors

    direction = None if point.direction is None else whole(point.direction)
    return replace(point, w=whole(point.w), direction=direction)


def choose_frame(program: Program) -> Frame:
    """A kernel's rows stay where they are. All factors are powers of two, and so exact."""
    samples = program.samples
    summary = samples.summary
    d = samples.shape[1]
    origin, unit = samples.target_scale
    if not program.intercept:
        if origin:
            unit = max(unit, power_of_two(abs(origin)))
        origin = 0.0
    elif samples.margin > 0 and program.piecewise_linear and program.ridge_only:
        origin, unit = magnification(program.C, summary.weights, summary.extent.diameter)
    centre, scale = _of_rows(program) if program.explicit else (np.zeros(d), 1.0)
    kept = None
    if len(program.free) and 0 < len(program.redundant) < d:
        kept = np.isin(np.arange(d), program.redundant, invert=True)
    mu_scale: Array | float = 1.0
    if program.constraints.count:
        # A hard margin's α is not rescaled, since the bound takes its best multiple; so nor is μ.
        weight = 1.0 if program.hard else program.penalty.rescaled(scale / unit, d)[1]
        mu_scale = weight * scale / unit / program.constraints.row_sizes
    return Frame(centre, scale, origin, unit, mu_scale, kept)


def magnification(C: Any, weights: Any, diameter: Any) -> tuple[Any, Any]:
    """(origin, unit) for a soft margin whose classes have these two total weights.

    No two scores differ by more than C·diameter² times the lighter class's weight. While that is
    under 1, all that class is inside the margin, b is near the heavier one's label, and w, α and
    b - label are proportional to C (Hastie, Rosset, Tibshirani and Zhu, 2004). Then w hardly
    changes the objective, and no tolerance on that would tell which rows hold the plane. So the
    problem is solved at C / unit, with the same margin of 1.
    """
    negative, positive = weights
    spread = C * np.minimum(negative, positive) * diameter**2
    unit = np.ldexp(1.0, np.minimum(np.frexp(spread)[1], 0))
    balanced = np.abs(negative - positive) <= EPS**0.75 * positive  # then b stays in the middle
    return np.sign(positive - negative) * ~balanced * (1 - unit), unit


def _of_rows(program: Program) -> tuple[Array, float]:
    """Large data that is already tame is left where it is, since moving it means a copy."""
    samples = program.samples
    pilot = samples.pilot
    centre = program.centre * program.intercept
    squares = pilot.X.moved(centre, 1.0).column_squares(np.full(len(pilot.y), 1 / len(pilot.y)))
    size = np.sqrt(squares.sum())
    scale = power_of_two(size) if size > 0 else 1.0
    if program.in_memory and program.block.X.cells <= _CHEAP_COPY:
        return centre, scale
    far = np.abs(centre) > np.maximum(_FAR_DEVIATIONS * np.sqrt(squares), _NOTICEABLE * size)
    return centre * far.any(), 1.0 if 1 / _TAME <= scale <= _TAME else scale
