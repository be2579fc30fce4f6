"""Maximise a kernel problem's dual in rounds, each on a working set whose kernel rows are cached.

Each round optimises the terms that are off their bounds together with the worst violators, then
updates the other terms' g in one blocked product. Terms far from their kinks are shrunk: their g
goes stale until the end. See `optimality` for the dual, β and g.
"""

from collections.abc import Iterator
from functools import partial

import numpy as np

from svmqp.data.arrays import EPS, Array, Indices
from svmqp.kernels import cholesky
from svmqp.kernels.rows import KernelRows
from svmqp.program import Program
from svmqp.proof.candidate import Candidate, Listed
from svmqp.runtime.compiling import compiled
from svmqp.solvers.run import Run
from svmqp.solvers.smo.cache import MAX_MEMBERS, WorkingSet
from svmqp.solvers.smo.optimality import (
    AIM,
    ROUND_ENDS_AT,
    Point,
    dual_objective,
    duality_gap,
    violations,
)
from svmqp.solvers.smo.pairs import pair_steps, single_steps
from svmqp.solvers.smo.second_order import second_order_steps

# Enough terms to place the boundary roughly, at the cost of a few milliseconds.
_FIRST_BATCH = 512
# A batch should bring about this many support terms. It has more violators, and all must fit.
_SUPPORT_PER_BATCH = 1536
# A batch's round ends at this violation, since the next batch will move the boundary further.
_BATCH_ENDS_AT = 0.3
# Half of the cache, so that the free terms keep the other half.
_MAX_NEWCOMERS = MAX_MEMBERS // 2
# A working set has spare places for terms that nearly violate: so many, and this share of the free.
_SPARE_PLACES, _SPARE_SHARE = 128, 0.25
# Each side of b is sure of this share of the newcomers' places. The rest go to the worst violators.
_SURE_SHARE = 0.25
# A g typically carries this many roundings of its largest terms.
_ROUNDINGS = 4
# A term is shrunk once it is on the right side by this share of the worst violation, or of this
# much of a typical shortfall if that is more.
_SHRUNK_PAST, _LEAST_SHRINKING_SCALE = 0.9, 0.02
# Pair steps return to Python, and so to the clock and to Ctrl-C, after reading this many values.
_VALUES_PER_CALL = 2**25
# Second-order steps cost as much as this many pair steps, plus this many for each entry of K.
_PATIENCE, _PATIENCE_PER_ENTRY = 20_000, 0.1
# A round is idle unless it cuts the gap to this share, or gains this share of the gap, or of the
# objective if that is more. After so many in a row, rounding has taken over.
_CUTS_GAP_TO, _GAINS, _LEAST_GAIN, _MAX_IDLE_ROUNDS = 0.9, 1e-3, 1e-13, 12
# If a candidate is not accepted, the next has this share of its gap.
_NEXT_AIM = 0.25
# A hard margin whose stand-in for C holds rows back is solved no further than this.
_ROUGH_GAP = 0.1
# If a working set's rank is under this share of its size, it is about the rank of all of K. K's
# factor is then the faster way, provided that a step on it, of n·rank² flops, is this cheap.
_TELLING_RANK, _CHEAP_FACTOR = 0.6, 2e9
# A hard margin on overlapping classes is usually a mistake, and can take minutes. Unless the user
# sets a limit, it ends once second-order steps have taken this much work, which is some seconds.
# One call on a working set of k terms counts as k³.
_HARD_WORK = 1.5e10
# Under this share of the rows' length, a margin needs coefficients of more digits than float64's.
_THINNEST_MARGIN = 1e-6


