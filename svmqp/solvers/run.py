"""One solve's settings, limits and log."""

import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from svmqp.data.arrays import Array
from svmqp.proof.candidate import Candidate
from svmqp.runtime.resources import stop_if_abandoned

# A solver's own estimate of its gap leaves out rounding, so it aims at this share of the tolerance.
# If the certificate then refuses its candidate, it aims at this share of that one's gap.
AIM = 0.5
# Without max_iter or time_limit, a first-order method stops after this many passes over the rows,
# or once it has read so many cells, which takes about a minute.
_DEFAULT_PASSES = 100_000
_DEFAULT_CELLS = 5e10


class Checkpoint(NamedTuple):
    """The gap at one moment: the backend's own estimate, unless it is `certified`."""

    iteration: int
    seconds: float
    gap: float
    certified: bool


@dataclass
class Run:
    """`start` is the warm start, if any. `polish` allows the active-set polish.

    `backend` is the name that was asked for, and `methods` are the algorithms that have taken
    steps. `options` are the user's, for an outside solver, and `claim` is that solver's word on its
    own answer. A solver that ends at a limit of its own says so in `stopped`. `rescued` records
    that the polish, and not the solver, reached the tolerance.
    """

    tol: float
    max_iter: float = np.inf
    time_limit: float = np.inf
    polish: bool = True
    start: Candidate | None = None
    options: Mapping[str, Any] = field(default_factory=dict)
    on_checkpoint: Callable[[Checkpoint], None] | None = None
    on_iterate: Callable[[Array], None] | None = None
    backend: str = ""
    methods: dict[str, None] = field(default_factory=dict)
    last_method: str | None = None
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
    def deadline(self) -> float:
        """On the clock of `time.perf_counter`."""
        return self.began + self.time_limit

    @property
    def out_of_time(self) -> bool:
        return self.seconds >= self.time_limit

    @property
    def exhausted(self) -> bool:
        return self.iterations >= self.max_iter or self.out_of_time

    def must_stop(self, default_steps: int) -> bool:
        """Whether the user's limits are reached, or if there are none, so many steps."""
        if self.max_iter == self.time_limit == np.inf and self.iterations >= default_steps:
            self.stopped = f"reached its default limit of {default_steps:,} steps"
            return True
        return self.exhausted

    @contextmanager
    def within(
        self, start: Candidate | None, back: Callable[[Array], Array] | None
    ) -> Iterator[None]:
        """For a solve in other variables: it begins at `start`, and reports `back(u)`, if any."""
        outer_start = self.start
        report = self.on_iterate
        self.start = start
        self.on_iterate = report and back and (lambda u: report(back(u)))
        try:
            yield
        finally:
            self.start = outer_start
            self.on_iterate = report

    @contextmanager
    def off_the_clock(self) -> Iterator[None]:
        """For work that is not the backend's own."""
        began = time.perf_counter()
        yield
        self.began += time.perf_counter() - began

    def count(self, method: str, at: Array | None = None, steps: int = 1) -> None:
        """Record steps of `method`, which start from the point u = (w, b) if that is given."""
        stop_if_abandoned()
        if self.on_iterate is not None and at is not None:
            self.on_iterate(at)
        if steps:
            self.methods.setdefault(method)
            self.last_method = method
        self.iterations += steps

    def estimate(self, gap: float) -> None:
        """Log a solver's own estimate of its gap."""
        if np.isfinite(gap):
            self.log(min(abs(float(gap)), 1.0), certified=False)

    def log(self, gap: float, certified: bool) -> None:
        self.history.append(Checkpoint(self.iterations, self.seconds, gap, certified))
        if self.on_checkpoint is not None:
            self.on_checkpoint(self.history[-1])


def default_passes(cells: int) -> int:
    """A first-order method's default limit, if one pass reads so many cells."""
    return min(_DEFAULT_PASSES, int(_DEFAULT_CELLS / (cells + 1)))
