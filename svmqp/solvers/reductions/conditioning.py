"""Centre the rows and the targets, and rescale each by one factor. The problem stays the same.

With x' = (x - centre) / scale and target' = (target - origin) / unit,

    w' = w · scale / unit        b' = (b + w·centre - origin) / unit        m' = m / unit

The objective is divided by the penalty's new weight. Scaling columns one by one would change the
problem.
"""

from dataclasses import astuple, dataclass, replace

import numpy as np

from svmqp.data.arrays import Array
from svmqp.data.doubled import Doubled, doubled_product
from svmqp.data.rows import CHUNK_CELLS
from svmqp.data.samples import Block, Interval, power_of_two
from svmqp.program import Program
from svmqp.proof.candidate import Candidate, Listed, PerTerm

# A copy of so few numbers costs nothing. Each row counts as this many more, for its temporaries.
_CHEAP_COPY, _CELLS_A_ROW = CHUNK_CELLS // 4, 64
# Larger data is moved only if some column lies this many deviations from 0, and that offset is at
# least this share of the rows' size; and rescaled only if that size is outside this range.
_FAR_DEVIATIONS, _NOTICEABLE, _TAME = 30, 1e-3, (2.0**-12, 2.0**20)


@dataclass(frozen=True, eq=False)
class Frame:
    """The change of coordinates. Terms of zero weight are dropped, however wild their values.

    `mu_scale` takes the new constraints' multipliers to the old ones'.
    """

    centre: Array
    scale: float
    origin: float = 0.0
    unit: float = 1.0
    mu_scale: Array | float = 1.0

    @property
    def factor(self) -> float:
        """w' / w."""
        return self.scale / self.unit

    @property
    def moves_rows(self) -> bool:
        return self.scale != 1 or bool(self.centre.any())

    @property
    def moves_targets(self) -> bool:
        return self.unit != 1 or self.origin != 0

    def block(self, block: Block) -> Block:
        if not block.weight.all():
            block = block.take(np.flatnonzero(block.weight))
        if self.moves_targets:
            target = (block.target - self.origin) / self.unit
            block = replace(block, target=target, margin=block.margin / self.unit)
        if self.scale != 1:
            block = replace(block, noise=block.noise.scaled(np.full((1, 1), 1 / self.scale)))
        if self.moves_rows:
            block = replace(block, X=block.X.moved(self.centre, self.scale))
        return block

    def program(self, program: Program) -> Program:
        samples, (n, d) = program.samples, program.samples.shape
        if self.moves_rows or self.moves_targets or samples.summary.counts.sum() < n:
            before, samples = samples.summary, samples.transformed(self.block)
            if not self.moves_rows and before.counts.sum() == n:  # spares a pass
                ends = ((end - self.origin) / self.unit for end in astuple(before.targets))
                vars(samples)["summary"] = replace(before, targets=Interval(*ends))
        penalty, weight = program.penalty.rescaled(self.factor, d)
        return Program(
            samples, program.loss.rescaled(self.unit), program.C * self.unit / weight,
            program.intercept, penalty, program.constraints.rescaled(self.factor),
        )  # fmt: skip

    def enter(self, point: Candidate) -> Candidate:
        b = self._sum(point.w, point.b, -self.origin) / self.unit
        mu = None if point.mu is None else point.mu / self.mu_scale
        return replace(point, w=point.w * self.factor, b=b, mu=mu)

    def leave(self, point: Candidate) -> Candidate:
        w, multipliers = point.w / self.factor, point.multipliers
        by_number = isinstance(multipliers, Listed) and multipliers.rest is None
        if multipliers is not None and not by_number:
            multipliers = _Seen(self, multipliers)
        return replace(
            point,
            w=w,
            b=self._sum(-w, point.b * self.unit, self.origin),
            multipliers=multipliers,
            direction=None if point.direction is None else point.direction / self.factor,
            smoothing=point.smoothing * self.unit,
            mu=None if point.mu is None else point.mu * self.mu_scale,
        )

    def _sum(self, w: Array, b: float, origin: float) -> float:
        """w·centre + b + origin, rounded once."""
        if not self.centre.any() or not np.isfinite(w).all():
            return b + origin
        total = doubled_product(self.centre[None, :], w) + Doubled(b) + Doubled(origin)
        return float(total.high[0])


@dataclass(frozen=True, eq=False)
class _Seen:
    """Multipliers computed from the terms exactly as the backend saw them, rounding included."""

    frame: Frame
    multipliers: PerTerm

    def __call__(self, block: Block) -> Array:
        seen = self.multipliers(self.frame.block(block))
        if len(seen) == len(block.y):
            return seen
        a = np.zeros(len(block.y))
        a[block.weight > 0] = seen
        return a


def choose_frame(program: Program) -> Frame:
    """A kernel's rows stay where they are. All factors are powers of two, and so exact."""
    samples, d = program.samples, program.samples.shape[1]
    origin, unit = samples.target_scale
    if not program.intercept:
        origin, unit = 0.0, max(unit, power_of_two(abs(origin))) if origin else unit
    centre, scale = _of_rows(program) if program.explicit else (np.zeros(d), 1.0)
    frame = Frame(centre, scale, origin, unit)
    if not program.constraints.count:
        return frame
    weight = program.penalty.rescaled(frame.factor, d)[1]
    return replace(frame, mu_scale=weight * frame.factor / program.constraints.row_sizes)


def _of_rows(program: Program) -> tuple[Array, float]:
    """Large data that is already tame is left where it is, since moving it means a copy."""
    samples, pilot = program.samples, program.samples.pilot
    centre = pilot.X.typical_row(samples.summary.extent) * program.intercept
    squares = pilot.X.moved(centre, 1.0).column_squares(np.full(len(pilot.y), 1 / len(pilot.y)))
    size = np.sqrt(squares.sum())
    scale = power_of_two(size) if size > 0 else 1.0
    if program.in_memory and program.block.X.cells + _CELLS_A_ROW * samples.shape[0] <= _CHEAP_COPY:
        return centre, scale
    far = np.abs(centre) > np.maximum(_FAR_DEVIATIONS * np.sqrt(squares), _NOTICEABLE * size)
    return centre * far.any(), 1.0 if _TAME[0] <= scale <= _TAME[1] else scale
