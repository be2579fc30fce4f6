"""svmqp compare, qp and plot: three views of a problem, and of how it is solved."""

from argparse import Namespace
from dataclasses import replace
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from svmqp.builders.forms.qp import QP
from svmqp.builders.presolve import Presolved
from svmqp.cli import console, options, report
from svmqp.cli.console import Exit
from svmqp.errors import InputError
from svmqp.io import output
from svmqp.io.dataset import Dataset
from svmqp.io.folders import Files, find_files
from svmqp.io.formats.content import naming
from svmqp.io.loading import load
from svmqp.runtime.atomic import replacing
from svmqp.solving import contest
from svmqp.solving.comparison import Comparison
from svmqp.solving.solution import Solution, Status
from svmqp.training import Recipe
from svmqp.training.tables import (
    asks_for_relation,
    not_separable,
    recipe_for,
    state_problem,
    train_dataset,
)

# Inches, and dots an inch: it fills a slide, and its text is readable in a report.
_FIGURE_SIZE = 8, 6
_DOTS = 150
_MPS_SUFFIXES = (".mps", ".qps", ".sif")


def compare(given: Namespace) -> Exit:
    """Each file is a problem of its own."""
    paths = options.files(given).paths
    several = len(paths) > 1
    if given.output:
        output.require_writable_format(given.output)
    ax = given.plot and _axes(given.plot)
    problems = {}
    for path in paths:
        problems[str(path)], dataset = _problem_in(path, given, several)
    backends = None if given.backend in (None, "auto") else given.backend.split(",")
    limits = options.stated(given, ("tol", "time_limit", "repeats"))
    with console.status_line() as show:
        show("running the backends")
        result = contest.compare(problems if several else problems[str(path)], backends, **limits)

    if given.json:
        console.print_json(_compared(result))
    else:
        console.print_lines(str(result).replace("to_frame() has", "-o TABLE writes"))
    if given.output:
        output.write_file([pa.table(result.to_frame().reset_index())], given.output)
    if ax:
        from svmqp.plot import convergence, profile

        draw = profile if several else convergence
        draw(result, ax=ax)
        _save(ax, given.plot)
    if several:
        decided = np.isfinite(result.seconds_to_solve()).any(axis=1).all()
        return Exit.OK if decided else Exit.NOT_CONVERGED
    if not result.solutions:
        return Exit.NOT_CONVERGED
    best = min(result.solutions.values(), key=lambda each: Exit.of(each.status))
    if dataset:
        _tell_any_conflict(best, dataset)
    return Exit.of(best.status)


def qp(given: Namespace) -> Exit:
    dataset, recipe = _read(options.files(given), given)
    problem, _ = state_problem(dataset, replace(recipe, problem=given.problem or "soft"))
    dual = given.dual or problem.kernel is not None
    console.print_lines(str(problem.dual_qp() if dual else problem.qp()))
    return Exit.OK


def plot(given: Namespace) -> Exit:
    """An infeasible problem is drawn too, with the rows in conflict."""
    ax = _axes(given.output)
    from svmqp.plot import boundary

    dataset, recipe = _read(options.files(given), given)
    classes = dataset.inventory.classes
    shown = {
        "features": given.axes,
        "y_name": dataset.inventory.response,
        "y_std": dataset.y_std,
        "ax": ax,
    }
    settings = options.settings(given)
    many = classes and len(classes.names) > 2
    if not given.tune:
        settings.setdefault("kernel", "linear")  # which states a model, and so no search
    if not dataset.parts and (given.tune or many or asks_for_relation(dataset, settings)):
        with console.status_line() as show:
            outcome = train_dataset(dataset, tune=given.tune, on_progress=show, **settings)
        status = outcome.training.status
        boundary(outcome.model, dataset.data, dataset.y, **shown)
    else:
        problem, steps = state_problem(dataset, recipe)
        solution = recipe.solve(problem)
        status = solution.status
        boundary(solution, table=dataset.data, steps=steps, **shown)
        _tell_any_conflict(solution, dataset)
    _save(ax, given.output)
    console.print_fields([("status", status), ("written to", str(given.output))])
    return Exit.of(status)


def _read(files: Files, given: Namespace) -> tuple[Dataset, Recipe]:
    """What goes into the problem is told on stderr."""
    settings = options.settings(given)
    with console.status_line() as show:
        dataset = load(files, options.choices(given), options.hints(given), show)
    recipe = recipe_for(dataset, **settings)
    report.tell_inventory(dataset.inventory, recipe)
    return dataset, recipe


def _problem_in(path: Path, given: Namespace, announce: bool) -> tuple[Any, Dataset | None]:
    """An MPS file has no dataset."""
    if path.suffix.lower() in _MPS_SUFFIXES:
        stated = QP.load(path)
        with naming(path):
            return Presolved(stated), None
    if announce:
        console.tell(f"{path}:")
    dataset, recipe = _read(find_files(path), given)
    with naming(path):
        return state_problem(dataset, recipe)[0], dataset


def _axes(path: Path) -> Any:
    """For a picture that is to be saved there. A wrong name fails before any work."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=_FIGURE_SIZE, layout="constrained")
    if path.suffix[1:].lower() not in figure.canvas.get_supported_filetypes():
        raise InputError(f"Cannot draw {path}: end its name with .png, .svg or .pdf.")
    return figure.subplots()


def _save(ax: Any, path: Path) -> None:
    drawn = BytesIO()  # some formats would record the temporary file's name
    ax.figure.savefig(drawn, format=path.suffix[1:], dpi=_DOTS)
    with replacing(path) as temporary:
        temporary.write_bytes(drawn.getvalue())


def _compared(result: Comparison) -> dict[str, Any]:
    runs = {name: result[name].to_frame().to_dict("index") for name in result.problems}
    if None in runs:
        return {"backends": runs[None]}
    return {"summary": result.summary().to_dict("index"), "problems": runs}


def _tell_any_conflict(solution: Solution, dataset: Dataset) -> None:
    if solution.status is Status.INFEASIBLE:
        error = not_separable(dataset, (0, 1), np.flatnonzero(solution.certificate.witness))
        console.tell(f"error: {error}")
