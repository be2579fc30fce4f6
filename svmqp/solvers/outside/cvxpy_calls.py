"""Call one of cvxpy's solvers: within the run's limits, in silence, and without raising."""

import io
import sys
import threading
import time
import warnings
from collections.abc import Iterator, Mapping
from contextlib import redirect_stdout
from dataclasses import field
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np

from svmqp.errors import InputError
from svmqp.records import record
from svmqp.solvers.run import Run


class _Pace(NamedTuple):
    """The accuracy asked for: at `first` and then at `aim`, as multiples of tol.

    One call's accuracy is at least the share `boldest` of the last one's.
    """

    first: float
    aim: float
    boldest: float


# Silencing stdout and warnings changes the whole process, so two threads must not interleave it.
_one_at_a_time = threading.Lock()
# A solver of many cheap steps gets this long for one call, unless the user sets a limit.
_DEFAULT_SECONDS = 60.0
# An interior-point method that has not converged in this many steps will not.
_INTERIOR_STEPS = 200
# Solvers keep their step limits in 32 bits, and take a time limit of 0 for none.
_MOST_STEPS = 2**31 - 1
_LEAST_SECONDS = 1e-6
# For a solver that must start again, a spare step costs less than a rerun. One that resumes loses
# little by stopping early, and its own tests are often stricter than the certificate.
_RESTARTING = _Pace(0.1, 0.1, 1e-3)
_RESUMING = _Pace(10.0, 0.5, 0.03)
# A solver that breaks down is asked once more, for this much.
_MODEST_ACCURACY = 1e-5


@record
class Dialect:
    """One solver's names for its settings.

    `most_steps` is its limit when the user sets none, and `finest` the most accuracy that it can
    give. One that `resumes` goes on from its last answer when it is asked for more digits.
    """

    accuracy: tuple[str, ...] = ()
    steps: str | None = None
    seconds: str | None = None
    most_steps: int = _INTERIOR_STEPS
    finest: float = 1e-12
    resumes: bool = False
    fixed: Mapping[str, Any] = field(default_factory=dict)

    @property
    def takes_many_steps(self) -> bool:
        return self.most_steps > _INTERIOR_STEPS


_TOLERANCES = ("abstol", "reltol", "feastol")
_EPS = ("eps_abs", "eps_rel")
# Feasibility is settled before a solver is called, so its own test could only be a false alarm.
_DIALECTS = {
    "CLARABEL": Dialect(
        ("tol_gap_abs", "tol_gap_rel", "tol_feas"),
        "max_iter",
        "time_limit",
        fixed={"accept_unknown": True, "tol_infeas_abs": 0.0, "tol_infeas_rel": 0.0},
    ),
    "OSQP": Dialect(
        _EPS, "max_iter", "time_limit", 20_000, resumes=True, fixed={"eps_prim_inf": 1e-14}
    ),
    "SCS": Dialect(
        _EPS, "max_iters", "time_limit_secs", 20_000, resumes=True, fixed={"eps_infeas": 1e-14}
    ),
    "HIGHS": Dialect((), "qp_iteration_limit", "time_limit", 50_000),
    "PIQP": Dialect((*_EPS, "eps_duality_gap_abs", "eps_duality_gap_rel"), "max_iter"),
    "CVXOPT": Dialect(_TOLERANCES, "max_iters", most_steps=100, finest=1e-8),
    "ECOS": Dialect(_TOLERANCES, "max_iters"),
}


