"""Show a backend's iterates to the user's callback."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from svmqp.data.arrays import Array
from svmqp.errors import InputError
from svmqp.solvers.run import Run
from svmqp.solving.solution import Solution


class Iterate(NamedTuple):
    """The point after `iteration` steps, in the problem's own units.

    `gap` is the backend's latest estimate, and 1 before it has one. The last iterate is the
    solution, with its certified gap. With a kernel, `w` holds the rows' coefficients.
    """

    iteration: int
    w: Array
    b: float
    gap: float


class Watcher:
    def __init__(self, run: Run, callback: Callable[[Iterate], Any]) -> None:
        if not callable(callback):
            raise InputError(f"callback must be a function of one argument, not {callback!r}.")
        self.run, self.callback, self.errors = run, callback, np.geterr()
        run.on_iterate = self._show

    def _show(self, u: Array) -> None:
        history = self.run.history
        gap = min(history[-1].gap, 1.0) if history else 1.0
        with np.errstate(**self.errors):  # the solve silences NumPy, but not in the user's code
            self.callback(Iterate(self.run.iterations, u[:-1], float(u[-1]), gap))

    def finish(self, solution: Solution) -> None:
        if solution.point is not None:
            w, b = solution.point
            self.callback(Iterate(solution.stats.iterations, w.copy(), b, solution.certificate.gap))
