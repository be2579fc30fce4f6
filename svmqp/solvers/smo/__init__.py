"""Sequential minimal optimisation, for a kernel on exact rows. `rounds` states the dual.

    1. Assess the point: its b, its duality gap, and each term's violation of the KKT conditions.
       Stop if the gap is within the tolerance, or no violation is above rounding.
    2. Choose a working set: the terms off their bounds, and the worst violators.
    3. Optimise those on their own kernel matrix, two at a time (`pairs`). If that crawls, as it
       does at a very large C, finish them by an active-set search.
    4. Update the other terms' gradients, and go back to 1.

The steps are Platt's (1998), inside the working sets and shrinking of Joachims (1999). Unlike in
LIBSVM, the test is on the gap. This loop serves one problem of any size, with kernel values from
all cores. `many` takes the same rounds for many small problems, without returning to Python.
"""

from collections.abc import Iterator

import numpy as np
import scipy.sparse as sp
from scipy.linalg import block_diag

from svmqp.data.arrays import EPS, Array, Indices
from svmqp.kernels import cholesky
from svmqp.kernels.rows import KernelRows
from svmqp.program import Program
from svmqp.program.constraints import Constraints
from svmqp.proof.candidate import Candidate, Listed
from svmqp.runtime.compiling import compiled
from svmqp.solvers.numerics.active_set import minimiser
from svmqp.solvers.numerics.terms import starting_multipliers
from svmqp.solvers.run import AIM, Run
from svmqp.solvers.smo.rounds import MAX_MEMBERS, Assessment, Point, Settings, assess, improve

# Without max_iter or time_limit it stops after this many steps, as LIBSVM does.
_DEFAULT_STEPS = 10**7
# A round returns to Python, and so to the clock and to Ctrl-C, once it has read this many values.
_VALUES_A_CALL = 2**30
# The hard margin is a soft one whose C binds no row. This is in units of 1 / k(x, x).
_HARD_C = 1e12
# From a cold start this many terms join at first. A batch's round ends at this violation, since the
# next batch will move the boundary further.
_FIRST_BATCH = 512
_BATCH_ENDS_AT = 0.3
# Pair steps are crawling once a round has taken this many, plus so many for each entry of its K.
_CRAWLING_STEPS = 20_000
_CRAWLING_STEPS_AN_ENTRY = 0.1


def solve(program: Program, run: Run, gives_up: bool = False) -> Iterator[Candidate]:
    """It `gives_up` where it crawls on a kernel matrix of low rank, which is better factored."""
    return Dual(program, run, gives_up).candidates()