class Caller:
    """One solver within one run. Its status goes to `run.claim`, and any limit to `run.stopped`."""

    def __init__(self, solver: str, run: Run) -> None:
        self.solver = solver
        self.run = run
        self.dialect = _DIALECTS.get(solver, Dialect())
        self.options = dict(run.options)
        self.verbose = bool(self.options.pop("verbose", False))
        self.answered = False

    def accuracies(self) -> Iterator[float]:
        """What to ask for in turn: about `tol`, and then as much more as the certificate needs."""
        run = self.run
        dialect = self.dialect
        pace = _RESUMING if dialect.resumes else _RESTARTING
        accuracy = pace.first * run.tol
        yield accuracy
        if not self.answered and accuracy < _MODEST_ACCURACY and not run.exhausted:
            yield _MODEST_ACCURACY
            return
        adjustable = dialect.accuracy and self.options.keys().isdisjoint(dialect.accuracy)
        while adjustable and accuracy > dialect.finest and not (run.stopped or run.exhausted):
            accuracy *= np.clip(pace.aim * run.tol / run.history[-1].gap, pace.boldest, pace.aim)
            yield accuracy
        run.stopped = run.stopped or f"ended with the status '{run.claim}'"

    def call(self, problem: cp.Problem, accuracy: float) -> bool:
        """Whether the solver left a point in the variables."""
        run = self.run
        stream = sys.stdout if self.verbose else io.StringIO()
        run.stopped = None
        with _one_at_a_time, warnings.catch_warnings(action="ignore"), redirect_stdout(stream):
            try:
                found = self._call(problem, accuracy)
            except Exception as error:  # each solver has exceptions of its own
                if self.options and not self.answered:
                    raise InputError(
                        f"{self.solver} failed with options={run.options}: {error}"
                    ) from error
                run.claim = f"error: {type(error).__name__}"
                found = False
        if not found:
            run.stopped = run.stopped or f"gave no answer ({run.claim})"
        self.answered |= found
        return found

    def _call(self, problem: cp.Problem, accuracy: float) -> bool:
        run = self.run
        dialect = self.dialect
        settings = {
            **dialect.fixed,
            **dict.fromkeys(dialect.accuracy, max(accuracy, dialect.finest)),
        }
        data, chain, inverse = problem.get_problem_data(
            self.solver, solver_opts=settings | self.options
        )

        def attempt(steps: int) -> Any:
            options = settings | self._limits(steps) | self.options
            return chain.solve_via_data(problem, dict(data), dialect.resumes, self.verbose, options)

        if run.exhausted:
            return False
        allowed = run.max_iter - run.iterations
        by_clock = dialect.takes_many_steps and run.time_limit < np.inf
        steps = min(allowed, _MOST_STEPS) if by_clock or allowed < np.inf else dialect.most_steps
        limit = "its own limit"
        if dialect.steps in self.options:
            steps = self.options[dialect.steps]
        elif dialect.steps and not dialect.seconds and run.time_limit < np.inf:
            fitting = self._steps_that_fit(attempt)
            if run.out_of_time:
                return False
            if fitting < steps:
                steps = fitting
                limit = f"what fits in time_limit={run.time_limit:g} s, a limit"
        solution = chain.invert(attempt(int(steps)), inverse)

        run.claim = solution.status
        stopped_short = solution.status != cp.OPTIMAL and steps == allowed
        reported = solution.attr.get("num_iters") or (steps if stopped_short else 1)
        run.count(run.backend, steps=int(np.clip(reported, 1, steps)))
        if solution.status != cp.OPTIMAL and reported >= steps:
            run.stopped = f"reached {limit} of {int(steps):,} steps"
        elif solution.status == cp.USER_LIMIT:
            run.stopped = "reached its limit of steps or of time"
        if solution.status not in cp.settings.SOLUTION_PRESENT:
            return False
        problem.unpack(solution)
        return all(np.isfinite(np.asarray(v.value, float)).all() for v in problem.variables())

    def _steps_that_fit(self, attempt: Any) -> int:
        """For a solver that has no clock: time one step. A comparison does not count that one."""
        run = self.run
        began = time.perf_counter()
        attempt(1)
        one_step = time.perf_counter() - began
        run.began += 0 if run.polish else one_step
        return int((run.time_limit - run.seconds) / one_step) + 1

    def _limits(self, steps: int) -> dict[str, Any]:
        run = self.run
        dialect = self.dialect
        limits: dict[str, Any] = {dialect.steps: steps} if dialect.steps else {}
        if dialect.seconds and run.time_limit < np.inf:
            limits[dialect.seconds] = max(run.time_limit - run.seconds, _LEAST_SECONDS)
        elif dialect.seconds and run.max_iter == np.inf and dialect.takes_many_steps:
            limits[dialect.seconds] = _DEFAULT_SECONDS
        return limits
