"""Solve a family's problems one at a time, as `solve` does, with a task on each core."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from svmqp.data.arrays import Array, Indices, stored
from svmqp.kernels.precomputed import Precomputed
from svmqp.model import Model
from svmqp.runtime.resources import side_by_side, thread_count
from svmqp.solvers.run import Run
from svmqp.solving.batch.answers import FIGURES, Batch, figures_of, report_of
from svmqp.solving.batch.family import Family
from svmqp.solving.batch.parts import Entries, Part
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


def solve_singly(
    family: Family, left: Array, options: Options, earlier: Batch | None
) -> list[Part]:
    """The problems that `left` marks. It stops at an infeasible one, after all those before it."""
    wanted = left.reshape(len(family.tasks), -1)
    tasks = np.flatnonzero(wanted.any(axis=1))
    waiting = tasks.tolist()
    shared = iter(waiting)  # gives each task to one thread

    def work() -> list[Part]:
        parts: list[Part] = []
        try:
            for task in shared:
                places = [place for place in family.rising if wanted[task, place]]
                parts += _solve_task(family, task, places, options, earlier)
                if parts[-1].planes is None:
                    break
        finally:
            waiting.clear()  # after an error or an infeasible task, no thread takes another
        return parts

    workers = min(len(tasks), thread_count()) if _worth_threads(family, tasks, options) else 1
    return [part for parts in side_by_side(*[work] * workers) for part in parts]


def _worth_threads(family: Family, tasks: Indices, options: Options) -> bool:
    """A user's function, an outside solver and a progress display may not be safe on threads."""
    if options.progress or options.backend != "auto":
        return False
    if family.kernel is not None:
        return family.kernel.function is None
    row_cells = stored(family.data.mean).size / len(family.data)
    return bool(family.tasks.sizes[tasks].mean() * row_cells >= _THREADED_FROM_CELLS)


def _solve_task(
    family: Family, task: int, places: Sequence[int], options: Options, earlier: Batch | None
) -> list[Part]:
    """The rows are checked, and lifted, once. Each value starts from the one before."""
    columns = family.columns(task)
    rows = family.tasks.one(task)[0]
    stated = family.problem(task, columns)
    solution = None
    parts = []
    for place in places:
        problem = family.at(stated, place)
        k = task * len(family.values) + place
        start = solution or _earlier(family, earlier, k, columns)
        run = options.new_run()
        run.start = starting_point(problem, start)
        solution = attempt(problem, choose(problem, options.backend), run, options.progress)
        parts.append(_part(family, rows, columns, k, solution))
    return parts


def _earlier(family: Family, earlier: Batch | None, k: int, columns: Indices | None) -> Any:
    """The earlier batch's plane for this problem, if it lies in a space of the same kind."""
    if earlier is None or (earlier.w if family.kernel is None else earlier.expansion) is None:
        return None
    w, b, steps = earlier.take([k]).planes()
    model = Model(w, b, steps=steps)
    if model.n_features != family.data.shape[1] or isinstance(family.kernel, Precomputed):
        return None
    return model if columns is None else (w[columns], b)


def _part(
    family: Family, rows: Indices, columns: Indices | None, k: int, solution: Solution
) -> Part:
    def entries(places: Indices, values: Any) -> Entries:
        return Entries(np.full(len(places), k), rows[places], values[places])

    problem = solution.problem
    planes: Any = None
    if solution.status is Status.INFEASIBLE:
        coefficients = entries(solution.support, solution.certificate.witness)
    else:
        assert solution.point is not None
        w = solution.point[0]
        signs = (
            1 if problem.classes is None else problem.program.block.y
        )  # a regression's α has one
        coefficients = entries(solution.support, solution.alpha * signs)
        if problem.kernel is None:
            planes = w[None]
            if sp.issparse(family.data.mean):
                used = np.flatnonzero(w)
                layout = w[used], used if columns is None else columns[used], [0, len(used)]
                planes = sp.csr_array(layout, (1, family.data.shape[1]))
        elif problem.program.explicit:
            planes = solution.model.steps[-1]
        else:
            planes = entries(np.flatnonzero(w), w)
    figures = np.array([figures_of(solution)], FIGURES)
    return Part(np.array([k]), figures, coefficients, planes, report_of(solution))
