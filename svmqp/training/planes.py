"""Solve a recipe's problems on prepared rows: one for a target or two classes, and else several."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from svmqp.builders.problems import Penalised
from svmqp.data.arrays import Indices
from svmqp.data.examples import Examples
from svmqp.data.gaussians import require_complete
from svmqp.data.weights import weighed_classes
from svmqp.errors import InputError, NotSeparableError
from svmqp.kernels import Kernel
from svmqp.model import Model
from svmqp.model.voting import OneAgainstRest, vote_among
from svmqp.records import record
from svmqp.runtime.resources import require_room
from svmqp.solving.batch import Batch, InfeasibleTaskError, Tasks, solve_batch
from svmqp.solving.reporting import named_rows
from svmqp.solving.solution import Status
from svmqp.training.answers import Answer
from svmqp.training.recipe import Recipe
from svmqp.training.weighing import weights_of

# More distinct labels than this are usually a measurement or an id. 500 make 124,750 pairs.
MAX_CLASSES = {"ovo": 500, "ovr": 10_000}


@dataclass(eq=False)
class ConflictError(NotSeparableError):
    """No plane separates the two `classes`, or the one from the rest, as these `rows` prove.

    If the planes are `confined` by bounds or constraints, others may.
    """

    classes: Sequence[Any]
    rows: Indices
    confined: bool = False

    def __str__(self) -> str:
        first, second, *_ = *map(repr, self.classes), "the other classes"
        return (
            f"No hyperplane {'within the bounds and constraints ' * self.confined}"
            f"separates {first} from {second}: {named_rows(self.rows)} are in conflict. "
            "Use a finite C, which gives the SoftMargin."
        )


def checked_classes(examples: Examples, recipe: Recipe) -> tuple[Any, Indices]:
    """The classes, and each row's `member` of a `Training`. Too many classes are refused."""
    if recipe.regression:
        return None, np.where(weights_of(examples), 0, -1)
    classes, member, _ = weighed_classes(examples.y, examples.weights, None)
    if (count := len(classes)) > (most := MAX_CLASSES[recipe.multi_class]):
        raise InputError(
            f"y has {count:,} distinct labels, which would take "
            f"{vote_among(count, recipe.multi_class).planes:,} problems; the limit is {most:,} "
            "classes. To predict a number, use SVMRegressor. Otherwise merge the rare classes"
            + ", or use multi_class='ovr'" * (recipe.multi_class == "ovo")
            + "."
        )
    # A row is listed, with its side and its weight, in a problem for each class.
    require_room((len(member), count, 3), "The problems' rows", "Use fewer rows, or merge classes.")
    return classes, member


@record
class Training:
    """A fitted model, with what was proved of each of its planes.

    It holds no training rows but a kernel model's own points. `problem` is named as in `Recipe`.
    `member` is each row's class, or 0 in a regression, and -1 for a row that had no weight.
    """

    model: Model
    batch: Batch
    problem: str
    member: NDArray[Any]
    makes_remarks: bool

    @classmethod
    def of(cls, batch: Batch, classes: Any, recipe: Recipe, problem: str, member: Any) -> Training:
        """The batch's planes, as a model of prepared rows."""
        w, b, steps = batch.planes()
        model = Model(
            w,
            b,
            classes,
            steps=steps,
            multi_class=recipe.multi_class,
            break_ties=bool(recipe.break_ties),
            quantile=recipe.quantile_level,
        )
        if classes is not None and recipe.loss_name == "logistic":
            model = model.logistic()
        # The others can only say that a model is constant, as many in a user's grid of C are.
        remarks = problem == "nu" or not recipe.penalised or recipe.penalty_weights is not None
        return cls(model, batch, problem, member, remarks)

    def amended(self, **fields: Any) -> Training:
        """With these fields of its model changed."""
        return replace(self, model=replace(self.model, **fields))

    @property
    def classes(self) -> Any:
        return self.model.classes

    @property
    def kernel(self) -> Kernel | None:
        return self.batch.kernel

    def answer(self, plane: int) -> Answer:
        return Answer(*self.batch.report(plane), self.batch, plane, self.model, self.member)

    @property
    def status(self) -> Status:
        return Status.INACCURATE if self.warnings else Status.OPTIMAL

    @property
    def warnings(self) -> list[str]:
        """Why not every plane is proved optimal. Empty if all are."""
        return self._said_of(Status.INACCURATE, "are not proved optimal")

    @property
    def remarks(self) -> list[str]:
        """What a proved fit has to say, such as that some free weights are held at 0."""
        return self._said_of(Status.OPTIMAL, "have a note") * self.makes_remarks

    def _said_of(self, status: Status, verdict: str) -> list[str]:
        """The first message of a plane with this status, and how many planes have one."""
        reports = self.batch.reports.values()
        said = [each.message for each in reports if each.message and each.status is status]
        if said and len(self.batch) > 1:
            return [f"{len(said):,} of {len(self.batch):,} hyperplanes {verdict}: {said[0]}"]
        return said

    @property
    def iterations(self) -> int:
        return int(self.batch.iterations.sum())

    @cached_property
    def support(self) -> Indices:
        """The rows of X that hold any plane: class by class, as LIBSVM lists them."""
        rows = np.flatnonzero(np.bincount(self.batch.coefficients.indices))
        return rows[np.argsort(self.member[rows], kind="stable")]


def fit_planes(
    examples: Examples, recipe: Recipe, Cs: Sequence[Any], warm_start: Training | None = None
) -> list[Training]:
    """A fit to the prepared rows for each of `Cs`. None is the recipe's `lam`, or else C = 1.

    The rows' weights include those of their classes: see `with_costs`.
    """
    classes, member = checked_classes(examples, recipe)
    require_complete(examples.data.mean)
    if recipe.regression:
        tasks = Tasks.regression(examples.y, examples.weights)
    else:
        vote = vote_among(len(classes), recipe.multi_class)
        split = (
            Tasks.one_against_rest if isinstance(vote, OneAgainstRest) else Tasks.one_against_one
        )
        tasks = split(member, examples.weights)
    name, build, data, keywords = recipe.statement(examples.data)
    try:
        batch = solve_batch(
            build,
            data,
            tasks,
            Cs if issubclass(build, Penalised) and Cs != [None] else None,
            keywords,
            lams=None if recipe.lam is None else [recipe.lam],
            warm_start=warm_start.batch if warm_start else None,
            **recipe.solving,
        )
    except InfeasibleTaskError as error:
        sides = classes[vote.classes_of(error.task)]
        raise ConflictError(sides.tolist(), error.rows, recipe.confined) from None
    member = member.astype(np.int16)
    count = len(Cs)
    batches = [batch.take(slice(k, None, count)) for k in range(count)] if count > 1 else [batch]
    return [Training.of(own, classes, recipe, name, member) for own in batches]
