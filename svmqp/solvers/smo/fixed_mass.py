"""Sequential minimal optimisation with Σα fixed, which is the dual of a problem with ν.

Pair steps keep Σαy. With one class that is Σα, and the b that they find is -ρ. Otherwise ρ is
the multiplier of Σα = mass, and each round is a step of the method of multipliers (Hestenes,
1969): it adds stiffness·(Σα - mass)²/2 to the objective, and so stiffness·yyᵀ to K.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from svmqp.data.arrays import Indices
from svmqp.program import Program
from svmqp.proof.candidate import Candidate, Listed
from svmqp.runtime.compiling import compiled
from svmqp.solvers.run import AIM, Run
from svmqp.solvers.smo import BATCH_ENDS_AT, DEFAULT_STEPS, FIRST_BATCH, Dual
from svmqp.solvers.smo.rounds import Assessment, improve


def solve(
    program: Program, mass: float, run: Run, patience: Callable[[int], float]
) -> tuple[float, Candidate]:
    """ρ, and a candidate of the soft margin at C / ρ. A round gives up after `patience` steps."""
    dual = _FixedMass(program, mass, run, patience)
    order = np.random.default_rng(0).permutation(len(dual.y))
    while (seen := len(dual.active)) < len(order) and not (seen and run.exhausted):
        dual.join(order[seen : seen + max(seen // 2, FIRST_BATCH)])
        found = dual.assess(run.tol)
        dual.take_round(found._replace(target=BATCH_ENDS_AT * found.worst))
    aim = AIM * run.tol
    while (found := dual.assess(aim)).gap > aim:
        run.estimate(found.gap)
        if found.is_rounding or run.must_stop(DEFAULT_STEPS) or not dual.take_round(found):
            break
    beta, _, low, high, _, _ = dual.point
    slopes = Listed(dual.program.block.index, dual.y * beta / (high - low))
    w = dual.rows.combine(beta / dual.rho)
    return dual.rho * dual.unit, Candidate(w, found.b / dual.rho, slopes)


class _FixedMass(Dual):
    """`point` and `rho` are in multiples of `unit`, which keeps the scores near 1."""

    def __init__(
        self, program: Program, mass: float, run: Run, patience: Callable[[int], float]
    ) -> None:
        block = program.block.take(np.flatnonzero(program.block.weight))
        self.y = block.y
        self.one_class = self.y.min() > 0
        terms = replace(program, samples=block, intercept=program.intercept or self.one_class)
        super().__init__(terms, replace(run, start=None), None)
        self.run = run
        self.patience = patience
        self.settings = self.settings._replace(stretches=False, eager=False)
        self.stiffness = self.rows.squared_norms().mean() * (not self.one_class)
        self.nu = mass / program.caps.sum()
        self.active = self.active[:0]
        self.rho = self.unit = 1.0
        self._move_rho(-1.0)

    def join(self, batch: Indices) -> None:
        """The terms with the least margins bring in the batch's share of the mass."""
        beta, g, low, high, _, _ = self.point
        y, caps = self.y, high - low
        g[batch] -= self.rows.inner_times(batch, self.active, beta[self.active])
        self._move_rho(self.rho * len(batch) / (len(self.active) or 1))
        self.active = active = np.append(self.active, batch)
        ranked = active[np.argsort(-(y * g)[active])]
        signs = y[ranked] * self.settings.intercept  # without one, the classes are not told apart
        before = beta.copy()
        for sign in (each := np.unique(signs)):
            side = ranked[signs == sign]
            alpha = abs(beta[side])
            wanted = self.nu * caps[active].sum() / len(each) - alpha.sum()
            filled = wanted - np.cumsum(caps[side] - alpha) + caps[side]
            beta[side] = y[side] * filled.clip(alpha, caps[side])
        g[active] -= self.rows.inner_times(active, active, (beta - before)[active])

    def assess(self, aim: float) -> Assessment:
        """The gap is measured against ½‖w‖², which is the size of the objective."""
        found = super().assess(aim)
        self._move_rho(-found.b * self.one_class)
        size = max(abs(self.rho), found.worst) or 1.0
        for vector in self.point[:5]:
            vector /= size
        self.rho /= size
        self.unit *= size
        beta, g, low, high, linear, _ = self.point
        depth = abs(beta @ (linear - g)) / 2
        share = depth / abs(beta @ (linear + g) / 2)
        found = super().assess(aim * share)
        # Too much mass costs the proof little, and too little costs it much.
        self.mass = self.nu * (high - low)[self.active].sum() + aim * depth / 8
        missed = abs(self.mass - self.y @ beta) / depth
        return found._replace(gap=max(found.gap / share, 4 * missed))

    def take_round(self, found: Assessment) -> bool:
        point, run = self.point, self.run
        members, K = self.working_set(found)
        y = self.y[members]
        K += np.outer(self.stiffness * y, y)
        point.g[members] += y * self._pull()
        allowed = int(min(self.patience(found.size), run.max_iter - run.iterations))
        steps, change = compiled(improve)(point, members, K, self.settings, found.target, allowed)
        run.count("smo", None, steps)
        point.g[members] -= y * self._pull()
        self.update_others(members, change)
        self._move_rho(self._pull())
        return 0 < steps < allowed

    def _pull(self) -> float:
        return self.stiffness * (self.mass - self.y @ self.point.beta)

    def _move_rho(self, change: float) -> None:
        self.rho += change
        self.point.g[:] += change * self.y
        self.point.linear[:] = self.rho * self.y
