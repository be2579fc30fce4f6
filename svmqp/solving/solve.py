"""`solve`: check the settings, choose a backend, and run it."""

from collections.abc import Callable, Mapping
from contextlib import ExitStack
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from svmqp.builders.cvxpy_models import as_problem
from svmqp.builders.presolve import Presolved
from svmqp.builders.problems import NuProblem, Problem
from svmqp.data.arrays import Array, as_positive
from svmqp.errors import ConvergenceWarning, InputError, warn
from svmqp.solvers import registry
from svmqp.solvers.backend import Backend
from svmqp.solvers.run import Run
from svmqp.solving import general, nu
from svmqp.solving.driver import judge_backend
from svmqp.solving.own_backend import Backend as OwnBackend
from svmqp.solving.reporting import build_solution
from svmqp.solving.solution import Solution, Status
from svmqp.solving.warm_start import starting_point


class Iterate(NamedTuple):
    """The point after `iteration` steps, in the problem's own units.

    `gap` is the backend's latest estimate, and 1 before it has one. The last iterate is the
    solution, with its certified gap. With a kernel, `w` holds the rows' coefficients.
    """

    iteration: int
    w: Array
    b: float
    gap: float


def backends(problem: Any) -> list[str]:
    """The names of the backends that can solve `problem`."""
    return registry.applicable(as_problem(problem)[0].program)


def solve(
    problem: Any,
    backend: str | OwnBackend = "auto",
    *,
    tol: float = 1e-6,
    max_iter: int | None = None,
    time_limit: float | None = None,
    warm_start: Any = None,
    progress: bool = False,
    callback: Callable[[Iterate], Any] | None = None,
    options: Mapping[str, Any] | None = None,
) -> Solution:
    """Solve `problem` until its certified relative gap is at most `tol`.

    `problem` may also be a `QP`, or a cvxpy model, which then gets the answer in its variables.
    `time_limit` is in seconds. `warm_start` is a Solution, a Model or a pair (w, b). `progress`
    shows the gap on stderr. `callback` is given each iterate, with its `iteration`, `w`, `b` and
    `gap`. `options` go to an outside solver. If a limit is hit or progress stops, the best point
    is returned as `inaccurate`, with a ConvergenceWarning.
    """
    problem, deliver = as_problem(problem)
    run = new_run(tol, max_iter, time_limit)
    chosen = choose(problem, backend)
    run.options = _options(options, chosen)
    run.start = starting_point(problem, warm_start)
    if callback is not None:
        _show_iterates(run, callback)
    solution = attempt(problem, chosen, run, progress)
    if callback is not None and solution.point is not None:
        w, b = solution.point
        callback(Iterate(run.iterations, w.copy(), b, solution.certificate.gap))
    deliver(solution)
    if solution.status is Status.INACCURATE:
        warn([solution.message], ConvergenceWarning)
    return solution


def attempt(
    problem: Problem, backend: Backend | OwnBackend, run: Run, progress: bool = False
) -> Solution:
    """`solve` without its checks, and without its warning, which a thread cannot filter."""
    with ExitStack() as stack:
        if progress:
            from svmqp.solving.progress import gap_display

            run.on_checkpoint = stack.enter_context(gap_display(backend.name, run.tol))
        if isinstance(backend, OwnBackend):
            return backend.solve(problem, run)
        if isinstance(problem, NuProblem):
            return nu.solve(problem, backend, run)
        if isinstance(problem, Presolved):
            return general.solve(problem, backend, run)
        return build_solution(problem, judge_backend(problem.program, backend, run), run)


def new_run(tol: float, max_iter: int | None, time_limit: float | None) -> Run:
    """A run with checked settings."""
    run = Run(as_positive(tol, "tol"))
    if max_iter is not None:
        if not isinstance(max_iter, Integral) or max_iter < 0:
            raise InputError(f"max_iter must be a whole number >= 0 or None, not {max_iter!r}.")
        run.max_iter = max_iter
    if time_limit is not None:
        run.time_limit = (
            time_limit if time_limit in (0, np.inf) else as_positive(time_limit, "time_limit")
        )
    return run


def choose(problem: Problem, backend: Any) -> Backend | OwnBackend:
    if not isinstance(backend, OwnBackend):
        return registry.choose(problem.program, backend)
    if isinstance(problem, NuProblem | Presolved):
        raise InputError("A Backend of your own takes no QP, and no nu; certify its answer.")
    return backend


def _show_iterates(run: Run, callback: Callable[[Iterate], Any]) -> None:
    if not callable(callback):
        raise InputError(f"callback must be a function of one argument, not {callback!r}.")

    @np.errstate(**np.geterr())  # the solve silences NumPy, but not in the user's code
    def show(u: Array) -> None:
        gap = min(run.history[-1].gap, 1.0) if run.history else 1.0
        callback(Iterate(run.iterations, u[:-1], float(u[-1]), gap))

    run.on_iterate = show


def _options(options: Any, backend: Backend | OwnBackend) -> Mapping[str, Any]:
    if options is not None and not isinstance(options, Mapping):
        raise InputError(f"options must be a dict of the solver's settings, not {options!r}.")
    if options and not backend.outside:
        raise InputError(
            f"options are for an outside solver, and {backend.name} takes none. "
            "Use tol, max_iter and time_limit."
        )
    return dict(options or {})
