"""Centre the rows and rescale them by one factor, which leaves the problem the same.

With x' = (x - centre) / scale: w' = scale·w, b' = b + w·centre and C' = scale²·C. Scaling columns
one by one would change the problem.
"""

from dataclasses import dataclass, replace

import numpy as np

from svmqp.data.arrays import Array
from svmqp.data.doubled import Doubled, doubled_product
from svmqp.data.rows import CHUNK_CELLS
from svmqp.data.samples import Block
from svmqp.program import Program
from svmqp.proof.candidate import Candidate, Listed, PerRow


@dataclass(frozen=True, eq=False)
class Frame:
    """The change of coordinates. Rows of zero weight are dropped, however wild their values."""

    centre: Array
    scale: float

    @property
    def moves(self) -> bool:
        return self.scale != 1 or bool(self.centre.any())

    def block(self, block: Block) -> Block:
        if not block.weight.all():
            block = block.take(np.flatnonzero(block.weight))
        if not self.moves:
            return block
        noise = (
            block.noise if self.scale == 1 else block.noise.scaled(np.full((1, 1), 1 / self.scale))
        )
        return replace(block, X=block.X.moved(self.centre, self.scale), noise=noise)

    def program(self, program: Program) -> Program:
        box = program.box and (program.box[0] * self.scale, program.box[1] * self.scale)
        samples = program.samples
        if self.moves or samples.summary.counts.sum() < samples.shape[0]:
            samples = samples.transformed(self.block)
        return replace(program, samples=samples, C=program.C * self.scale**2, box=box)

    def enter(self, point: Candidate) -> Candidate:
        """A warm start in the new coordinates."""
        return replace(point, w=point.w * self.scale, b=self._plus_score(point.b, point.w))

    def leave(self, point: Candidate) -> Candidate:
        """A backend's candidate in the user's coordinates."""
        w, multipliers = point.w / self.scale, point.multipliers
        by_number = isinstance(multipliers, Listed) and multipliers.rest is None
        return replace(
            point,
            w=w,
            b=self._plus_score(point.b, -w),
            multipliers=multipliers
            if multipliers is None or by_number
            else _Seen(self, multipliers),
            direction=None if point.direction is None else point.direction / self.scale,
        )

    def _plus_score(self, b: float, w: Array) -> float:
        if not self.centre.any() or not np.isfinite(w).all():
            return b
        return float((doubled_product(self.centre[None, :], w) + Doubled(b)).high[0])


@dataclass(frozen=True, eq=False)
class _Seen:
    """Multipliers computed from the rows exactly as the backend saw them, rounding included."""

    frame: Frame
    multipliers: PerRow

    def __call__(self, block: Block) -> Array:
        seen = self.multipliers(self.frame.block(block))
        if len(seen) == len(block.y):
            return seen
        a = np.zeros(len(block.y))
        a[block.weight > 0] = seen
        return a


def choose_frame(program: Program) -> Frame:
    """Large data that is already tame is left where it is, since moving it means a copy."""
    samples = program.samples
    pilot = samples.subsample(64)
    centre = pilot.X.typical_row(samples.summary.extent) * program.intercept
    squares = pilot.X.moved(centre, 1.0).column_squares(np.full(len(pilot.y), 1 / len(pilot.y)))
    size = np.sqrt(squares.sum())
    scale = float(2.0 ** np.round(np.log2(size))) if size > 0 else 1.0  # a power of 2 is exact
    if program.in_memory and program.block.X.cells + 64 * samples.shape[0] <= CHUNK_CELLS // 4:
        return Frame(centre, scale)
    far = np.abs(centre) > 30 * np.sqrt(squares)
    far &= np.abs(centre) > 1e-3 * size
    return Frame(centre * far.any(), 1.0 if 2**-12 <= scale <= 2**20 else scale)
