"""svmqp compare, qp and plot: three views of one problem of two classes."""

from argparse import Namespace
from dataclasses import replace

import numpy as np
import pyarrow as pa

from svmqp.builders.problems import HardMargin, Problem, SoftMargin
from svmqp.cli import console, report, sources
from svmqp.cli.console import Exit
from svmqp.cli.dataset import Dataset, load
from svmqp.cli.fitting import not_separable, recipe_from
from svmqp.data.weights import weighed_classes
from svmqp.display.words import listed
from svmqp.errors import InputError, NotSeparableError
from svmqp.io.sparse import as_label_array
from svmqp.runtime.atomic import replacing
from svmqp.solving import contest
from svmqp.solving.solution import Solution, Status
from svmqp.training import Recipe, prepare


def compare(options: Namespace) -> Exit:
    problem, dataset, _ = _stated(options)
    backends = None if options.backend == "auto" else options.backend.split(",")
    limit = {"time_limit": options.time_limit} if options.time_limit else {}
    with console.stage("running the backends"):
        result = contest.compare(problem, backends, tol=options.tol, **limit)
    if options.json:
        console.print_json({"backends": result.to_frame().to_dict("index")})
    else:
        console.print_lines(str(result))
    best = min(result.solutions.values(), key=lambda each: Exit.of(each.status), default=None)
    if best and best.status is Status.INFEASIBLE:
        console.tell(f"error: {_conflict(best, dataset)}")
    return Exit.of(best.status) if best else Exit.NOT_CONVERGED


def qp(options: Namespace) -> Exit:
    options.problem = options.problem or "soft"
    problem, _, _ = _stated(options)
    if not isinstance(problem, HardMargin | SoftMargin):
        raise InputError("Only --problem hard and --problem soft are quadratic programs.")
    dual = options.dual or problem.kernel is not None
    console.print_lines(str(problem.dual_qp() if dual else problem.qp()))
    return Exit.OK


def plot(options: Namespace) -> Exit:
    """An infeasible problem is drawn too, with the rows in conflict."""
    from matplotlib.figure import Figure

    from svmqp.plot import boundary

    figure = Figure(figsize=(8, 6), layout="constrained")
    if options.output.suffix[1:].lower() not in figure.canvas.get_supported_filetypes():
        raise InputError(f"Cannot draw {options.output}: end its name with .png, .svg or .pdf.")
    problem, dataset, recipe = _stated(options)
    solution = recipe.solve(problem)
    ax = boundary(solution, ax=figure.subplots())
    if recipe.scale:
        ax.set(xlabel=f"{ax.get_xlabel()}, standardised", ylabel=f"{ax.get_ylabel()}, standardised")
    with replacing(options.output) as temporary:
        figure.savefig(temporary, dpi=150)
    console.print_fields([("status", solution.status), ("written to", str(options.output))])
    if solution.status is Status.INFEASIBLE:
        raise _conflict(solution, dataset)
    return Exit.of(solution.status)


def _conflict(solution: Solution, dataset: Dataset) -> NotSeparableError:
    return not_separable(dataset.rows_by_class(np.flatnonzero(solution.certificate.witness)))


def _stated(options: Namespace) -> tuple[Problem, Dataset, Recipe]:
    """The problem that `train` would solve. What went into it is told on stderr."""
    files = sources.input_files(options)
    if sources.in_parts(options):
        raise InputError("This command takes one file that fits in memory.")
    dataset = load(files[0], options)
    inventory, names = dataset.inventory, dataset.inventory.classes.names
    if len(names) > 2:
        raise InputError(f"The classes are {listed(names)}; pick two with --classes A,B.")
    recipe = recipe_from(options, inventory)
    recipe = replace(recipe, fill=bool(inventory.missing_values))
    _, data = prepare(dataset.data, recipe, dataset.weights)
    costs = weighed_classes(dataset.codes, dataset.weights, recipe.class_weight)[2]
    problem = recipe.state(data, as_label_array(pa.array(names))[dataset.codes], costs)
    report.tell_inventory(inventory, recipe)
    return problem, dataset, recipe
