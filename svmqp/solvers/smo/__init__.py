"""Sequential minimal optimisation, for a kernel on exact rows. `rounds` states the dual.

    1. Assess the point: its b, its duality gap, and each term's violation of the KKT conditions.
       Stop if the gap is within the tolerance, or no violation is above rounding.
    2. Choose a working set: the terms off their bounds, and the worst violators.
    3. Optimise those on their own kernel matrix, two at a time (`pairs`).
    4. Update the other terms' gradients, and go back to 1.

The steps are Platt's (1998), inside the working sets and shrinking of Joachims (1999). Unlike in
LIBSVM, the test is on the gap. This loop serves one problem of any size, with kernel values from
all cores. `many` takes the same rounds for many small problems, without returning to Python.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from svmqp.data.arrays import EPS, Array, Indices
from svmqp.kernels.rows import KernelRows
from svmqp.program import Program
from svmqp.proof.candidate import Candidate, Listed
from svmqp.runtime.compiling import compiled
from svmqp.solvers.numerics.terms import starting_multipliers
from svmqp.solvers.run import AIM, Run
from svmqp.solvers.smo.rounds import MAX_MEMBERS, Assessment, Point, Settings, assess, improve
from svmqp.solvers.smo.stiff import solved_by

# Without max_iter or time_limit it stops after this many steps, as LIBSVM does.
DEFAULT_STEPS = 10**7
# A round returns to Python, and so to the clock and to Ctrl-C, once it has read this many values.
_VALUES_A_CALL = 2**30
# The hard margin is a soft one whose C binds no row. This is in units of 1 / k(x, x).
_HARD_C = 1e12
# From a cold start this many terms join at first. A batch's round ends at this violation, since the
# next batch will move the boundary further.
FIRST_BATCH = 512
BATCH_ENDS_AT = 0.3


class Relief(NamedTuple):
    """Another `solver`, for a working set that has taken `patience(members)` pair steps."""

    patience: Callable[[int], float]
    solver: Callable[..., Candidate]


def solve(program: Program, run: Run, relief: Relief | None = None) -> Iterator[Candidate]:
    dual = Dual(program, run, relief)
    stuck = not dual.join_in_batches()
    aim = AIM * run.tol
    while True:
        found = dual.assess(aim)
        run.estimate(found.gap)
        stopping = stuck or found.is_rounding or run.must_stop(DEFAULT_STEPS)
        if found.gap > aim and not stopping:
            stuck = not dual.take_round(found)
        elif not dual.unshrink():
            yield dual.candidate(found.b, found.stretch)
            if stopping:
                return
            aim = AIM * found.gap


class Dual:
    """`point` has every term. Only the `active` ones have their g kept up to date."""

    def __init__(self, program: Program, run: Run, relief: Relief | None) -> None:
        block = program.block
        assert isinstance(block.X, KernelRows)
        self.program = program
        self.run = run
        self.relief = relief
        self.rows = block.X
        squares = self.rows.squared_norms()
        caps = np.minimum(
            program.caps, _HARD_C / (np.median(squares) or 1.0) if program.hard else np.inf
        )
        bounds = np.minimum(block.y * caps, 0), np.maximum(block.y * caps, 0)
        beta = block.y * _starting_alpha(program, run.start)
        self.point = Point(
            beta, np.zeros(len(beta)), *bounds, block.y * block.offset, program.softness
        )
        stretches = program.piecewise_linear and block.margin > 0
        self.settings = Settings(program.intercept, stretches, 4 * EPS * squares.mean(), eager=True)
        self.members = np.empty(min(len(beta), MAX_MEMBERS), np.intp)
        self.room = np.empty(len(self.members) ** 2)
        self.active = np.zeros(0, np.intp)
        self.unshrink()

    def unshrink(self) -> bool:
        """Make every term active, with g afresh. False if they all were."""
        beta, g, _, _, linear, softness = self.point
        if len(self.active) == len(g):
            return False
        g[:] = linear - self.rows.scores(self.rows.combine(beta)) - softness * beta
        self.active = np.arange(len(g))
        return True

    def join_in_batches(self) -> bool:
        """From a cold start, let the rows join in random batches, with one round for each.

        The boundary then always fits a fair sample, so most of a batch's violators are there to
        stay. The worst violators of all the rows would crowd together and pull it to and fro. False
        if it got stuck.
        """
        beta, g = self.point.beta, self.point.g
        if beta.any():
            return True
        turn = np.random.default_rng(0).permutation(len(self.rows.space.lengths))
        order = np.argsort(turn[self.rows.matrix])  # a regression row's two terms join together
        seen = FIRST_BATCH
        self.active = order[:seen]
        while seen < len(order) and not self.run.exhausted:
            found = self.assess(self.run.tol)._replace(target=BATCH_ENDS_AT)
            if found.worst > BATCH_ENDS_AT and not self.take_round(found):
                return False
            batch = order[seen : seen + min(seen // 2, MAX_MEMBERS // 2)]
            g[batch] -= self.rows.inner_times(batch, order[:seen], beta[order[:seen]])
            self.active = np.append(self.active, batch)
            seen += len(batch)
        return True

    def assess(self, aim: float) -> Assessment:
        self.violation = np.empty(len(self.active))
        active = self.point.take(self.active)
        return compiled(assess)(
            self.point, active, self.settings, aim, self.violation, self.members
        )

    def take_round(self, found: Assessment) -> bool:
        """False if it gains nothing."""
        run, point = self.run, self.point
        members, K = self.working_set(found)
        before = run.on_iterate and np.append(self.rows.combine(point.beta), found.b)
        patience = self.relief.patience(found.size) if self.relief else np.inf
        allowed = int(min(patience, _VALUES_A_CALL // found.size, run.max_iter - run.iterations))
        steps, change = compiled(improve)(point, members, K, self.settings, found.target, allowed)
        run.count("smo", before, steps)
        going = steps > 0
        if self.relief and steps + 1 > patience and not run.exhausted:
            solver = partial(self.relief.solver, run=run)
            with run.within(None, None):
                more = solved_by(solver, K, point.take(members), self.settings.intercept)
            point.beta[members] += more
            point.g[members] -= K @ more
            change += more
            going = more.any()

        # A term is shrunk once it is further than the worst violation on its right side.
        self.active = self.active[self.violation > -found.worst]
        self.update_others(members, change)
        return going

    def working_set(self, found: Assessment) -> tuple[Indices, Array]:
        """Its members, and their kernel matrix."""
        members = self.active[self.members[: found.size]]
        return members, self.rows.space.gram(self.rows.matrix[members], room=self.room)

    def update_others(self, members: Indices, change: Array) -> None:
        """Bring the other active terms' g up to date with a `change` in the members' β."""
        others = np.setdiff1d(self.active, members, assume_unique=True)
        self.point.g[others] -= self.rows.inner_times(others, members, change)

    def candidate(self, b: float, stretch: float) -> Candidate:
        block, beta = self.program.block, self.point.beta
        slopes = Listed.of(self.program, block.y * beta)
        return Candidate(self.rows.combine(stretch * beta), stretch * b, slopes)


def _starting_alpha(program: Program, start: Candidate | None) -> Array:
    """A warm start's α, with Σαy = 0, which pair steps can only keep. The smallest give way."""
    block = program.block
    alpha = starting_multipliers(program, start)
    if start is not None and start.multipliers is None:  # a model's coefficients are its αy
        alpha = np.clip(block.y * start.w[block.X.matrix], 0, program.caps)
    if program.intercept:
        excess = alpha @ block.y
        heavier = np.flatnonzero(block.y * excess > 0)
        heavier = heavier[np.argsort(alpha[heavier])]
        alpha[heavier] = np.clip(np.cumsum(alpha[heavier]) - abs(excess), 0, alpha[heavier])
    return alpha
