"""Run several backends on the same problems, and judge them all by the same certificate."""

import sys
from collections.abc import Iterable, Mapping
from typing import Any

from svmqp.builders.cvxpy_models import as_problem
from svmqp.builders.problems import Problem
from svmqp.data.arrays import require_count
from svmqp.errors import InputError
from svmqp.runtime.compiling import compiled
from svmqp.runtime.resources import serial_blas
from svmqp.solving import solve as solving
from svmqp.solving.comparison import Comparison, Failure
from svmqp.solving.solution import Solution

# A first run imports and compiles, and a second may take another branch that does.
_MOST_REHEARSALS = 2


def compare(
    problem: Any,
    backends: Any = None,
    *,
    tol: float = 1e-6,
    time_limit: float | None = 10.0,
    repeats: int = 1,
) -> Comparison:
    """Solve `problem` with each of `backends`; by default, with every one that applies.

    `problem` may be a cvxpy model, or a list or a dict of several problems. A backend is a name or
    a `Backend`. Each gets `time_limit` seconds and no polish, so the accuracy shown is its own.
    Of `repeats` runs, the one with the median time is kept. Times leave out imports and
    compilation. A backend that fails or runs out of time gets a row that says so.
    """
    tol = solving.new_run(tol, None, time_limit).tol
    require_count(repeats, "repeats")
    problems = _named(problem)
    entrants = _entrants(list(problems.values()), backends)
    outcomes = {
        name: {
            label: _outcome(each, entrant, tol, time_limit, repeats)
            for label, entrant in entrants.items()
        }
        for name, each in problems.items()
    }
    return Comparison(problems, outcomes, tol, time_limit)


def _named(stated: Any) -> dict[Any, Problem]:
    """A list's problems are named by their positions."""
    named: Mapping[Any, Any] = {None: stated}
    if isinstance(stated, Mapping | list | tuple):
        named = stated if isinstance(stated, Mapping) else dict(enumerate(stated))
        if not named or None in named:
            raise InputError("compare needs at least one problem, and none that is named None.")
    return {name: as_problem(each)[0] for name, each in named.items()}


def _entrants(problems: list[Problem], backends: Any) -> dict[str, Any]:
    """The backends by name. Each must apply to at least one of the problems."""
    if backends is None:
        names = dict.fromkeys(name for each in problems for name in solving.backends(each))
        backends = [name for name in names if name != "cvxpy:CLARABEL"]  # "cvxpy" is that one
    several = isinstance(backends, Iterable) and not isinstance(backends, str)
    entrants: dict[str, Any] = {}
    for backend in backends if several else [backends]:
        refusals = [_refusal(each, backend) for each in problems]
        if all(refusals):
            raise InputError(refusals[0])
        name = getattr(backend, "name", backend)
        if entrants.setdefault(name, backend) != backend:
            raise InputError(f"Two backends are named {name!r}; give each a name of its own.")
    if not entrants:
        choices = solving.backends(problems[0])
        raise InputError(f"backends is empty; leave it out, or choose among {choices}.")
    return entrants


def _refusal(problem: Problem, backend: Any) -> str | None:
    try:
        solving.choose(problem, backend)
    except InputError as error:
        return str(error)
    return None


def _outcome(
    problem: Problem, backend: Any, tol: float, time_limit: float | None, repeats: int
) -> Solution | Failure:
    if refusal := _refusal(problem, backend):
        return Failure("refused", refusal.partition(" Use 'auto'")[0])
    try:
        runs = [_timed(problem, backend, tol, time_limit) for _ in range(repeats)]
    except Exception as error:
        return Failure("failed", f"{type(error).__name__}: {error}")
    return sorted(runs, key=lambda each: each.stats.seconds)[(repeats - 1) // 2]


def _timed(problem: Problem, backend: Any, tol: float, time_limit: float | None) -> Solution:
    """A run during which something was imported or compiled is only a rehearsal."""
    chosen = solving.choose(problem, backend)
    for _ in range(_MOST_REHEARSALS + 1):
        with serial_blas():  # its first use searches for BLAS libraries, on no backend's time
            loaded = _loaded()
        run = solving.new_run(tol, None, time_limit)
        run.polish = False
        solution = solving.attempt(problem, chosen, run)
        if _loaded() == loaded:
            break
    return solution


def _loaded() -> tuple[int, int]:
    return len(sys.modules), compiled.cache_info().misses
