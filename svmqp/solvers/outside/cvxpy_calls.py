"""Call one of cvxpy's solvers: within the run's limits, in silence, and without raising."""

import io
import threading
import time
import warnings
from collections.abc import Mapping
from contextlib import redirect_stdout
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import cvxpy as cp
import numpy as np
from cvxpy.reductions.solvers import defines

from svmqp.solvers.run import Run

# Silencing stdout and warnings changes the whole process, so two threads must not interleave it.
_one_at_a_time = threading.Lock()
# Below this many non-zeros a whole solve is too short to be worth timing a step.
_TIMED_FROM_CELLS = 10_000
# A solver of many cheap steps gets this long for one call, unless the user sets a limit.
_DEFAULT_SECONDS = 60.0


@dataclass(frozen=True)
class Dialect:
    """One solver's names for its settings. `most_steps` is its limit when the user sets none."""

    accuracy: tuple[str, ...] = ()
    steps: str | None = None
    seconds: str | None = None
    most_steps: int = 200
    finest: float = 1e-12
    fixed: Mapping[str, Any] = field(default_factory=dict)


_TOLERANCES = ("abstol", "reltol", "feastol")
_EPS = ("eps_abs", "eps_rel")
# Separability is settled before a solver is called, so its own test could only be a false alarm.
_DIALECTS = {
    "CLARABEL": Dialect(
        ("tol_gap_abs", "tol_gap_rel", "tol_feas"),
        "max_iter",
        "time_limit",
        fixed={"accept_unknown": True, "tol_infeas_abs": 0.0, "tol_infeas_rel": 0.0},
    ),
    "OSQP": Dialect(_EPS, "max_iter", "time_limit", 20_000, fixed={"eps_prim_inf": 1e-14}),
    "SCS": Dialect(_EPS, "max_iters", "time_limit_secs", 20_000, fixed={"eps_infeas": 1e-14}),
    "HIGHS": Dialect((), "qp_iteration_limit", "time_limit", 50_000),
    "PIQP": Dialect((*_EPS, "eps_duality_gap_abs", "eps_duality_gap_rel"), "max_iter"),
    "CVXOPT": Dialect(_TOLERANCES, "max_iters", most_steps=100, finest=1e-8),
    "ECOS": Dialect(_TOLERANCES, "max_iters"),
}


def installed() -> dict[str, bool]:
    """The solvers that take a quadratic objective, and whether each also takes cones."""
    found = {}
    for name in defines.INSTALLED_SOLVERS:
        conic = defines.SOLVER_MAP_CONIC.get(name)
        cones = conic is not None and cp.SOC in conic.SUPPORTED_CONSTRAINTS
        if cones or name in defines.SOLVER_MAP_QP:
            found[name] = cones
    return found


def call(problem: cp.Problem, solver: str, accuracy: float, run: Run) -> bool:
    """Whether the solver left a point in the variables. Its status goes to `run.claim`."""
    with _one_at_a_time, warnings.catch_warnings(action="ignore"), redirect_stdout(io.StringIO()):
        try:
            return _call(problem, solver, accuracy, run)
        except Exception as error:  # each solver has exceptions of its own
            run.claim = f"error: {type(error).__name__}"
            return False


def _call(problem: cp.Problem, solver: str, accuracy: float, run: Run) -> bool:
    dialect = _DIALECTS.get(solver, Dialect())
    options = {**dialect.fixed, **dict.fromkeys(dialect.accuracy, max(accuracy, dialect.finest))}
    data, chain, inverse = problem.get_problem_data(solver, solver_opts=dict(options))
    attempt = partial(_attempt, partial(chain.solve_via_data, problem), data, options, dialect, run)
    if run.exhausted:
        return False
    allowed = run.max_iter - run.iterations
    steps = dialect.most_steps if allowed == np.inf else min(allowed, 2**31 - 1)
    large = sum(getattr(part, "nnz", 0) for part in data.values()) >= _TIMED_FROM_CELLS
    if large and dialect.steps and not dialect.seconds and run.time_limit < np.inf:
        # It has no clock, so time one step and allow as many as will fit.
        began = time.perf_counter()
        attempt(1)
        steps = min(steps, (run.time_limit - run.seconds) / (time.perf_counter() - began) + 1)
        if run.out_of_time:
            return False
    solution = chain.invert(attempt(int(steps)), inverse)

    run.claim = solution.status
    stopped_short = solution.status != cp.OPTIMAL and steps == allowed
    reported = solution.attr.get("num_iters") or (steps if stopped_short else 1)
    run.count(iterations=int(np.clip(reported, 1, steps)))
    if solution.status not in cp.settings.SOLUTION_PRESENT:
        return False
    problem.unpack(solution)
    return all(np.isfinite(np.asarray(v.value, float)).all() for v in problem.variables())


def _attempt(
    solve: Any, data: Any, options: dict[str, Any], dialect: Dialect, run: Run, steps: int
) -> Any:
    limits: dict[str, Any] = {dialect.steps: steps} if dialect.steps else {}
    if dialect.seconds and run.time_limit < np.inf:
        limits[dialect.seconds] = max(run.time_limit - run.seconds, 1e-6)
    elif dialect.seconds and run.max_iter == np.inf and dialect.most_steps > Dialect.most_steps:
        limits[dialect.seconds] = _DEFAULT_SECONDS
    return solve(dict(data), solver_opts=options | limits)
