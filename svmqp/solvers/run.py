"""One solve's settings, limits and log."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from svmqp.data.arrays import Array
from svmqp.proof.candidate import Candidate
from svmqp.runtime.resources import stop_if_abandoned


class Checkpoint(NamedTuple):
    """The gap at one moment: the backend's own estimate, unless it is `certified`."""

    iteration: int
    seconds: float
    gap: float
    certified: bool


@dataclass
class Run:
    """`start` is the warm start, if any. `polish` allows the active-set polish.

    `options` are the user's, for an outside solver, and `claim` is that solver's word on its own
    answer. A backend that ends at a limit of its own says so in `stopped`. `rescued` records that
    the polish, and not the backend, reached the tolerance.
    """

    tol: float
    max_iter: float = np.inf
    time_limit: float = np.inf
    polish: bool = True
    start: Candidate | None = None
    options: Mapping[str, Any] = field(default_factory=dict)
    on_checkpoint: Callable[[Checkpoint], None] | None = None
    on_iterate: Callable[[Array], None] | None = None
    claim: str | None = None
    stopped: str | None = None
    rescued: bool = False
    iterations: int = 0
    history: list[Checkpoint] = field(default_factory=list)
    began: float = field(default_factory=time.perf_counter)

    @property
    def seconds(self) -> float:
        return time.perf_counter() - self.began

    @property
    def out_of_time(self) -> bool:
        return self.seconds >= self.time_limit

    @property
    def exhausted(self) -> bool:
        return self.iterations >= self.max_iter or self.out_of_time

    def count(self, gap: float | None = None, iterations: int = 1, at: Any = None) -> None:
        """Count iterations, and log the backend's own estimate of the gap if it has one.

        `at` is the point u = (w, b) that they start from, or a function that gives it.
        """
        stop_if_abandoned()
        if self.on_iterate is not None and at is not None:
            self.on_iterate(at() if callable(at) else at)
        self.iterations += iterations
        if gap is not None and np.isfinite(gap):
            self.log(min(abs(float(gap)), 1.0), certified=False)

    def log(self, gap: float, certified: bool) -> None:
        self.history.append(Checkpoint(self.iterations, self.seconds, gap, certified))
        if self.on_checkpoint is not None:
            self.on_checkpoint(self.history[-1])
