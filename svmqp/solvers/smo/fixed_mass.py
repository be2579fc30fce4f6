"""Sequential minimal optimisation with Σα fixed, which is the dual of a problem with ν.

Pair steps keep Σαy. With one class that is Σα, and the b that they find is -ρ. Otherwise ρ is
the multiplier of Σα = mass, and each round is a step of the method of multipliers (Hestenes,
1969): it adds stiffness·(Σα - mass)²/2 to the objective, and so stiffness·yyᵀ to K.
"""

from dataclasses import replace

import numpy as np

from svmqp.data.arrays import Array, Indices
from svmqp.program import Program
from svmqp.proof.candidate import Candidate, Listed
from svmqp.solvers.run import Run
from svmqp.solvers.smo import Dual
from svmqp.solvers.smo.rounds import Assessment


def solve(program: Program, mass: float, run: Run) -> tuple[float, Candidate]:
    """ρ, and a candidate of the soft margin at C / ρ."""
    with run.within(None, None):
        dual = _FixedMass(program, mass, run)
        found = next(dual.candidates())
    return dual.rho * dual.unit, found


class _FixedMass(Dual):
    """`point` and `rho` are in multiples of `unit`, which keeps the scores near 1."""

    shrinks = False

    def __init__(self, program: Program, mass: float, run: Run) -> None:
        block = program.block.take(np.flatnonzero(program.block.weight))
        self.y = block.y
        self.one_class = self.y.min() > 0
        terms = replace(program, samples=block, intercept=program.intercept or self.one_class)
        super().__init__(terms, run, gives_up=True)
        self.settings = self.settings._replace(stretches=False, eager=False)
        self.stiffness = self.rows.squared_norms().mean() * (not self.one_class)
        self.nu = mass / program.caps.sum()
        self.rho = self.unit = 1.0
        self._move_rho(-1.0)

    def join(self, batch: Indices) -> None:
        """The terms with the least margins bring in the batch's share of the mass."""
        beta, g, low, high, _, _ = self.point
        y = self.y
        caps = high - low
        self._move_rho(self.rho * len(batch) / (len(self.active) or 1))
        super().join(batch)
        active = self.active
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

    def working_matrix(self, members: Indices) -> Array:
        """With the penalty on Σα, whose slope stays in the members' g until the round ends."""
        y = self.y[members]
        self.point.g[members] += y * self._pull()
        K = super().working_matrix(members)
        K += np.outer(self.stiffness * y, y)
        return K

    def update_others(self, members: Indices, change: Array) -> None:
        self.point.g[members] -= self.y[members] * self._pull()
        super().update_others(members, change)
        self._move_rho(self._pull())

    def candidate(self, found: Assessment) -> Candidate:
        beta, _, low, high, _, _ = self.point
        slopes = Listed(self.program.block.index, self.y * beta / (high - low))
        return Candidate(self.rows.combine(beta / self.rho), found.b / self.rho, slopes)

    def _pull(self) -> float:
        return self.stiffness * (self.mass - self.y @ self.point.beta)

    def _move_rho(self, change: float) -> None:
        self.rho += change
        self.point.g[:] += change * self.y
        self.point.linear[:] = self.rho * self.y
