"""Solve a family's problems one at a time, as `solve` does, with a task on each core."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from svmqp.data.arrays import Array, Indices, stored
from svmqp.errors import NotSeparableError
from svmqp.kernels.precomputed import Precomputed
from svmqp.model import Model
from svmqp.runtime.resources import side_by_side
from svmqp.solvers.run import Run
from svmqp.solving.batch.answers import FIGURES, Batch, figures_of, report_of
from svmqp.solving.batch.family import Family
from svmqp.solving.batch.parts import Part
from svmqp.solving.solution import Solution, Status
from svmqp.solving.solve import attempt, choose
from svmqp.solving.warm_start import starting_point

# A linear task of fewer numbers spends its time in Python, where a second thread only gets in the
# way.
_THREADED_FROM_CELLS = 2**15


class Options(NamedTuple):
    """Those of `solve`. `new_run` starts one problem's clock."""

    backend: Any
    new_run: Callable[[], Run]
    progress: bool


@dataclass(eq=False)
class InfeasibleTaskError(NotSeparableError):
    """No plane separates the classes of the `task`, as these `rows` of the table prove."""

    task: int
    rows: Indices


def solve_singly(
    family: Family, left: Array, options: Options, earlier: Batch | None
) -> list[Part]:
    """The problems that `left` marks. The first infeasible one raises."""
    wanted = left.reshape(len(family.tasks), -1)
    tasks = np.flatnonzero(wanted.any(axis=1))
    each = side_by_side if len(tasks) > 1 and _worth_threads(family, tasks, options) else map
    return list(chain(*each(partial(_solve_task, family, wanted, options, earlier), tasks)))


def _worth_threads(family: Family, tasks: Indices, options: Options) -> bool:
    """A user's function, an outside solver and a progress display may not be safe on threads."""
    if options.progress or options.backend != "auto":
        return False
    if family.kernel is not None:
        return family.kernel.function is None
    row_cells = stored(family.data.mean).size / len(family.data)
    return bool(family.tasks.sizes[tasks].mean() * row_cells >= _THREADED_FROM_CELLS)


def _solve_task(
    family: Family, wanted: Array, options: Options, earlier: Batch | None, task: int
) -> list[Part]:
    """The rows are checked, and lifted, once. Each value starts from the one before."""
    columns = family.columns(task)
    rows = family.tasks.one(task)[0]
    stated = family.problem(task, columns)
    solution = None
    parts = []
    for place in family.rising[wanted[task, family.rising]]:
        problem = family.at(stated, place)
        k = task * len(family.values) + place
        start = solution or _earlier(family, earlier, k, columns)
        run = options.new_run()
        run.start = starting_point(problem, start)
        solution = attempt(problem, choose(problem, options.backend), run, options.progress)
        if solution.status is Status.INFEASIBLE:
            raise InfeasibleTaskError(task, rows[solution.support])
        parts.append(_part(family, rows, columns, k, solution))
    return parts


def _earlier(family: Family, earlier: Batch | None, k: int, columns: Indices | None) -> Any:
    """The earlier batch's plane for this problem, if it lies in a space of the same kind."""
    if earlier is None or (earlier.kernel is None) != (family.kernel is None):
        return None
    w, b, steps = earlier.take([k]).planes()
    model = Model(w, b, steps=steps)
    if model.n_features != family.data.shape[1] or isinstance(family.kernel, Precomputed):
        return None
    return model if columns is None else (w[columns], b)


def _part(
    family: Family, rows: Indices, columns: Indices | None, k: int, solution: Solution
) -> Part:
    problem = solution.problem
    assert solution.point is not None
    w = solution.point[0]
    used = np.flatnonzero(w)
    count, width = family.data.shape
    signs = 1 if problem.classes is None else problem.program.block.y  # a regression's α has one
    support = solution.support
    coefficients = _sparse_row((solution.alpha * signs)[support], rows[support], count)
    planes: Any = w[None]
    if not problem.program.explicit:
        planes = _sparse_row(w[used], rows[used], count)
    elif problem.kernel is not None:
        planes = solution.model.steps[-1]
    elif sp.issparse(family.data.mean):
        planes = _sparse_row(w[used], used if columns is None else columns[used], width)
    figures = np.array([figures_of(solution)], FIGURES)
    return Part(np.array([k]), figures, coefficients, planes, report_of(solution))


def _sparse_row(values: Array, places: Indices, width: int) -> sp.csr_array:
    return sp.csr_array((values, places, [0, len(places)]), (1, width))