class Dual:
    """`point` has every term. Only the `active` ones have their g kept up to date."""

    shrinks = True

    def __init__(self, program: Program, run: Run, gives_up: bool) -> None:
        block = program.block
        assert isinstance(block.X, KernelRows)
        self.program = program
        self.run = run
        self.gives_up = gives_up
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
        self.active = np.zeros(0, np.intp)
        self.unshrink()

    def candidates(self) -> Iterator[Candidate]:
        run = self.run
        stuck = not (self.point.beta.any() or self._join_in_batches())
        aim = AIM * run.tol
        while True:
            found = self.assess(aim)
            run.estimate(found.gap)
            stopping = stuck or found.is_rounding or run.must_stop(_DEFAULT_STEPS)
            if found.gap > aim and not stopping:
                stuck = not self.take_round(found)
            elif not self.unshrink():
                yield self.candidate(found)
                if stopping:
                    return
                aim = AIM * found.gap

    def unshrink(self) -> bool:
        """Make every term active, with g afresh. False if they all were."""
        beta, g, _, _, linear, softness = self.point
        if len(self.active) == len(g):
            return False
        g[:] = linear - self.rows.scores(self.rows.combine(beta)) - softness * beta
        self.active = np.arange(len(g))
        return True

    def _join_in_batches(self) -> bool:
        """From a cold start, let the rows join in random batches, with one round for each.

        The boundary then always fits a fair sample, so most of a batch's violators are there to
        stay. The worst violators of all the rows would crowd together and pull it to and fro. False
        if it got stuck.
        """
        turn = np.random.default_rng(0).permutation(len(self.rows.space.lengths))
        order = np.argsort(turn[self.rows.matrix])  # a regression row's two terms join together
        self.active = order[:0]
        seen = _FIRST_BATCH
        self.join(order[:seen])
        while seen < len(order) and not self.run.exhausted:
            found = self.assess(self.run.tol)._replace(target=_BATCH_ENDS_AT)
            if found.worst > _BATCH_ENDS_AT and not self.take_round(found):
                return False
            batch = order[seen : seen + min(seen // 2, MAX_MEMBERS // 2)]
            self.join(batch)
            seen += len(batch)
        return True

    def join(self, batch: Indices) -> None:
        """Make these terms active, whose β have always been 0."""
        support = np.flatnonzero(self.point.beta)
        self.point.g[batch] -= self.rows.inner_times(batch, support, self.point.beta[support])
        self.active = np.append(self.active, batch)

    def assess(self, aim: float) -> Assessment:
        self.violation = np.empty(len(self.active))
        active = self.point.take(self.active)
        return compiled(assess)(
            self.point, active, self.settings, aim, self.violation, self.members
        )

    def take_round(self, found: Assessment) -> bool:
        """False if it gains nothing."""
        run = self.run
        point = self.point
        members = self.active[self.members[: found.size]]
        K = self.working_matrix(members)
        before = run.on_iterate and np.append(self.rows.combine(point.beta), found.b)
        patience = _CRAWLING_STEPS + _CRAWLING_STEPS_AN_ENTRY * K.size
        allowed = int(min(patience, _VALUES_A_CALL // len(K), run.max_iter - run.iterations))
        steps, change, point.g[members] = compiled(improve)(
            point, members, K, self.settings, found.target, allowed
        )
        run.count("smo", before, steps)
        going = steps > 0
        if steps + 1 > patience and not run.exhausted:
            # At a low rank an active set changes one term at a time, and it cannot mend rounding.
            full_rank = 2 * cholesky.of_matrix(K).high.shape[1] > len(K)
            if full_rank and found.worst > self.settings.rounding * np.abs(point.beta).sum():
                change += self._finish(members, K)
            else:
                going = not self.gives_up

        # A term is shrunk once it is further than the worst violation on its right side.
        if self.shrinks:
            self.active = self.active[self.violation > -found.worst]
        self.update_others(members, change)
        return going

    def working_matrix(self, members: Indices) -> Array:
        return self.rows.space.gram(self.rows.matrix[members])

    def update_others(self, members: Indices, change: Array) -> None:
        """Bring the other active terms' g up to date with a `change` in the members' β."""
        others = np.setdiff1d(self.active, members, assume_unique=True)
        self.point.g[others] -= self.rows.inner_times(others, members, change)

    def _finish(self, members: Indices, K: Array) -> Array:
        """Move the members to their exact optimum: the change in their β."""
        beta, g, low, high, _, _ = self.point.take(members)
        both_ways = sp.csr_array(np.outer([1.0, -1.0], np.full(len(K), self.settings.intercept)))
        allowed = Constraints((low - beta, high - beta), both_ways, np.zeros(2))
        origin = np.zeros(len(K) + 1)  # the last variable is b, which has no part here
        minimum = minimiser(block_diag(K, 1.0), origin, origin[:-1], allowed, None, self.run)
        change = minimum(np.append(-g, 0)).delta[:-1]
        self.point.beta[members] = np.clip(beta + change, low, high)
        self.point.g[members] -= K @ change
        return change

    def candidate(self, found: Assessment) -> Candidate:
        beta = self.point.beta
        slopes = Listed.of(self.program, self.program.block.y * beta)
        return Candidate(self.rows.combine(found.stretch * beta), found.stretch * found.b, slopes)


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
