"""Dual coordinate descent with shrinking, for quadratic and logistic losses under a ridge.

    1. Take epochs. Each moves every active term's α in turn, and keeps w = ∇R*(Σαyx) up to date.
       A term whose α rests at a bound, well clear of its kink, stops being active.
    2. Once the active terms' gap has fallen far enough, review all the terms, and make active again
       any that have come near their kinks. So the next epoch sees the whole duality gap.
    3. Stop when that gap is within the tolerance, or at a limit.

The source is Hsieh, Chang, Lin, Keerthi and Sundararajan (2008), as in LIBLINEAR. Unlike there, b
and a few weights may go unpenalised, steps are over-relaxed, and the test is on the gap.
`dual_epoch` has the step.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
import scipy.sparse as sp

from svmqp.builders.forms.recovery import best_intercept
from svmqp.data.arrays import EPS, TINY, Array
from svmqp.data.rows import CHUNK_CELLS
from svmqp.program import Program
from svmqp.program.losses import Hinge, Logistic
from svmqp.proof.candidate import Candidate
from svmqp.solvers.numerics.dual_epoch import (
    CELLS_A_CALL,
    DualTerms,
    Epochs,
    mostly_ridged,
)
from svmqp.solvers.numerics.linear_systems import cholesky_solver
from svmqp.solvers.numerics.terms import Terms, starting_multipliers
from svmqp.solvers.run import AIM, Run, default_passes

# All terms are reviewed after this gain in the gap, or after this many passes' worth of epochs.
_GAIN_A_REVIEW = 300
_PASSES_A_REVIEW = 10


def applies(program: Program) -> bool:
    known = program.is_qp or (isinstance(program.loss, Logistic) and program.samples.exact)
    plain = program.in_memory and program.explicit and program.linear is None and not program.mixed
    return plain and known and mostly_ridged(program)


def solve(
    program: Program, run: Run, patience: Callable[[int], float] = lambda _: np.inf
) -> Iterator[Candidate]:
    """The descent gives up once it has read `patience(active terms)` cells."""
    dual = _Dual(program, run)
    aim = AIM * run.tol
    while aim > EPS and not run.must_stop(default_passes(program.block.X.cells)):
        gap = dual.take_epoch(shrink=False)
        run.estimate(gap)
        if gap <= aim:
            yield dual.candidate()
            aim = AIM * gap
        dual.descend(max(min(gap, 1.0) / _GAIN_A_REVIEW, aim))
        dual.review()
        if dual.epochs.cells_read > patience(len(dual.epochs.active)):
            break
    yield dual.candidate()


class _Dual:
    def __init__(self, program: Program, run: Run) -> None:
        self.program = program
        self.run = run
        # The logistic loss's α have the hinge's caps, and never reach them.
        self.logistic = isinstance(program.loss, Logistic)
        capped = replace(program, loss=Hinge()) if self.logistic else program
        self.terms = terms = Terms(capped)
        self.X = X = terms.X.take(np.arange(len(terms.y))) if terms.X.copies > 1 else terms.X
        logistic = (np.arange(len(terms.y)) < terms.n) * self.logistic
        table = DualTerms(
            terms.y, 0.0, terms.caps, terms.offset, terms.softness, terms.ones, logistic
        )

        start = run.start
        mu = np.zeros(terms.k) if start is None or start.mu is None else start.mu
        alpha = np.append(starting_multipliers(capped, start), mu)
        v = X.combine(alpha * terms.y) if alpha.any() else np.zeros(X.shape[1])
        self.epochs = Epochs(program, X, table, program.l2, alpha, v)
        self.balances = self.logistic or not program.strongly_convex
        if start is not None and alpha.any():
            self.epochs.recentre(start.w[self.epochs.loose])
            self.epochs.b = start.b * program.intercept

    def take_epoch(self, shrink: bool) -> float:
        """The active terms' relative gap. Σ α·offset is between one and two times the optimum."""
        epochs = self.epochs
        self.run.count("coordinate_descent", self.run.on_iterate and np.append(epochs.w, epochs.b))
        gap = epochs.take_one(shrink) + self._unmet()
        return gap / (abs(float(epochs.alpha @ self.terms.offset)) + TINY)

    def descend(self, target: float) -> None:
        """Take epochs until the gap is about `target`, or for a while."""
        epochs = self.epochs
        stop = epochs.cells_read + _PASSES_A_REVIEW * (self.terms.X.cells + CELLS_A_CALL)
        gap = 0.0
        while epochs.cells_read < stop and not self.run.exhausted:
            last = gap
            gap = self.take_epoch(shrink=True)
            if gap * gap <= target * max(gap, last):  # an epoch sees the gap that the last one left
                break

    def review(self) -> None:
        """Make active the terms that are within the worst violation of their kinks."""
        program, terms, epochs = self.program, self.terms, self.epochs
        if self.logistic:
            return
        m = terms.shortfall(epochs.w, epochs.b)
        epochs.cells_read += program.block.X.cells + CELLS_A_CALL
        movable = terms.caps[self._violations(m) * terms.ones > 0].sum()
        if program.piecewise_linear and abs(epochs.imbalance) > movable:
            # These terms cannot restore the balance. With a small C, b would be slow to find more.
            shift = best_intercept(program, m[: terms.n], program.block.weight)
            epochs.b += shift
            m -= terms.y * terms.ones * shift
        violations = self._violations(m)
        epochs.violation = float(violations.max())
        epochs.active = np.flatnonzero((np.abs(m) <= epochs.violation) | (violations > 0))

    def candidate(self) -> Candidate:
        epochs = self.epochs
        alpha = self._balanced() if self.balances else epochs.alpha
        found = self.terms.candidate(epochs.w, epochs.b, alpha)
        # α is already exactly at its bounds, and on large data a polish would cost a fifth more.
        large = self.terms.X.cells > CHUNK_CELLS
        return replace(found, polished=large, band=epochs.violation)

    def _unmet(self) -> float:
        """About what it costs to balance α: by `_balanced`, or else by the proof's scaling."""
        epochs = self.epochs
        if self.balances:
            return float(epochs.rho * epochs.imbalance**2 + epochs.drift @ epochs.drift)
        return abs(epochs.imbalance)

    def _balanced(self) -> Array:
        """α, moved in proportion to its room until nothing pulls on b or on a loose weight."""
        terms = self.terms
        epochs = self.epochs
        room = np.minimum(epochs.alpha, terms.caps - epochs.alpha)
        A = sp.hstack([sp.csr_array(self.X.matrix[:, epochs.loose]), terms.ones[:, None]])
        inverse = cholesky_solver((A.T * room @ A).toarray())
        return epochs.alpha - terms.y * room * (
            A @ inverse(np.append(epochs.pull, epochs.imbalance))
        )

    def _violations(self, m: Array) -> Array:
        """How far each term is on the side of its kink that its α does not allow."""
        alpha = self.epochs.alpha
        m = m - self.terms.softness * alpha
        return np.where(m > 0, m * (alpha < self.terms.caps), -m * (alpha > 0))
