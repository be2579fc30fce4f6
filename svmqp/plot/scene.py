"""What a picture is of: a sample of the rows, their labels, and perhaps a model."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from svmqp.builders.problems import OneClass, Problem
from svmqp.data.arrays import Indices
from svmqp.data.gaussians import Gaussians, as_gaussians, is_lazy
from svmqp.data.labels import as_labels, members
from svmqp.display.tables import number
from svmqp.errors import InputError
from svmqp.model import Model
from svmqp.program.losses import Logistic
from svmqp.solving.solution import Solution, Status

# More marks than this only hide each other.
_MOST_ROWS = 2000
# Up to this many rows each can be told from the others. More are a crowd, drawn as a density.
CROWD = 200


@dataclass(eq=False)
class Scene:
    """`data` are the rows `index`, of `total`. `y` holds their positions in `classes`.

    A regression has no `classes`, and its `y` holds the targets. Rows that have `weights` get
    rings, which may be `shaded` by them. If the scene is of a `conflict`, they are its witness.
    """

    title: str
    data: Gaussians
    index: Indices
    total: int
    y: NDArray[Any]
    classes: NDArray[Any] | None
    model: Model | None = None
    shaded: bool = False
    ring_name: str = "support vectors"
    conflict: Problem | None = None
    has_margin: bool = True
    sigmas: float = 1.0  # how many standard deviations an error is drawn to
    tube: float = 0.0  # a regression's residuals cost nothing up to this size
    y_std: Any = 0.0  # the errors of its targets
    y_name: str | None = None

    def __post_init__(self) -> None:
        self.weights = np.zeros(len(self.index))
        self.notes: list[str] = []  # what the picture leaves out, and other caveats


def of_subject(subject: Solution | Problem) -> Scene:
    return _of_solution(subject) if isinstance(subject, Solution) else _of_problem(subject)


def _of_problem(problem: Problem, also: Any = ()) -> Scene:
    """A sample of the problem's rows, and the rows `also`."""
    samples = problem.program.samples
    regression = problem.classes is None
    copies = 2 if regression else 1  # a regression's row is two terms, of which the last is taken
    index = np.union1d(samples.subsample(_MOST_ROWS).index // copies, also).astype(np.intp)
    last = (index + 1) * copies - 1
    terms = samples.highest(lambda block: np.isin(block.index, last), len(last))
    if problem.program.in_memory:
        data = problem.data[index]
    else:
        data = Gaussians.assemble(terms.X.matrix, terms.noise, problem.data.feature_names)
    y = terms.targets if regression else (terms.y > 0).astype(np.intp)
    return Scene(
        problem.headline,
        data,
        index,
        problem.shape[0],
        y,
        problem.classes,
        has_margin=not isinstance(problem, OneClass),
        tube=max(-samples.margin, 0.0),
    )


def _of_solution(solution: Solution) -> Scene:
    """It rings the rows in conflict; or the support, unless the band shows such a crowd better."""
    problem = solution.problem
    program = problem.program
    infeasible = solution.status is Status.INFEASIBLE
    weights: Any = solution.certificate.witness if infeasible else solution.alpha
    # The rows of a shuffled frame, whose results are Series, have no numbers.
    ringed: Any = [] if hasattr(weights, "index") else np.asarray(solution.support)
    if not infeasible and (len(ringed) > CROWD or not _has_band(problem)):
        ringed = []
    scene = _of_problem(problem, ringed)
    if len(ringed):
        scene.weights[np.isin(scene.index, ringed)] = np.abs(weights[ringed])
    scene.title = f"{type(problem).__name__}: {_outcome(solution)}"
    if infeasible:
        scene.conflict = problem
        scene.ring_name = "rows in conflict"
        return scene
    scene.model = solution.model
    if solution.status is Status.INACCURATE:
        scene.notes.append("inaccurate")
    if program.loss.kappa is None and not program.samples.exact:
        scene.shaded = True  # every Gaussian's tail reaches the margin, so support says little
        scene.ring_name += ", shaded by α"
    return scene


def _has_band(problem: Problem) -> bool:
    """Whether rows past some edge cost nothing. If not, every row is in the support."""
    return problem.program.samples.margin != 0 and not isinstance(problem.program.loss, Logistic)


def _outcome(solution: Solution) -> str:
    problem = solution.problem
    if solution.status is Status.INFEASIBLE:
        return "no hyperplane separates the classes"
    if problem.classes is None or isinstance(problem, OneClass) or not _has_band(problem):
        return f"objective {number(solution.objective, 4)}"
    if solution.margin == np.inf:
        return "w = 0, no hyperplane"
    return f"margin {number(solution.margin, 4)}" + " in feature space" * bool(problem.kernel)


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
    if model.classes is None:
        shown = labels.astype(float)
        merit = f"root mean square error {np.sqrt(np.mean((shown - predicted) ** 2)):.3g}"
    else:
        shown = members(labels, model.classes)
        merit = f"{np.mean(labels == predicted):.1%} right"
    title = "Model, with its own predictions" if y is None else f"Model: {merit} on these rows"
    return Scene(title, data, index, total, shown, model.classes, model)


def undo_steps(scene: Scene, table: Any, steps: Sequence[Any]) -> None:
    """Show the same rows as they stand in `table`, from which `steps` made the problem's."""
    data = as_gaussians(table)
    if is_lazy(data) or len(data) != scene.total:
        raise InputError(f"table must hold the problem's {scene.total:,} rows, in memory.")
    scene.data = data[scene.index]
    if scene.model is not None:
        every_step = (*steps, *scene.model.steps)
        scene.model = replace(scene.model, steps=every_step, feature_names=data.feature_names)
        scene.title += " after preprocessing" * bool(steps)
