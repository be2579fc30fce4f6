"""The one form to which every problem reduces, and on which every backend works."""

import math
from dataclasses import field, replace
from functools import cached_property, partial

import numpy as np

from svmqp.data.arrays import EPS, Array, Indices
from svmqp.data.rows import Extent, as_rows
from svmqp.data.samples import Block, Samples
from svmqp.program.constraints import Constraints
from svmqp.program.losses import HINGE, Loss, Quadratic
from svmqp.program.penalties import L2, Penalty
from svmqp.program.rank import redundant_columns
from svmqp.program.ratios import ratio
from svmqp.records import record

# Smaller problems are solved in less time than it takes to import Numba.
_COMPILED_FROM_CELLS = 1_000_000
# The default tolerance, which a loss at the level of rounding should just meet.
_USUAL_TOL = 1e-6
# A generous bound on a score's error in doubled precision, as a share of float64's last digit.
_IN_DOUBLED_PRECISION = 1e3 * EPS


@record
class Program:
    """min R(w) + q·w + constant + C Σ weightᵢ loss(mᵢ, sᵢ), for w within the constraints.

    The sum is over the terms, and q is `linear`. b = 0 unless `intercept`; a b that has a cost or
    a constraint is a free weight on a column of ones. The hard margin is the hinge with C = ∞.
    An objective under `floor` is negligible.
    """

    samples: Samples
    loss: Loss
    C: float
    intercept: bool
    penalty: Penalty = L2
    constraints: Constraints = field(default_factory=Constraints)
    linear: Array | None = None
    constant: float = 0.0
    floor: float = 0.0

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of terms and of weights."""
        return self.samples.shape

    @property
    def extent(self) -> Extent:
        return self.samples.summary.extent

    @property
    def hard(self) -> bool:
        return np.inf == self.C

    @cached_property
    def quadratic(self) -> Quadratic | None:
        """The terms' loss as data, if they are exact and it makes a quadratic program."""
        return self.loss.quadratic if self.samples.exact else None

    @cached_property
    def piecewise_linear(self) -> bool:
        """Whether every term's loss is the plain hinge."""
        return not self.mixed and self.quadratic == HINGE

    @cached_property
    def mixed(self) -> bool:
        """Whether the terms are of different kinds, each with its own cap and softness."""
        return self.quadratic is not None and np.ndim(self.quadratic.cap) > 0

    @cached_property
    def has_kink(self) -> bool:
        """Whether the loss of a term without errors has one."""
        return self.loss.kink_width(np.zeros(1)) == 0

    @cached_property
    def is_qp(self) -> bool:
        """Whether it is a quadratic or a linear program."""
        return self.quadratic is not None and self.penalty.norms is not None

    @cached_property
    def l1(self) -> Array:
        """Each weight's multiple of |w| in the penalty, shape (d,). It is 0 in a user's own."""
        return np.full(self.shape[1], (self.penalty.norms or (0.0, 0.0))[0])

    @cached_property
    def l2(self) -> Array:
        """Each weight's multiple of w²/2, which solvers differentiate. The rest goes by `prox`."""
        return np.full(self.shape[1], (self.penalty.norms or (0.0, 0.0))[1])

    @cached_property
    def free(self) -> Indices:
        """The weights that have no penalty."""
        return self.penalty.free(self.shape[1])

    @cached_property
    def redundant(self) -> Indices:
        """The free weights that are held at 0, since their columns depend on the others."""
        return redundant_columns(self)

    @cached_property
    def centre(self) -> Array:
        """A point among the rows, which sparse rows can be measured from and stay sparse."""
        return self.samples.pilot.X.typical_row(self.extent)

    @property
    def least(self) -> float:
        """A lower bound that needs no multipliers."""
        return self.constant if self.linear is None else -np.inf

    @cached_property
    def strongly_convex(self) -> bool:
        """Whether every weight has a ridge, so that the multipliers determine w."""
        return bool(self.l2.all())

    @cached_property
    def ridge_only(self) -> bool:
        """Whether the penalty is ½‖w‖² and nothing else acts on w, which is a sum of the rows."""
        return self.penalty == L2 and not self.constraints and self.linear is None

    @cached_property
    def in_memory(self) -> bool:
        return isinstance(self.samples, Block)

    @property
    def is_large(self) -> bool:
        """Whether compiled passes repay the import of Numba."""
        return math.prod(self.shape) >= _COMPILED_FROM_CELLS

    @property
    def explicit(self) -> bool:
        """Whether w has a weight for each feature, and not a kernel's coefficient for each row."""
        return not self.in_memory or self.block.X.explicit

    @property
    def block(self) -> Block:
        """All the terms at once, for algorithms that keep a variable for each."""
        assert isinstance(self.samples, Block), "this algorithm needs the rows in memory"
        return self.samples

    @property
    def box(self) -> tuple[Array, Array] | None:
        return self.constraints.box

    @cached_property
    def boxed_penalty(self) -> Penalty:
        """The penalty, made infinite outside the box."""
        return self.penalty.within(self.box)

    @property
    def alpha_scale(self) -> float:
        """A term's multiplier is α = alpha_scale · weight · a, where a is a slope of its loss.

        The hard margin's a is unbounded.
        """
        return 1.0 if self.hard else self.C

    @property
    def typical_cost(self) -> float:
        """α / a for the median term. An outside solver is given the objective divided by this."""
        return float(self.alpha_scale * np.median(self.block.weight))

    def to_alpha(self, a: Array) -> Array:
        return self.alpha_scale * self.block.weight * a

    def to_slopes(self, alpha: Array) -> Array:
        return ratio(alpha, self.alpha_scale * self.block.weight)

    @property
    def caps(self) -> Array:
        """The most that each term's α can be, in a quadratic program."""
        assert self.quadratic is not None
        return self.C * self.quadratic.cap * self.block.weight

    @property
    def softness(self) -> Array:
        """In a quadratic program a term costs the maximum over its α of α·m - softness·α²/2."""
        assert self.quadratic is not None
        return self.quadratic.softness / (self.C * self.block.weight)

    def on_columns(self, columns: Indices, w: Array) -> "Program":
        """The program in these weights alone. The others are 0, as they are in the feasible w."""
        return replace(
            self,
            samples=self.samples.transformed(partial(block_on_columns, columns)),
            penalty=self.penalty.on_columns(columns),
            constraints=self.constraints.on_columns(columns, w),
            linear=None if self.linear is None else self.linear[columns],
        )

    def affine_part(self, w: Array) -> float:
        """q·w + constant."""
        return self.constant + (0.0 if self.linear is None else float(self.linear @ w))

    def affine_size(self, w: Array) -> float:
        """|q|·|w| + |constant|, which is how much of the objective may cancel."""
        return abs(self.constant) + (0.0 if self.linear is None else np.abs(self.linear * w).sum())

    def gap_floor(self, w: Array, b: float) -> float:
        """The least that a gap is measured against, since an optimum can be 0.

        In a regression it is the loss of residuals as small as the last digit of the largest target
        or of b, divided by the default tolerance. Inside a tube rounding costs nothing, so there
        the residuals are those that doubled precision leaves. A classifier's optimum is 0 only if
        free weights separate its classes, and then the other weights are as small as a last digit.
        Where a linear term can cancel the rest, the floor leaves twelve digits of that term.
        """
        floor = self.floor + _USUAL_TOL * self.affine_size(w)
        if (margin := self.samples.margin) > 0:
            if len(self.free) and self.quadratic:
                floor += self.penalty.value(EPS / (self.extent.sizes + 1)) / _USUAL_TOL
            return floor
        summary = self.samples.summary
        residual = EPS * (summary.targets.size + abs(b)) * (_IN_DOUBLED_PRECISION if margin else 2)
        loss = np.diff(self.loss.value(np.array([[0.0], [residual]])), axis=0).mean()
        return floor + self.C * summary.weights.sum() * loss / _USUAL_TOL

    def objective(self, w: Array, b: float) -> float:
        """No constraint is checked."""
        penalty = self.penalty_at(w, self.extent.image(w).vector)
        if self.hard:
            return penalty
        loss = self.samples.reduce(partial(_total_loss, self.loss, w, b))
        return penalty + self.affine_part(w) + self.C * loss

    def penalty_at(self, w: Array, image: Array) -> float:
        """R(w). With a kernel that is ½ wᵀK w, and `image` is K w."""
        return self.penalty.value(w) if self.explicit else np.dot(w, image) / 2

    def length(self, w: Array) -> float:
        """‖w‖."""
        return self.extent.length(w)


def _total_loss(loss: Loss, w: Array, b: float, block: Block) -> float:
    loss = loss.of_terms(block.index)
    return block.total(loss(block.shortfall(w, b), block.noise.spread(w)))


def block_on_columns(columns: Indices, block: Block) -> Block:
    block = block if block.exact else block.written_out()
    X = as_rows(block.X.stored.matrix[:, columns])
    X = X if block.X.copies == 1 else type(block.X)(X)
    return replace(block, X=X, noise=block.noise.on_columns(columns))
