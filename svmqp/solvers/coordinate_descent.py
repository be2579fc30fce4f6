"""Dual coordinate descent with shrinking, for quadratic and logistic losses under a ridge.

    1. Take epochs. Each moves every active term's α in turn, and keeps w = ∇R*(Σαyx) up to date.
       A term whose α rests at a bound, well clear of its kink, stops being active.
    2. Once the active terms' gap has fallen far enough, review all the terms. That gives the true
       duality gap, and makes active again any that have come near their kinks.
    3. Stop when the true gap is within the tolerance, or at a limit.

The source is Hsieh, Chang, Lin, Keerthi and Sundararajan (2008), as in LIBLINEAR. Unlike there, b
and a few weights may go unpenalised, steps are over-relaxed, and the test is on the gap.
`dual_epoch` has the step.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
import scipy.sparse as sp

from svmqp.data.arrays import EPS, TINY, Array
from svmqp.data.rows import CHUNK_CELLS
from svmqp.program import Program
from svmqp.program.losses import Hinge, Logistic
from svmqp.proof.candidate import Candidate
from svmqp.solvers.numerics.dual_epoch import (
    CELLS_A_CALL,
    DualTerms,
    Epochs,
    Shrinkage,
    mostly_ridged,
)
from svmqp.solvers.numerics.linear_systems import cholesky_solver
from svmqp.solvers.numerics.terms import Terms, best_intercept, starting_multipliers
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
    gap = 1.0
    while aim > EPS and not run.must_stop(default_passes(program.block.X.cells)):
        dual.descend(max(min(gap, 1.0) / _GAIN_A_REVIEW, aim))
        gap = dual.review()
        run.estimate(gap)
        if gap <= aim:
            yield dual.candidate()
            aim = AIM * gap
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
        columns = terms.y, np.zeros(len(terms.y)), terms.caps, terms.offset, terms.softness
        table = DualTerms(*columns, terms.ones, (np.arange(len(terms.y)) < terms.n) * self.logistic)
        shrinkage = None
        if program.box is not None or program.l1.any():
            low, high = program.box or (-np.inf, np.inf)
            shrinkage = Shrinkage(0.0, low, high, program.l1)

        start = run.start
        mu = np.zeros(terms.k) if start is None or start.mu is None else start.mu
        alpha = np.append(starting_multipliers(capped, start), mu)
        v = X.combine(alpha * terms.y) if alpha.any() else np.zeros(X.shape[1])
        self.epochs = Epochs(
            X, table, program.l2, shrinkage, alpha, v, np.flatnonzero(program.l2 == 0)
        )
        self.balances = self.logistic or not program.strongly_convex
        if start is not None and alpha.any():
            self.epochs.recentre(start.w[self.epochs.loose])
            self.epochs.b = start.b * program.intercept
            # Terms far from the expected margin would only shake w about while the others settle.
            self._activate(terms.shortfall(start.w, start.b), start.band)

    def descend(self, target: float) -> None:
        """Take epochs until the active terms' relative gap is about `target`, or for a while."""
        epochs = self.epochs
        stop = epochs.cells_read + _PASSES_A_REVIEW * (self.terms.X.cells + CELLS_A_CALL)
        objective = gap = 0.0
        while len(epochs.active) and epochs.cells_read < stop and not self.run.exhausted:
            self.run.count(
                "coordinate_descent", self.run.on_iterate and np.append(epochs.w, epochs.b)
            )
            last, gap = gap, epochs.take_one(shrink=True)
            if gap > objective / _GAIN_A_REVIEW:  # after that it hardly changes
                objective = self._linear_part() / 2
            left = (
                gap * gap / (max(gap, last) + TINY)
            )  # an epoch sees the gap that the last one left
            if left + self._unmet() <= target * objective:
                break

    def review(self) -> float:
        """Look at every term: the true relative gap, and a fresh choice of the active terms."""
        program, terms, epochs = self.program, self.terms, self.epochs
        w = epochs.w
        m = program.block.per_row(lambda rows: rows.shortfall(w, epochs.b))
        if terms.k:
            m = np.append(m, program.constraints.excess(w))
        epochs.cells_read += program.block.X.cells + CELLS_A_CALL
        movable = terms.caps[self._violations(m) * terms.ones > 0].sum()
        if program.piecewise_linear and abs(epochs.imbalance) > movable:
            # These terms cannot restore the balance. With a small C, b would be slow to find more.
            shift = best_intercept(program, m[: terms.n])
            epochs.b += shift
            m -= terms.y * terms.ones * shift
        epochs.violation = float(self._violations(m).max())
        self._activate(m, epochs.violation)
        return abs(self._gap(m)) + self._unmet() / (self._linear_part() + TINY)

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
        terms, epochs = self.terms, self.epochs
        room = np.minimum(epochs.alpha, terms.caps - epochs.alpha)
        A = sp.hstack([sp.csr_array(self.X.matrix[:, epochs.loose]), terms.ones[:, None]])
        inverse = cholesky_solver((A.T * room @ A).toarray())
        return epochs.alpha - terms.y * room * (
            A @ inverse(np.append(epochs.pull, epochs.imbalance))
        )

    def _activate(self, m: Array, band: float) -> None:
        self.epochs.active = np.flatnonzero((np.abs(m) <= band) | (self._violations(m) > 0))

    def _violations(self, m: Array) -> Array:
        """How far each term is on the side of its kink that its α does not allow."""
        alpha = self.epochs.alpha
        if self.logistic:
            return np.full(len(m), np.inf)
        m = m - self.terms.softness * alpha
        return np.where(m > 0, m * (alpha < self.terms.caps), -m * (alpha > 0))

    def _linear_part(self) -> float:
        """Σ α·offset, which is between one and two times the optimum."""
        return abs(float(self.epochs.alpha @ self.terms.offset))

    def _gap(self, m: Array) -> float:
        """The relative gap of α, if it is balanced, and of the w that it gives."""
        program, alpha, w = self.program, self.epochs.alpha, self.epochs.w
        n = self.terms.n
        penalty = program.penalty.value(w)
        lower = penalty + float(alpha @ (m - self.terms.softness * alpha / 2))
        if self.logistic:
            caps = self.terms.caps[:n]
            lower -= caps @ program.loss.plane(alpha[:n] / caps, m[:n], np.zeros(1)).k
        if program.hard:
            closest = 1 - m.max()  # dividing w by this puts the closest row on the margin
            return (
                1 - np.divide(lower, program.penalty.value(w / closest)) if closest > 0 else np.inf
            )
        # A broken constraint is charged at twice its multiplier, which makes it an exact penalty.
        loss = program.C * program.block.weight @ program.loss.value(m[:n])
        return float(1 - lower / (penalty + loss + 2 * alpha[n:] @ np.abs(m[n:])))
