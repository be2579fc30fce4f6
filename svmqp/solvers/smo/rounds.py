"""Maximise a kernel SVM's dual in rounds, each on a working set whose kernel rows are cached.

The variables are the coefficients β = αy, and g = y - Kβ. Each round optimises the rows that are
off their bounds together with the worst violators, then updates the other rows' g in one blocked
product. Rows far from the margin are shrunk: their g goes stale until the end.
"""

from collections.abc import Iterator

import numpy as np

from svmqp.data.arrays import EPS, Array, Indices
from svmqp.kernels.rows import KernelRows
from svmqp.program import Program
from svmqp.proof.candidate import Candidate, Listed
from svmqp.runtime.compiling import compiled
from svmqp.solvers.numerics.hinge_dual import best_intercept
from svmqp.solvers.run import Run
from svmqp.solvers.smo.cache import MAX_MEMBERS, WorkingSet
from svmqp.solvers.smo.newton import Subproblem, newton_steps
from svmqp.solvers.smo.pairs import pair_steps, single_steps

# So few rows are solved by Newton steps in less time than it takes to import Numba.
_COMPILED_FROM_ROWS = 400
_FIRST_BATCH = 512
_MAX_NEWCOMERS = 3072
# A batch should bring about this many support rows. It has more violators, and all must fit.
_SUPPORT_PER_BATCH = 768
# A round ends at this share of the worst violation, since the rows outside it will move the rest.
_ROUND_ENDS_AT = 0.05
# A row is shrunk once it is on the right side by this share of the worst violation.
_SHRUNK_PAST = 0.9
# Pair steps return to Python, and so to the clock and to Ctrl-C, after reading this many values.
_VALUES_PER_CALL = 2**25
_MAX_IDLE_ROUNDS = 12


