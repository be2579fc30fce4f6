"""Nesterov's accelerated proximal gradient method, also known as FISTA.

The step length backtracks on the change in the gradient, and the momentum restarts whenever it
points uphill. Each variable has its own step length, in inverse proportion to its `metric`.
"""

from collections.abc import Callable

import numpy as np

from svmqp.data.arrays import Array
from svmqp.solvers.run import Run

# Each step first tries a little less stiffness than the last, so that the estimate can fall.
_RELAXING = 0.9
# The stiffness at least doubles in each trial, so this many cover any range.
_MAX_TRIALS = 100


class Nesterov:
    def __init__(self, run: Run) -> None:
        self.run, self.stiffness = run, 1.0

    def restart(
        self,
        gradient: Callable[[Array], Array],
        prox: Callable[[Array, Array], Array],
        x: Array,
        metric: Array,
    ) -> None:
        """Take up another function. `prox` is given a point and each variable's step length."""
        self.gradient, self.prox, self.metric = gradient, prox, metric
        self.x, self.ahead, self.momentum = x, x, 1.0

    def advance(self, steps: int) -> Array:
        for _ in range(steps):
            if self.run.exhausted:
                break
            self.run.count(at=self.x)
            new = self._step_from(self.ahead)
            if (self.metric * (new - self.ahead)) @ (new - self.x) < 0:
                self.momentum = 1.0
            before, self.momentum = self.momentum, (1 + np.sqrt(1 + 4 * self.momentum**2)) / 2
            self.x, self.ahead = new, new + (before - 1) / self.momentum * (new - self.x)
        return self.x

    def _step_from(self, point: Array) -> Array:
        slope = self.gradient(point)
        stiffness = self.stiffness * _RELAXING
        for _ in range(_MAX_TRIALS):
            lengths = 1 / (stiffness * self.metric)
            new = self.prox(point - lengths * slope, lengths)
            if not (move := new - point).any():
                return new
            seen = (self.gradient(new) - slope) @ move / (move @ (self.metric * move))
            if not seen > stiffness:
                break
            stiffness = max(seen, 2 * stiffness)
        self.stiffness = stiffness
        return new
