"""Rosenblatt's perceptron, which stops at the first plane that separates the classes."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from svmqp.builders.forms.quadratic import primal_qp
from svmqp.builders.problems import HardMargin
from svmqp.data.arrays import Array, Matrix, as_flag, dense, require_count
from svmqp.errors import ConvergenceWarning, InputError, NotSeparableError, warn
from svmqp.model import Model
from svmqp.solvers.registry import AUTO
from svmqp.solvers.run import Run
from svmqp.solving.solution import Status
from svmqp.solving.solve import attempt

# After this many updates it is worth asking whether any plane would do.
_UPDATES_BEFORE_ASKING = 1000
# Any separating plane answers that, so nearly any gap will do. It must not take long.
_TOL_FOR_ASKING = 0.99
_SECONDS_FOR_ASKING = 10.0
# The next mistake is sought among this many rows at a time, which is one cheap product.
_ROWS_AT_ONCE = 512
# A row that only the rounding of centring puts on its own side is still a mistake.
_ON_THE_PLANE = 1e-6


class Update(NamedTuple):
    """The plane after the `iteration`th mistake, which was on `row`."""

    iteration: int
    row: int
    w: Array
    b: float


def perceptron(
    X: Any,
    y: Any,
    *,
    textbook: bool = False,
    max_updates: int = 100_000,
    callback: Callable[[Update], Any] | None = None,
) -> Model:
    """Go round the rows in order, adding y·(1, x) to (b, w) at each mistake, until there is none.

    The rows are first centred and scaled by one factor, so their units and origin do not matter.
    `textbook=True` leaves them as they are, so that the updates are those worked by hand.
    `callback` is given each `Update`, in the units of X.
    If no plane separates the classes, it raises NotSeparableError, naming the rows in conflict.
    If `max_updates` runs out otherwise, it returns its last plane, with a ConvergenceWarning.
    """
    require_count(max_updates, "max_updates")
    if callback is not None and not callable(callback):
        raise InputError(f"callback must be a function, such as updates.append, not {callback!r}.")
    problem = HardMargin(X, y)
    program = problem.program
    if not program.in_memory:
        raise InputError("perceptron needs the rows in memory; pass X.compute().")
    rows = program.block.X
    centre = np.zeros(problem.shape[1])
    scale = 1.0
    least = 0.0
    if not as_flag(textbook, "textbook"):
        centre = rows.typical_row(rows.extent())
        least = _ON_THE_PLANE
        scale = np.sqrt(rows.moved(centre, 1.0).squared_norms().mean()) or 1.0
    A = primal_qp(replace(program, samples=replace(program.block, X=rows.moved(centre, scale)))).A
    u = np.zeros(A.shape[1])

    def plane() -> tuple[Array, float]:
        w = u[1:] / scale
        return w, float(u[0] - w @ centre)

    for count, row in enumerate(islice(_corrections(A, u, least), max_updates), start=1):
        if callback is not None:
            callback(Update(count, row, *plane()))
        if count == min(max_updates, _UPDATES_BEFORE_ASKING):
            _require_separable(problem)
    if wrong := np.count_nonzero(A @ u <= least):
        note = (
            f"The perceptron reached max_updates={max_updates} with {wrong:,} of {A.shape[0]:,} "
            "rows still wrong. Raise max_updates, standardise the features, or solve HardMargin."
        )
        warn([note], ConvergenceWarning)
    return problem.model(*plane())


def _corrections(A: Matrix, u: Array, least: float) -> Iterator[int]:
    """Add to u each row of A, yᵢ(1, xᵢ), whose product with it is at most `least`; yield which."""
    n = A.shape[0]
    row = 0
    right_in_a_row = 0
    while right_in_a_row < n:
        wrong = A[row : row + _ROWS_AT_ONCE] @ u <= least
        if not wrong.any():
            row = (row + len(wrong)) % n
            right_in_a_row += len(wrong)
            continue
        mistake = row + int(wrong.argmax())
        u += dense(A[mistake])
        yield mistake
        row = (mistake + 1) % n
        right_in_a_row = 0


def _require_separable(problem: HardMargin) -> None:
    answer = attempt(problem, AUTO, Run(_TOL_FOR_ASKING, time_limit=_SECONDS_FOR_ASKING))
    if answer.status is Status.INFEASIBLE:
        conflict = answer.message.partition(" The weights are")[0]
        raise NotSeparableError(
            f"The perceptron would never stop. {conflict} Use SoftMargin to allow violations."
        )