class Dual:
    """`active` lists the terms whose g is up to date. If that may not be all, g is `stale`.

    If pair steps were `crawling` where K has so `low_rank` that its factor is the faster way, the
    optimisation is given up.
    """

    def __init__(self, program: Program, run: Run, beta: Array) -> None:
        block = program.block
        assert isinstance(block.X, KernelRows)
        self.program, self.run, self.rows, self.y = program, run, block.X, block.y
        g, low, high = np.empty((3, len(beta)))
        self.point = Point(beta, g, low, high, block.y * block.offset, program.softness)
        self.working = WorkingSet(self.rows, self.point.softness)
        unlimited = program.hard and run.max_iter == run.time_limit == np.inf
        self._work_left = _HARD_WORK if unlimited else np.inf
        self.rng = np.random.default_rng(0)

    @property
    def capped(self) -> bool:
        """Whether the stand-in for the hard margin's infinite C holds some row back."""
        return self.program.hard and bool((np.abs(self.point.beta) == self.soft.caps).any())

    def too_thin(self, w: Array) -> bool:
        """Whether the multipliers αy = w show a hard margin to be thinner than can be proved."""
        return self.program.length(w) < _THINNEST_MARGIN * self.rows.space.size(w)

    @property
    def _should_stop(self) -> bool:
        spent = self.run.exhausted or self._work_left < 0
        return spent or self.low_rank or (self.crawling and self.capped)

    def optimise(self, soft: Program) -> Iterator[Candidate]:
        """Ever better points of `soft`, which is the program itself, or it with a finite C."""
        run, point, self.soft = self.run, self.point, soft
        bound = self.y * soft.caps
        point.low[:], point.high[:] = np.minimum(bound, 0), np.maximum(bound, 0)
        self.crawling = self.low_rank = False
        self._refresh()
        if not point.beta.any():
            self._take_in_batches()
        aim, idle, least = AIM * run.tol, 0, np.inf
        while not self._should_stop and idle < _MAX_IDLE_ROUNDS:
            b, wrong = self._violations()
            gap, worst, rounding = self._gap(b)[0], wrong.max(), self._rounding()
            run.count(gap, iterations=0, at=partial(self._plane, b))
            if self.capped and gap <= _ROUGH_GAP:
                break
            if gap <= aim or worst <= rounding:
                if self.stale:
                    self._refresh()
                    idle += 1
                    continue
                yield self._candidate()
                if worst <= rounding:
                    return
                aim = _NEXT_AIM * gap
            enough = max(worst * aim / gap, rounding) / 2 if gap > 0 else rounding / 2
            gain = self._round(b, wrong, max(enough, ROUND_ENDS_AT * worst))
            worthwhile = max(_GAINS * gap, _LEAST_GAIN) * abs(compiled(dual_objective)(point)[0])
            idle = 0 if gap < _CUTS_GAP_TO * least or gain > worthwhile else idle + 1
            least = min(least, gap)
        if self.stale:
            self._refresh()
        yield self._candidate()

    def _refresh(self) -> None:
        """Every term's g, afresh. The certificate's K w is this same product."""
        beta, g, _, _, linear, softness = self.point
        g[:] = linear - self.rows.scores(self.rows.combine(beta)) - softness * beta
        self.active, self.stale = np.arange(len(g)), False

    def _take_in_batches(self) -> None:
        """Let the rows join in random batches, with one round for each.

        The boundary then always fits a fair sample, so most of a batch's violators are there to
        stay. The worst violators of all the rows would crowd together and pull it to and fro.
        """
        beta, g, seen = self.point.beta, self.point.g, _FIRST_BATCH
        turn = self.rng.permutation(len(self.rows.space.lengths))[self.rows.matrix]
        order = np.argsort(turn)  # a regression row's two terms join together
        self.active = order[:seen]
        while seen < len(order) and not self._should_stop:
            self._round(*self._violations(), _BATCH_ENDS_AT)
            self.run.count(1 - seen / len(order), iterations=0)
            used = np.flatnonzero(beta)
            size = min(seen // 2, _SUPPORT_PER_BATCH * seen // (len(used) + 1))
            batch = order[seen : seen + max(size, _FIRST_BATCH)]
            g[batch] -= self.rows.inner_times(batch, used, beta[used])
            self.active, seen = np.append(self.active, batch), seen + len(batch)

    def _violations(self) -> tuple[float, Array]:
        """A b, and how far each active term's g is on the wrong side of it (negative if right)."""
        wrong = np.empty(len(self.active))
        b, _ = compiled(violations)(self.point.take(self.active), self.program.intercept, wrong)
        return b, wrong

    def _rounding(self) -> float:
        """The violation that the rounding of g alone would typically leave."""
        terms = self.rows.bounds.radius * np.sqrt(self.point.beta**2 @ self.rows.squared_norms())
        return float(_ROUNDINGS * EPS * (1 + terms))

    def _round(self, b: float, wrong: Array, target: float) -> float:
        """Optimise one working set: the gain in the dual objective."""
        at, members, (beta, g, *_) = self.active, self._choose(b, wrong), self.point
        part = self.point.take(members)
        if not self._pair_steps(part, target) and not self.run.exhausted:
            self.low_rank = not self.crawling and self._has_low_rank(part)
            self.crawling = True
            self._work_left -= len(members) ** 3 * (not self._should_stop)
            if self._work_left < 0:
                self.run.stopped = "reached its default limit of work"
            if not self._should_stop:
                second_order_steps(self.working.gram, part, self.program.intercept, self.run)

        change = part.beta - beta[members]
        gain = change @ (g[members] + part.g) / 2
        near = at[wrong >= -_SHRUNK_PAST * max(wrong.max(), _LEAST_SHRINKING_SCALE)]
        others, moved = near[~np.isin(near, members, kind="table")], change != 0
        g[others] -= self.rows.inner_times(others, members[moved], change[moved])
        beta[members], g[members] = part.beta, part.g
        self.active, self.stale = np.append(others, members), True
        return float(gain)

    def _choose(self, b: float, wrong: Array) -> Indices:
        """The terms off their bounds, the worst violators, and a few that nearly violate."""
        at = self.active
        beta, g, low, high, _, _ = self.point.take(at)
        kept = (low < beta) & (beta < high)
        newcomers = min(int(np.sum((wrong > 0) & ~kept)), _MAX_NEWCOMERS)
        count = min(int((1 + _SPARE_SHARE) * kept.sum()) + newcomers + _SPARE_PLACES, MAX_MEMBERS)
        share = 1 + int(_SURE_SHARE * newcomers)
        if kept.sum() + newcomers > MAX_MEMBERS:
            # They do not all fit. Successive sets overlap, or each would undo the last one's work.
            kept &= np.isin(at, self.working.members) & self.rng.choice([False, True], len(at))
            share = (count - kept.sum()) // 2
        # What one term gains another must give up, so each side of b has a share of the places.
        for side in (g > b, g <= b):
            rows = np.flatnonzero(side & ~kept)
            kept[rows[np.argsort(-wrong[rows])[:share]]] = True
        return self.working.fill(at, np.where(kept, np.inf, wrong), count)

    def _pair_steps(self, part: Point, target: float) -> bool:
        """Whether they reach the target, before they have cost as much as second-order steps."""
        run, size = self.run, len(part.beta)
        steps_of = compiled(pair_steps if self.program.intercept else single_steps)
        patience = _PATIENCE + (0 if self.crawling else _PATIENCE_PER_ENTRY * size**2)
        while patience >= 1 and not run.exhausted:
            steps = int(min(_VALUES_PER_CALL // size, patience, run.max_iter - run.iterations))
            taken, left = steps_of(self.working.room, *part[:4], target, steps)
            run.count(iterations=taken)
            if left <= target:
                return True
            patience -= taken
        return False

    def _has_low_rank(self, part: Point) -> bool:
        K = self.working.gram
        rank = len(cholesky.of_matrix(K - np.diag(part.softness)).pivots)
        return rank < _TELLING_RANK * len(K) and len(self.y) * rank**2 < _CHEAP_FACTOR

    def _gap(self, b: float) -> tuple[float, float]:
        """The relative gap, and the factor by which the plane is best stretched.

        Shrunk terms are presumed to be on the right side still, where they add nothing to the gap.
        """
        value, square = compiled(dual_objective)(self.point)
        stretches = self.program.piecewise_linear and self.program.samples.margin > 0
        active = self.point.take(self.active)
        excess, stretch = compiled(duality_gap)(active, b, square, stretches, 0.0)
        return excess / (abs(value) + excess or 1.0), stretch

    def _plane(self, b: float) -> Array:
        return np.append(self.rows.combine(self.point.beta), b)

    def _candidate(self) -> Candidate:
        b, beta = self._violations()[0], self.point.beta
        stretch, a = self._gap(b)[1], self.program.to_slopes(self.y * beta)
        multipliers = Listed(self.program.block.index, a)
        return Candidate(self.rows.combine(stretch * beta), stretch * b, multipliers)
