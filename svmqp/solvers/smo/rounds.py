"""Kernel SVMs by sequential minimal optimisation on a working set, whose kernel rows are cached.

The variables are the coefficients β = αy, and g = y - Kβ. Each round optimises the rows that are
off their bounds together with the worst violators, then updates the other rows' g in one blocked
product. Rows far from the margin are shrunk: their g goes stale until the end.
"""

from collections.abc import Iterator

import numpy as np

from svmqp.builders.program import Program
from svmqp.compiling import compiled
from svmqp.data.arrays import EPS, Array
from svmqp.data.kernels.products import first_copies
from svmqp.data.kernels.rows import KernelRows
from svmqp.proof.candidate import Candidate, Listed
from svmqp.solvers.hinge_dual import best_intercept, project_multipliers
from svmqp.solvers.run import Run
from svmqp.solvers.smo.cache import WorkingSet
from svmqp.solvers.smo.newton import Subproblem, newton_steps
from svmqp.solvers.smo.pairs import pair_steps, single_steps

# So few rows are solved by Newton steps in less time than it takes to import Numba.
_COMPILED_FROM_ROWS = 400
_NEWCOMERS = 512
# The hard margin is a soft one whose C, in units of 1 / k(x, x), is raised until it binds no row.
_HARD_CS = (1e4, 1e8, 1e12)
_MAX_IDLE_ROUNDS = 12
P = dict(new=512, inner=0.1, shrink=1.0, keep=0.25, dbg=0)


def solve(program: Program, run: Run) -> Iterator[Candidate]:
    state = _State(program, run)
    if not program.hard:
        yield from state.optimise(program.C * program.block.weight)
        return
    yield from _conflicting_copies(program, state.rows)
    unit = np.median(state.rows.squared_norms()) or 1.0
    for C in _HARD_CS:
        cost = np.full(
            len(state.y), max(C / unit, 2 * np.abs(state.beta).max() * (C == _HARD_CS[0]))
        )
        for candidate in state.optimise(cost):
            yield candidate
            if state.capped:
                break
        if not state.capped:
            return


def _conflicting_copies(program: Program, rows: KernelRows) -> Iterator[Candidate]:
    """Multipliers on one point that has both labels, if there is such a point."""
    block, first = program.block, first_copies(rows.points)
    for row in np.flatnonzero(block.y != block.y[first])[:1]:
        pair = block.index[[first[row], row]]
        yield Candidate(np.zeros(block.shape[1]), 0.0, Listed(pair, np.ones(2)))