class Dual:
    """`active` lists the rows whose g is up to date. If that may not be all, g is `stale`."""

    def __init__(self, program: Program, run: Run, beta: Array) -> None:
        block = program.block
        assert isinstance(block.X, KernelRows)
        self.program, self.run, self.rows, self.y, self.beta = program, run, block.X, block.y, beta
        self.working = WorkingSet(self.rows)
        self.rng = np.random.default_rng(0)

    @property
    def capped(self) -> bool:
        """Whether the stand-in for the hard margin's infinite C holds some row back."""
        return self.program.hard and bool((np.abs(self.beta) == self.cost).any())

    def optimise(self, cost: Array) -> Iterator[Candidate]:
        """Ever better points, with 0 ≤ α ≤ cost."""
        run, self.cost = self.run, cost
        self.low, self.high = np.minimum(self.y * cost, 0), np.maximum(self.y * cost, 0)
        self.crawling = len(cost) < _COMPILED_FROM_ROWS
        self._refresh()
        if not self.beta.any():
            self._take_in_batches()
        aim, idle, least = 0.5 * run.tol, 0, np.inf
        while not run.exhausted and idle < _MAX_IDLE_ROUNDS:
            b, violations = self._violations()
            gap, worst, rounding = self._plane()[2], violations.max(), self._rounding()
            run.count(gap, iterations=0)
            if gap <= aim or worst <= rounding:
                if self.stale:
                    self._refresh()
                    idle += 1
                    continue
                yield self._candidate()
                if worst <= rounding:
                    return
                aim = gap / 4
            enough = max(worst * aim / gap, rounding) / 2 if gap > 0 else rounding / 2
            gain = self._round(b, violations, max(enough, _ROUND_ENDS_AT * worst))
            progress = gap < 0.9 * least or gain > max(1e-3 * gap, 1e-13) * np.abs(self.beta).sum()
            idle, least = 0 if progress else idle + 1, min(least, gap)
        if self.stale:
            self._refresh()
        yield self._candidate()

    def _refresh(self) -> None:
        """Every row's g, afresh. The certificate's K w is this same product."""
        self.g = self.y - self.rows.scores(self.rows.combine(self.beta))
        self.active, self.stale = np.arange(len(self.y)), False

    def _take_in_batches(self) -> None:
        """Let the rows join in random batches, with one round for each.

        The boundary then always fits a fair sample, so most of a batch's violators are there to
        stay. The worst violators of all the rows would crowd together and pull it to and fro.
        """
        order, seen = self.rng.permutation(self.active), _FIRST_BATCH
        self.active = order[:seen]
        while seen < len(order) and not self.run.exhausted:
            self._round(*self._violations(), _ROUND_ENDS_AT)
            self.run.count(1 - seen / len(order), iterations=0)
            used = np.flatnonzero(self.beta)
            size = min(seen // 2, _SUPPORT_PER_BATCH * seen // (len(used) + 1))
            batch = order[seen : seen + max(size, _FIRST_BATCH)]
            self.g[batch] -= self.rows.inner_times(batch, used, self.beta[used])
            self.active, seen = np.append(self.active, batch), seen + len(batch)

    def _violations(self) -> tuple[float, Array]:
        """A b, and how far each active row's g is on the wrong side of it (negative if right)."""
        at = self.active
        g, rises, falls = self.g[at], self.beta[at] < self.high[at], self.beta[at] > self.low[at]
        b = 0.0
        if self.program.intercept:
            ends = sorted([g[rises].max(initial=g.min()), g[falls].min(initial=g.max())])
            free = rises & falls
            b = float(np.clip(np.median(g[free]), *ends) if free.any() else np.mean(ends))
        return b, np.maximum(np.where(rises, g - b, -np.inf), np.where(falls, b - g, -np.inf))

    def _rounding(self) -> float:
        """The violation that the rounding of g alone would typically leave."""
        terms = self.rows.bounds.radius * np.sqrt(self.beta**2 @ self.rows.squared_norms())
        return float(4 * EPS * (1 + terms))

    def _round(self, b: float, violations: Array, target: float) -> float:
        """Optimise one working set: the gain in the dual objective."""
        at, members = self.active, self._choose(b, violations)
        vectors = (vector[members] for vector in (self.beta, self.g, self.low, self.high))
        part = Subproblem(self.working.gram, *vectors)
        self._descend(part, target)

        change = part.beta - self.beta[members]
        gain = 0.5 * change @ (self.g[members] + part.g)
        near = at[violations >= -_SHRUNK_PAST * max(violations.max(), 0.02)]
        others, moved = near[~np.isin(near, members, kind="table")], change != 0
        self.g[others] -= self.rows.inner_times(others, members[moved], change[moved])
        self.beta[members], self.g[members] = part.beta, part.g
        self.active, self.stale = np.append(others, members), True
        return float(gain)

    def _choose(self, b: float, violations: Array) -> Indices:
        """The rows off their bounds, the worst violators, and a few that are close to violating."""
        at = self.active
        kept = (self.low[at] < self.beta[at]) & (self.beta[at] < self.high[at])
        newcomers = min(int(np.sum((violations > 0) & ~kept)), _MAX_NEWCOMERS)
        count = min(int(1.25 * kept.sum()) + newcomers + 128, MAX_MEMBERS)
        share = 1 + newcomers // 4
        if kept.sum() + newcomers > MAX_MEMBERS:
            # They do not all fit. Successive sets overlap, or each would undo the last one's work.
            kept &= np.isin(at, self.working.members) & (self.rng.random(len(at)) < 0.5)
            share = (count - kept.sum()) // 2
        # What one row gains another must give up, so each side of b has a share of the places.
        for side in (self.g[at] > b, self.g[at] <= b):
            rows = np.flatnonzero(side & ~kept)
            kept[rows[np.argsort(-violations[rows])[:share]]] = True
        return self.working.fill(at, np.where(kept, np.inf, violations), count)

    def _descend(self, part: Subproblem, target: float) -> None:
        run, intercept, size = self.run, self.program.intercept, len(part.beta)
        # About as many pair steps as the Newton steps would cost.
        patience = 0 if self.crawling else 20_000 + size * size // 10
        while patience > 0 and not run.exhausted:
            steps = int(min(_VALUES_PER_CALL // size, patience, run.max_iter - run.iterations))
            taken, left = compiled(pair_steps if intercept else single_steps)(*part, target, steps)
            run.count(iterations=taken)
            if left <= target:
                return
            patience -= taken
        if not run.exhausted:
            self.crawling = True
            newton_steps(part, intercept, run)

    def _plane(self) -> tuple[float, float, float]:
        """The best b, a factor to stretch the plane by, and the relative gap that they leave.

        Shrunk rows are presumed to be on the right side still, where they add nothing to the gap.
        """
        alpha, m = self.y * self.beta, self.y * self.g
        square = alpha @ (1 - m)
        b = self._violations()[0] if self.capped or self.stale else best_intercept(self.program, m)
        lower, at = alpha.sum() - 0.5 * square, self.active
        alpha, cost, m = alpha[at], self.cost[at], m[at] - self.y[at] * b

        def excess(stretch: float) -> float:
            moved = 1 - stretch * (1 - m)
            owed = np.maximum((cost - alpha) * moved, -alpha * moved)
            return float(0.5 * (stretch - 1) ** 2 * square + owed.sum())

        # If α is far below C, a row on the margin costs less just outside it than just inside.
        inside = min(m[alpha < cost].max(initial=0), 0.5)
        least, stretch = min((excess(t), t) for t in (1.0, 1 / (1 - inside)))
        return b, stretch, least / (abs(lower) + least)

    def _candidate(self) -> Candidate:
        block, (b, stretch, _) = self.program.block, self._plane()
        a = self.y * self.beta / (self.program.alpha_scale * block.weight)
        return Candidate(
            self.rows.combine(stretch * self.beta), stretch * b, Listed(block.index, a)
        )
