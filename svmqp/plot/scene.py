"""What a picture is of: a sample of the rows, their labels, and perhaps a model."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from textwrap import wrap
from typing import Any

import numpy as np
from numpy.typing import NDArray

from svmqp.builders.problems import OneClass, Problem
from svmqp.data.arrays import Array, Indices
from svmqp.data.gaussians import Gaussians, as_gaussians, is_lazy
from svmqp.data.labels import as_labels
from svmqp.display.tables import number
from svmqp.errors import InputError
from svmqp.model import Model
from svmqp.plot.marks import CROWD
from svmqp.program.losses import Logistic
from svmqp.solving.solution import Solution, Status

# More marks than this only hide each other.
_MOST_ROWS = 2000
# This many letters fit above the axes of a figure of the usual size.
_NOTE_WIDTH = 55


@dataclass(frozen=True, eq=False)
class Scene:
    """`data` are the rows `index`, of `total`. `y` holds their positions in `classes`.

    A regression has no `classes`, and its `y` holds the targets. The rows at the positions `ringed`
    get rings, as dark as their `strength`. If the scene is of a `conflict`, that is their witness.
    """

    title: str
    data: Gaussians
    index: Indices
    total: int
    y: NDArray[Any]
    classes: NDArray[Any] | None
    model: Model | None = None
    ringed: Indices = field(default_factory=lambda: np.zeros(0, np.intp))
    strength: Array = field(default_factory=lambda: np.zeros(0))
    ring_name: str = "support vectors"
    conflict: Problem | None = None
    has_margin: bool = True
    tube: float = 0.0  # a regression's residuals cost nothing up to this size
    y_std: Any = 0.0  # the errors of its targets
    y_name: str | None = None

    def heading(self, drawn: int, notes: Sequence[str] = ()) -> str:
        """The title, and beneath it what the picture leaves out."""
        notes = [f"{drawn:,} of {self.total:,} rows drawn"] * (drawn < self.total) + list(notes)
        return "\n".join([self.title, *wrap("; ".join(notes), _NOTE_WIDTH)])


def of_problem(problem: Problem, also: Any = ()) -> Scene:
    """A sample of the problem's rows, and the rows `also`."""
    samples, regression = problem.program.samples, problem.classes is None
    copies = 2 if regression else 1  # a regression's row is two terms, of which the last is taken
    wanted = np.union1d(samples.subsample(_MOST_ROWS).index // copies, also)
    last = (wanted + 1) * copies - 1
    terms = samples.highest(lambda block: np.isin(block.index, last).astype(float), len(last))
    index = terms.index // copies
    if problem.program.in_memory:
        data = problem.data[index]
    else:
        data = Gaussians.assemble(terms.X.matrix, terms.noise, problem.data.feature_names)
    y = terms.targets if regression else (terms.y > 0).astype(np.intp)
    tube = max(-samples.margin, 0.0)
    return Scene(
        problem.headline,
        data,
        index,
        problem.shape[0],
        y,
        problem.classes,
        has_margin=not isinstance(problem, OneClass),
        tube=tube,
    )


def of_solution(solution: Solution) -> Scene:
    problem, program = solution.problem, solution.problem.program
    infeasible, support = solution.status is Status.INFEASIBLE, _worth_ringing(solution)
    scene = of_problem(problem, support)
    ringed, name = np.flatnonzero(np.isin(scene.index, support)), type(problem).__name__
    scene = replace(scene, ringed=ringed, strength=np.ones(len(ringed)))
    if infeasible:
        weights = _at(solution.certificate.witness, support)
        title = f"{name}: no hyperplane separates the classes"
        return replace(
            scene, title=title, strength=weights, ring_name="rows in conflict", conflict=problem
        )
    if program.loss.kappa is None and not program.samples.exact:
        # Every Gaussian's tail reaches the margin, so being in the support says little.
        strength = np.sqrt(np.abs(_at(solution.alpha, support)))
        scene = replace(scene, strength=strength, ring_name="support vectors, shaded by α")
    return replace(scene, title=f"{name}: {_outcome(solution)}", model=solution.model)


def _worth_ringing(solution: Solution) -> Indices:
    """The rows in conflict; or the support, unless it is a crowd that the band shows better."""
    none, infeasible = np.zeros(0, np.intp), solution.status is Status.INFEASIBLE
    if hasattr(solution.certificate.witness if infeasible else solution.alpha, "index"):
        return none  # a Series: the rows of a shuffled frame have no numbers
    support = np.asarray(solution.support)
    return (
        support if infeasible or (_has_band(solution.problem) and len(support) <= CROWD) else none
    )


def _has_band(problem: Problem) -> bool:
    """Whether rows past some edge cost nothing. If not, every row is in the support."""
    return problem.program.samples.margin != 0 and not isinstance(problem.program.loss, Logistic)


def _at(per_row: Any, rows: Indices) -> Array:
    return np.asarray(per_row[rows]) if len(rows) else np.zeros(0)


def _outcome(solution: Solution) -> str:
    problem = solution.problem
    if problem.classes is None or isinstance(problem, OneClass) or not _has_band(problem):
        outcome = f"objective {number(solution.objective, 4)}"
    elif solution.margin == np.inf:
        outcome = "w = 0, no hyperplane"
    else:
        outcome = f"margin {number(solution.margin, 4)}"
        outcome += " in feature space" * (problem.kernel is not None)
    return outcome + " (inaccurate)" * (solution.status is Status.INACCURATE)


def of_model(model: Model, X: Any, y: Any) -> Scene:
    """Without `y`, each row is shown with what the model predicts for it."""
    if isinstance(X, Problem):
        raise InputError("To draw a Model among a problem's rows, pass boundary(problem, model).")
    if X is None or is_lazy(X):
        raise InputError("A Model is drawn among rows in memory: pass boundary(model, X, y).")
    data = model.read(X)
    total = len(data)
    index = np.sort(np.random.default_rng(0).permutation(total)[:_MOST_ROWS])
    data = data[index]
    predicted = model.predict(data)
    labels = predicted if y is None else as_labels(y, total)[index]
    title = "Model, with its own predictions"
    if model.classes is None:
        labels = labels.astype(float)
        error = number(float(np.sqrt(np.mean((labels - predicted) ** 2))), 3)
        title = title if y is None else f"Model: root mean square error {error} on these rows"
        return Scene(title, data, index, total, labels, None, model)
    member = labels[:, None] == model.classes
    if (unknown := labels[~member.any(axis=1)]).size:
        raise InputError(
            f"y has {unknown.tolist()[0]!r}; the model's classes are {model.classes.tolist()}."
        )
    title = title if y is None else f"Model: {np.mean(labels == predicted):.1%} right on these rows"
    return Scene(title, data, index, total, member.argmax(axis=1), model.classes, model)


def before_steps(scene: Scene, table: Any, steps: Sequence[Any]) -> Scene:
    """The same rows as they stand in `table`, from which `steps` made the problem's."""
    data = as_gaussians(table)
    if is_lazy(data) or len(data) != scene.total:
        raise InputError(f"table must hold the problem's {scene.total:,} rows, in memory.")
    model = scene.model and replace(
        scene.model, steps=(*steps, *scene.model.steps), feature_names=data.feature_names
    )
    title = scene.title + " after preprocessing" * bool(model and steps)
    return replace(scene, title=title, data=data[scene.index], model=model)
