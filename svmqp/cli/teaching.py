"""svmqp compare, qp and plot: three views of one problem of two classes."""

from argparse import Namespace
from typing import NamedTuple

import numpy as np

from svmqp.builders.problems import HardMargin, Problem, SoftMargin
from svmqp.cli import console, options, report
from svmqp.cli.console import Exit
from svmqp.errors import InputError, NotSeparableError
from svmqp.io.dataset import Dataset, load
from svmqp.model import Step
from svmqp.runtime.atomic import replacing
from svmqp.solving import contest
from svmqp.solving.solution import Solution, Status
from svmqp.training import Recipe
from svmqp.training.tables import not_separable, recipe_for, state_problem

# Inches, and dots an inch: it fills a slide, and its text is readable in a report.
_FIGURE_SIZE, _DOTS = (8, 6), 150


class _Stated(NamedTuple):
    problem: Problem
    steps: tuple[Step, ...]
    dataset: Dataset
    recipe: Recipe


def compare(given: Namespace) -> Exit:
    problem, _, dataset, _ = _stated(given)
    backends = None if given.backend == "auto" else given.backend.split(",")
    limit = {"time_limit": given.time_limit} if given.time_limit else {}
    with console.status_line() as show:
        show("running the backends")
        result = contest.compare(problem, backends, tol=given.tol, **limit)
    if given.json:
        console.print_json({"backends": result.to_frame().to_dict("index")})
    else:
        console.print_lines(str(result))
    best = min(result.solutions.values(), key=lambda each: Exit.of(each.status), default=None)
    if best and best.status is Status.INFEASIBLE:
        console.tell(f"error: {_conflict(best, dataset)}")
    return Exit.of(best.status) if best else Exit.NOT_CONVERGED


def qp(given: Namespace) -> Exit:
    given.problem = given.problem or "soft"
    problem = _stated(given).problem
    if not isinstance(problem, HardMargin | SoftMargin):
        raise InputError("Only --problem hard and --problem soft are quadratic programs.")
    dual = given.dual or problem.kernel is not None
    console.print_lines(str(problem.dual_qp() if dual else problem.qp()))
    return Exit.OK


def plot(given: Namespace) -> Exit:
    """An infeasible problem is drawn too, with the rows in conflict."""
    from matplotlib.figure import Figure

    from svmqp.plot import boundary

    figure = Figure(figsize=_FIGURE_SIZE, layout="constrained")
    if given.output.suffix[1:].lower() not in figure.canvas.get_supported_filetypes():
        raise InputError(f"Cannot draw {given.output}: end its name with .png, .svg or .pdf.")
    problem, _, dataset, recipe = _stated(given)
    solution = recipe.solve(problem)
    ax = boundary(solution, ax=figure.subplots())
    if recipe.scale:
        ax.set(xlabel=f"{ax.get_xlabel()}, standardised", ylabel=f"{ax.get_ylabel()}, standardised")
    with replacing(given.output) as temporary:
        figure.savefig(temporary, dpi=_DOTS)
    console.print_fields([("status", solution.status), ("written to", str(given.output))])
    if solution.status is Status.INFEASIBLE:
        raise _conflict(solution, dataset)
    return Exit.of(solution.status)


def _conflict(solution: Solution, dataset: Dataset) -> NotSeparableError:
    return not_separable(dataset, (0, 1), np.flatnonzero(solution.certificate.witness))


def _stated(given: Namespace) -> _Stated:
    """The problem that `train` would solve. What went into it is told on stderr."""
    with console.status_line() as show:
        dataset = load(options.files(given), options.choices(given), options.hints(given), show)
    recipe = recipe_for(dataset, **options.settings(given))
    problem, steps = state_problem(dataset, recipe)
    report.tell_inventory(dataset.inventory, recipe)
    return _Stated(problem, steps, dataset, recipe)