class _State:
    def __init__(self, program: Program, run: Run) -> None:
        block = program.block
        assert isinstance(block.X, KernelRows)
        self.program, self.run, self.rows, self.y = program, run, block.X, block.y
        self.beta = np.zeros(len(self.y))
        if run.start is not None:
            alpha = self.y * run.start.w[self.rows.matrix]
            self.beta = self.y * project_multipliers(program, alpha)
        self.working = WorkingSet(self.rows)
        self.rng = np.random.default_rng(0)

    @property
    def capped(self) -> bool:
        """Whether the stand-in for the hard margin's infinite C holds some row back."""
        return self.program.hard and bool((np.abs(self.beta) == self.cost).any())

    def optimise(self, cost: Array) -> Iterator[Candidate]:
        run, self.cost = self.run, cost
        self.low, self.high = np.minimum(self.y * cost, 0), np.maximum(self.y * cost, 0)
        self.crawling = len(cost) < _COMPILED_FROM_ROWS
        self._refresh()
        aim, idle, least = 0.7 * run.tol, 0, np.inf
        while not run.exhausted and idle < _MAX_IDLE_ROUNDS:
            b, violations = self._violations()
            gap, worst = self._plane()[2], violations.max()
            run.count(gap, iterations=0)
            if P["dbg"]:
                print(
                    f"{run.seconds:.3f} it {run.iterations} gap {gap:.1e} worst {worst:.1e} active {len(self.active)} W {len(self.working.members)} free {((self.low < self.beta) & (self.beta < self.high)).sum()} sv {(self.beta != 0).sum()} {self.crawling} {idle}"
                )
            rounding = (
                4
                * EPS
                * (
                    1
                    + self.rows.bounds.radius
                    * np.linalg.norm(self.beta * self.rows.squared_norms() ** 0.5)
                )
            )
            if gap <= aim or worst <= rounding:
                if self.stale:
                    self._refresh()
                    idle += 1
                    continue
                yield self._candidate()
                if worst <= rounding:
                    return
                aim = gap / 4
            self._shrink(violations)
            enough = max(worst * aim / gap / 2, rounding / 2)
            gain = self._round(b, violations, max(enough, P["inner"] * worst))
            progress = gap < 0.9 * least or gain > max(1e-3 * gap, 1e-13) * np.abs(self.beta).sum()
            idle, least = 0 if progress else idle + 1, min(least, gap)
        if self.stale and self.run.iterations:
            self._refresh()
        yield self._candidate()

    def _refresh(self) -> None:
        """Every row's g, afresh. The certificate's K w is this same product."""
        self.g = self.y - self.rows.scores(self.rows.combine(self.beta))
        self.active, self.stale = np.arange(len(self.y)), False

    def _violations(self) -> tuple[float, Array]:
        """A b, and how far each active row's g is on the wrong side of it (negative if right)."""
        at = self.active
        g, rises, falls = self.g[at], self.beta[at] < self.high[at], self.beta[at] > self.low[at]
        b = 0.0
        if self.program.intercept:
            ends = g[rises].max(initial=g.min()), g[falls].min(initial=g.max())
            free = rises & falls
            b = float(
                np.clip(np.median(g[free]), min(ends), max(ends)) if free.any() else np.mean(ends)
            )
        return b, np.maximum(np.where(rises, g - b, -np.inf), np.where(falls, b - g, -np.inf))

    def _shrink(self, violations: Array) -> None:
        self.kept = violations >= -P["shrink"] * max(violations.max(), 0.02)

    def _round(self, b: float, violations: Array, target: float) -> float:
        """Optimise one working set: the gain in the dual objective."""
        at = self.active
        free = (self.low[at] < self.beta[at]) & (self.beta[at] < self.high[at])
        P["nz"] = self.beta[at] != 0
        members = self.working.choose(at, violations, free, self.g[at] > b, self.rng, P)
        part = Subproblem(
            self.working.gram, *(a[members] for a in (self.beta, self.g, self.low, self.high))
        )
        self._descend(part, target)

        change = part.beta - self.beta[members]
        gain = 0.5 * change @ (self.g[members] + part.g)
        self.active = np.union1d(at[self.kept], members)
        others, moved, index = (
            np.setdiff1d(self.active, members, True),
            change != 0,
            self.rows.matrix,
        )
        self.g[others] -= self.rows.space.times(index[others], index[members[moved]], change[moved])
        self.beta[members], self.g[members], self.stale = part.beta, part.g, True
        return float(gain)

    def _descend(self, part: Subproblem, target: float) -> None:
        run, intercept, size = self.run, self.program.intercept, len(part.beta)
        # About as many pair steps as the Newton steps would cost.
        patience = 0 if self.crawling else 20_000 + size * size // 10
        while patience > 0 and not run.exhausted:
            steps = int(min(2**25 // size, patience, run.max_iter - run.iterations))
            taken, left = compiled(pair_steps if intercept else single_steps)(*part, target, steps)
            run.count(iterations=taken)
            if left <= target:
                return
            patience -= taken
        if not run.exhausted:
            self.crawling = True
            newton_steps(part, intercept, run)

    def _plane(self) -> tuple[float, float, float]:
        """The best b, a factor to stretch the plane by, and the relative gap that they leave."""
        alpha, m = self.y * self.beta, self.y * self.g
        b = best_intercept(self.program, m) if not self.capped else self._violations()[0]
        square, m = alpha @ (1 - m), m - self.y * b
        # If α is far below C, a row on the margin costs less just outside it than just inside.
        inside = m[alpha < self.cost].max(initial=0)
        stretches = [1.0, 1 / (1 - inside)] if inside < 0.5 else [1.0]
        uppers = [
            0.5 * t * t * square + self.cost @ np.maximum(1 - t * (1 - m), 0) for t in stretches
        ]
        upper = min(uppers)
        return b, stretches[uppers.index(upper)], 1 - (alpha.sum() - 0.5 * square) / upper

    def _candidate(self) -> Candidate:
        program, (b, stretch, _) = self.program, self._plane()
        a = self.y * self.beta / (program.alpha_scale * program.block.weight)
        w = self.rows.combine(stretch * self.beta)
        return Candidate(w, stretch * b, Listed(program.block.index, a))
