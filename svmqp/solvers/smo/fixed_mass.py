"""Sequential minimal optimisation with Σα fixed, which is the dual of a problem with ν.

Pair steps keep Σαy. With one class that is Σα, and the b that they find is -ρ. Otherwise ρ is
the multiplier of Σα = mass, and each round is a step of the method of multipliers (Hestenes,
1969): it adds stiffness·(Σα - mass)²/2 to the objective, and so stiffness·yyᵀ to K.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from svmqp.data.arrays import Indices
from svmqp.program import Program
from svmqp.proof.candidate import Candidate, Listed
from svmqp.runtime.compiling import compiled
from svmqp.solvers import plan
from svmqp.solvers.run import AIM, Run
from svmqp.solvers.smo import _BATCH_ENDS_AT, _FIRST_BATCH, _LEAST_CLEARANCE, _Dual
from svmqp.solvers.smo.rounds import Assessment, improve


def suits(program: Program) -> bool:
    return not program.explicit and program.samples.summary.counts.sum() >= plan._FEW_KERNEL_ROWS


def solve(program: Program, mass: float, run: Run) -> Iterator[tuple[float, Candidate]]:
    """(ρ, a candidate of the soft margin at C / ρ). It gives up if the steps crawl."""
    dual = _FixedMass(program, mass, run)
    going = dual.join_in_batches()
    aim = AIM * run.tol
    while True:
        found = dual.assess(aim)
        run.estimate(found.gap)
        stopping = not going or found.is_rounding or run.exhausted
        if found.gap > aim and not stopping:
            going = dual.take_round(found)
        elif not dual.unshrink():
            if dual.rho > 0:
                yield dual.rho * dual.unit, dual.candidate(found.b * program.intercept, 1.0)
            if stopping:
                return
            aim = AIM * found.gap


class _FixedMass(_Dual):
    """`point`, `rho` and `mass` are in multiples of `unit`, which keeps the scores near 1."""

    def __init__(self, program: Program, mass: float, run: Run) -> None:
        block = program.block.take(np.flatnonzero(program.block.weight))
        self.y = block.y
        self.one_class = bool((self.y > 0).all())
        pairs = program.intercept or self.one_class
        with run.within(None, None):
            super().__init__(replace(program, samples=block, intercept=pairs), run, None)
        self.settings = self.settings._replace(stretches=False)
        self.stiffness = self.rows.squared_norms().mean() * (not self.one_class)
        self.nu = mass / program.caps.sum()
        self.rho = self.unit = 1.0
        self.mass = 0.0
        self._move_rho(-1.0)

    def join_in_batches(self) -> bool:
        """Of each batch, the terms with the least margins bring in its share of the mass."""
        beta, g, low, high, _, _ = self.point
        order = np.random.default_rng(0).permutation(len(g))
        self.active = order[:0]
        seen = 0
        going = True
        while seen < len(order):
            batch = order[seen : seen + max(seen // 2, _FIRST_BATCH)]
            g[batch] -= self.rows.inner_times(batch, order[:seen], beta[order[:seen]])
            seen += len(batch)
            joined, before = order[:seen], beta.copy()
            earlier, self.mass = self.mass, self.nu * (high - low)[joined].sum()
            self._fill(joined)
            self.active = np.union1d(self.active, np.append(batch, np.flatnonzero(beta != before)))
            g[self.active] -= self.rows.inner_times(self.active, joined, (beta - before)[joined])
            self._move_rho(self.rho * (self.mass / (earlier or self.mass) - 1))
            found = self.assess(self.run.tol)
            if going and seen < len(order) and not self.run.exhausted:
                going = self.take_round(found._replace(target=_BATCH_ENDS_AT * found.worst))
        return going

    def _fill(self, terms: Indices) -> None:
        beta, g, low, high, _, _ = self.point
        y = self.y
        sides = [terms[y[terms] > 0], terms[y[terms] < 0]]
        sides = sides if self.settings.intercept and not self.one_class else [terms]
        for side in sides:
            side = side[np.argsort(-(y * g)[side])]
            alpha, caps = (y * beta)[side], (high - low)[side]
            wanted = self.mass / len(sides) - alpha.sum()
            room = caps - alpha
            beta[side] = y[side] * np.clip(wanted - np.cumsum(room) + caps, alpha, caps)

    def assess(self, aim: float) -> Assessment:
        """The gap is measured against ½‖w‖², which is the size of the objective."""
        found = super().assess(aim)
        if self.one_class:
            self._move_rho(-found.b)
        self._rescale(max(abs(self.rho), found.worst) or 1.0)
        beta, g, _, _, linear, _ = self.point
        depth = abs(beta @ (linear - g)) / 2
        share = depth / abs(beta @ (linear + g) / 2)
        found = super().assess(aim * share)
        # Too much mass costs the proof little, and too little costs it much.
        self.spare = aim * depth / 8
        missed = abs(self.mass + self.spare - self.y @ beta) / depth
        return found._replace(gap=max(found.gap / share, 4 * missed))

    def take_round(self, found: Assessment) -> bool:
        point, run = self.point, self.run
        members = self.active[self.members[: found.size]]
        K = self.room[: found.size**2].reshape(found.size, found.size)
        self.rows.space.fill_gram(self.rows.matrix[members], K)
        y = self.y[members]
        if self.stiffness:
            K += np.outer(self.stiffness * y, y)
        point.g[members] += y * self._pull()
        patience = plan._crawling_steps(found.size)
        allowed = int(min(patience, run.max_iter - run.iterations))
        steps, change = compiled(improve)(point, members, K, self.settings, found.target, allowed)
        run.count("smo", None, steps)
        point.g[members] -= y * (pull := self._pull())
        self.active = self.active[self.violation > -max(found.worst, _LEAST_CLEARANCE)]
        others = np.setdiff1d(self.active, members, assume_unique=True)
        point.g[others] -= self.rows.inner_times(others, members, change)
        self._move_rho(pull)
        return 0 < steps < allowed

    def candidate(self, b: float, stretch: float) -> Candidate:
        beta, _, low, high, _, _ = self.point
        slopes = Listed(self.program.block.index, self.y * beta / (high - low))
        return Candidate(self.rows.combine(beta / self.rho), b / self.rho, slopes)

    def _pull(self) -> float:
        return self.stiffness * (self.mass + self.spare - self.y @ self.point.beta)

    def _move_rho(self, change: float) -> None:
        self.rho += change
        self.point.g[:] += change * self.y
        self.point.linear[:] = self.rho * self.y

    def _rescale(self, size: float) -> None:
        for vector in self.point[:5]:
            vector /= size
        self.rho /= size
        self.mass /= size
        self.unit *= size
