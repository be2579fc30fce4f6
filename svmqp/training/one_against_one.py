"""Train on any number of classes, with a problem for each pair."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from svmqp.builders.problems import (
    Problem,
)
from svmqp.data.arrays import Indices
from svmqp.data.columns import largest_errors
from svmqp.data.gaussians import as_gaussians, require_complete
from svmqp.data.labels import as_labels
from svmqp.data.weights import as_weights, weighed_classes
from svmqp.errors import NotSeparableError
from svmqp.kernels.lift import Expansion
from svmqp.model import Model, Step, voting
from svmqp.solving.solution import Solution, Status
from svmqp.training.preparation import prepare
from svmqp.training.recipe import Recipe


@dataclass(frozen=True, eq=False)
class Training:
    """One solution for each pair of classes. `rows[k]` are the rows of X in the k-th problem."""

    solutions: tuple[Solution, ...]
    classes: NDArray[Any]
    steps: tuple[Step, ...]
    rows: tuple[Indices, ...] = ()
    feature_names: tuple[str, ...] | None = None
    largest_errors: dict[str, float] = field(default_factory=dict)

    @cached_property
    def model(self) -> Model:
        """All the planes and steps as one model of raw rows."""
        if (conflict := self.conflict).size:
            shown = ", ".join(map(str, conflict[:12])) + ", ..." * (len(conflict) > 12)
            first, second = self.solutions[self._infeasible[0]].problem.classes.tolist()
            raise NotSeparableError(
                f"No plane separates {first!r} from {second!r}: rows {shown} are in conflict. "
                "Use a finite C, which gives the SoftMargin."
            )
        planes = [solution.model for solution in self.solutions]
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
        """The worst of the solutions'."""
        order = [Status.OPTIMAL, Status.INACCURATE, Status.INFEASIBLE]
        return max((solution.status for solution in self.solutions), key=order.index)

    @property
    def objective(self) -> float:
        return sum(solution.objective for solution in self.solutions)

    @property
    def gap(self) -> float:
        return max(solution.certificate.gap for solution in self.solutions)

    @property
    def support(self) -> Indices:
        """The rows of X that hold any of the planes, sorted."""
        each = zip(self.rows, self.solutions, strict=True)
        return np.unique(np.concatenate([rows[solution.support] for rows, solution in each]))

    @property
    def conflict(self) -> Indices:
        """Rows of X that no plane separates. Empty if every pair has a solution."""
        for k in self._infeasible:
            return self.rows[k][self.solutions[k].certificate.witness > 0]
        return np.zeros(0, np.intp)

    @property
    def _infeasible(self) -> list[int]:
        return [k for k, each in enumerate(self.solutions) if each.status == Status.INFEASIBLE]


def train(
    X: Any, y: Any, recipe: Recipe, sample_weight: Any = None, warm_start: Training | None = None
) -> Training:
    """Fit any number of classes. `warm_start` is used for the problems whose shape it shares."""
    raw = as_gaussians(X)
    labels = as_labels(y, len(raw))
    weights = as_weights(sample_weight, len(raw))
    classes, member, costs = weighed_classes(labels, weights, recipe.class_weight)
    steps, data = prepare(raw, recipe, weights)
    require_complete(data.mean)
    if kernel := recipe.stated_kernel:  # all pairs share one gamma
        recipe = replace(recipe, kernel=kernel.fitted(data.mean))

    pairs = zip(*voting.pairs(len(classes)), strict=True)
    rows = tuple(np.flatnonzero((member == i) | (member == j)) for i, j in pairs)
    starts = dict(enumerate(warm_start.solutions if warm_start else ()))
    solutions = []
    for k, pair in enumerate(rows):
        part = data if len(pair) == len(data) else data[pair]
        problem = recipe.state(part, classes[member[pair]], None if costs is None else costs[pair])
        start = starts.get(k)
        solutions.append(recipe.solve(problem, start if start and _suits(start, problem) else None))
    return Training(tuple(solutions), classes, steps, rows, raw.feature_names, largest_errors(raw))


def _suits(start: Solution, problem: Problem) -> bool:
    same_space = (start.problem.kernel is None) == (problem.kernel is None)
    return same_space and start.problem.shape == problem.shape and start.status != Status.INFEASIBLE
