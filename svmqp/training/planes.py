"""Train on any number of classes, with a problem for each pair."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from svmqp.builders.problems import Problem
from svmqp.data.arrays import Indices
from svmqp.data.gaussians import as_gaussians, require_complete
from svmqp.data.labels import as_labels
from svmqp.data.tables.matching import largest_errors
from svmqp.data.weights import as_weights, weighed_classes
from svmqp.errors import InputError, NotSeparableError
from svmqp.kernels import Kernel
from svmqp.kernels.expansion import Expansion
from svmqp.model import Model, Step, voting
from svmqp.solving.solution import Solution, Status
from svmqp.training.answers import Answer
from svmqp.training.preparation import prepare
from svmqp.training.recipe import Recipe, problem_name

# 500 classes make 124,750 pairs. More distinct labels than that are usually a measurement or an id.
MAX_CLASSES = 500
# Enough rows to look up by hand, and few enough to fit on a line.
_ROWS_NAMED = 12


class ConflictError(NotSeparableError):
    """No plane separates the two `classes`, as these `rows` of X prove."""

    def __init__(self, classes: Sequence[Any], rows: Indices) -> None:
        super().__init__(classes, rows)
        self.classes, self.rows = classes, rows

    def __str__(self) -> str:
        shown = ", ".join(map(str, self.rows[:_ROWS_NAMED]))
        shown += ", ..." * (len(self.rows) > _ROWS_NAMED)
        return (
            f"No plane separates {self.classes[0]!r} from {self.classes[1]!r}: rows {shown} are "
            "in conflict. Use a finite C, which gives the SoftMargin."
        )


@dataclass(frozen=True, eq=False)
class Training:
    """A fitted model, with what was proved of each of its planes. It holds no training rows.

    `problem` is the first plane's, as `Recipe` names it. `support` lists the rows of X that hold
    any plane, sorted.
    """

    answers: Sequence[Answer]
    classes: NDArray[Any]
    steps: tuple[Step, ...]
    problem: str
    kernel: Kernel | None
    support: Indices = field(default_factory=lambda: np.zeros(0, np.intp))
    feature_names: tuple[str, ...] | None = None
    largest_errors: dict[str, float] = field(default_factory=dict)

    @classmethod
    def of(
        cls, solutions: Sequence[Solution], classes: NDArray[Any], steps: tuple[Step, ...]
    ) -> Training:
        """From a feasible solution for each pair of classes."""
        first = solutions[0].problem
        answers = [Answer.of(solution) for solution in solutions]
        return cls(answers, classes, steps, problem_name(first), first.kernel)

    @cached_property
    def model(self) -> Model:
        """All the planes and steps as one model of raw rows."""
        planes = [answer.model for answer in self.answers]
        model = planes[0]
        if len(planes) > 1:
            w, b = np.array([p.w for p in planes]), np.array([p.b for p in planes])
            model = Model(w, b, self.classes)
            if planes[0].steps:  # each plane of a kernel has its own axis in feature space
                axes = Expansion.side_by_side([plane.steps[0] for plane in planes])
                model = Model(np.diag(w[:, 0]), b, self.classes, steps=(axes,))
        return replace(
            model,
            feature_names=self.feature_names,
            steps=self.steps + model.steps,
            uncertain=tuple(self.largest_errors),
            largest_errors=tuple(self.largest_errors.values()),
        )

    @property
    def status(self) -> Status:
        proved = all(answer.status is Status.OPTIMAL for answer in self.answers)
        return Status.OPTIMAL if proved else Status.INACCURATE

    @property
    def objective(self) -> float:
        """The sum over the planes."""
        return sum(answer.objective for answer in self.answers)

    @property
    def gap(self) -> float:
        """The largest."""
        return max(answer.certificate.gap for answer in self.answers)

    @property
    def margin(self) -> float:
        """The smallest."""
        return min(answer.margin for answer in self.answers)

    @property
    def iterations(self) -> int:
        return sum(answer.stats.iterations for answer in self.answers)

    @property
    def backend(self) -> str:
        return self.answers[0].stats.backend


def train(
    X: Any, y: Any, recipe: Recipe, sample_weight: Any = None, warm_start: Training | None = None
) -> Training:
    """Fit any number of classes. `warm_start` is used for the problems whose shape it shares."""
    raw = as_gaussians(X)
    labels = as_labels(y, len(raw))
    weights = as_weights(sample_weight, len(raw))
    classes, member, costs = weighed_classes(labels, weights, recipe.class_weight)
    require_few(classes)
    steps, data = prepare(raw, recipe, weights)
    require_complete(data.mean)
    if kernel := recipe.stated_kernel:  # all pairs share one gamma
        recipe = replace(recipe, kernel=kernel.fitted(data.mean))

    starts = dict(enumerate(warm_start.answers if warm_start else ()))
    answers, holds = [], np.zeros(len(data), bool)
    for k, (i, j) in enumerate(zip(*voting.pairs(len(classes)), strict=True)):
        pair = np.flatnonzero((member == i) | (member == j))
        part = data if len(pair) == len(data) else data[pair]
        problem = recipe.state(part, classes[member[pair]], None if costs is None else costs[pair])
        solution = recipe.solve(problem, _start(starts.get(k), problem))
        if solution.status is Status.INFEASIBLE:
            raise ConflictError(problem.classes.tolist(), pair[solution.certificate.witness > 0])
        answers.append(Answer.of(solution))
        holds[pair[solution.support]] = True
    return Training(
        answers, classes, steps, problem_name(problem), problem.kernel,
        np.flatnonzero(holds), raw.feature_names, largest_errors(raw),
    )  # fmt: skip


def require_few(classes: NDArray[Any]) -> None:
    if (count := len(classes)) > MAX_CLASSES:
        raise InputError(
            f"y has {count:,} distinct labels, which would take {count * (count - 1) // 2:,} "
            f"problems, one for each pair; the limit is {MAX_CLASSES} classes. "
            "Merge the rare classes, or check that y is not a measurement or an id."
        )


def _start(earlier: Answer | None, problem: Problem) -> Model | None:
    """The earlier plane, if it lies in a space of the same kind."""
    if earlier is None or bool(earlier.model.steps) != (problem.kernel is not None):
        return None
    return earlier.model if earlier.model.n_features == problem.data.shape[1] else None
