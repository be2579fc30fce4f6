"""The one form to which all four problems reduce, and on which every backend works."""

from dataclasses import dataclass

import numpy as np

from svmqp.data.arrays import Array
from svmqp.data.samples import Block, Samples
from svmqp.program.losses import Loss


@dataclass(frozen=True, eq=False)
class Program:
    """min ½‖w‖² + C Σ weightᵢ loss(mᵢ, sᵢ), with w in `box` and b = 0 unless `intercept`.

    The hard margin is C = ∞.
    """

    samples: Samples
    loss: Loss
    C: float
    intercept: bool
    box: tuple[Array, Array] | None = None

    @property
    def hard(self) -> bool:
        return np.inf == self.C

    @property
    def piecewise_linear(self) -> bool:
        """Whether the loss is the plain hinge, which makes the program a QP."""
        return self.samples.exact

    @property
    def in_memory(self) -> bool:
        return isinstance(self.samples, Block)

    @property
    def explicit(self) -> bool:
        """Whether w has a weight for each feature, and not a kernel's coefficient for each row."""
        return not self.in_memory or self.block.X.explicit

    @property
    def block(self) -> Block:
        """All the rows at once, for algorithms that keep a variable per row."""
        assert isinstance(self.samples, Block), "this algorithm needs the rows in memory"
        return self.samples

    @property
    def alpha_scale(self) -> float:
        """A row's multiplier is α = alpha_scale · weight · a. The hard margin's a is unbounded."""
        return 1.0 if self.hard else self.C

    def length(self, w: Array) -> float:
        """‖w‖."""
        return self.samples.summary.extent.length(w)

    def clip(self, w: Array) -> Array:
        """The nearest w in the box."""
        return w if self.box is None else np.clip(w, *self.box)
