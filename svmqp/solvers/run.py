"""One solve's settings, limits and log."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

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
    """`start` is the warm start, if any. `finish` allows the active-set finish."""

    tol: float
    max_iter: float = np.inf
    time_limit: float = np.inf
    finish: bool = True
    start: Candidate | None = None
    observer: Callable[[Checkpoint], None] | None = None
    claim: str | None = None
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

    def count(self, gap: float | None = None, iterations: int = 1) -> None:
        """Count iterations, and log the backend's own estimate of the gap if it has one."""
        stop_if_abandoned()
        self.iterations += iterations
        if gap is not None and np.isfinite(gap):
            self.log(min(abs(float(gap)), 1.0), certified=False)

    def log(self, gap: float, certified: bool) -> None:
        self.history.append(Checkpoint(self.iterations, self.seconds, gap, certified))
        if self.observer is not None:
            self.observer(self.history[-1])
