"""Fitted transforms that rows pass through before they meet the plane."""

from collections.abc import Sequence
from typing import Protocol

from svmqp.data.arrays import Matrix
from svmqp.data.gaussians import Gaussians, exact_rows
from svmqp.errors import InputError


class Step(Protocol):
    """A fitted transform of rows. Each row's result depends on that row alone."""

    @property
    def n_features(self) -> int:
        """How many columns it takes."""

    @property
    def n_outputs(self) -> int:
        """How many columns it gives."""

    @property
    def row_cells(self) -> int:
        """How many numbers it may hold for each row. Blocks of rows are sized by it."""

    @property
    def reads_errors(self) -> bool:
        """Whether the values that it gives depend on the errors that it takes."""

    def __call__(self, data: Gaussians) -> Gaussians:
        """The transformed rows, with their errors."""

    def values(self, data: Gaussians) -> Matrix:
        """The means of the transformed rows, which often cost far less than their errors."""


def rows_after(steps: Sequence[Step], data: Gaussians) -> Gaussians:
    for step in steps:
        data = step(data)
    return data


def values_after(steps: Sequence[Step], data: Gaussians) -> Matrix:
    """`rows_after(steps, data).mean`. Errors are carried only as far as a step reads them."""
    last_reader = _last_reader(steps)
    data = rows_after(steps[:last_reader], data)
    for step in steps[last_reader:]:
        data = exact_rows(step.values(data))
    return data.mean


def cells_for(steps: Sequence[Step], errors: bool) -> int:
    """How many numbers `rows_after` (with `errors`) or `values_after` may hold for each row."""
    carrying = steps if errors else steps[: _last_reader(steps)]
    error_cells = sum(getattr(step, "error_cells", 0) for step in carrying)
    return error_cells + sum(step.row_cells for step in steps)


def _last_reader(steps: Sequence[Step]) -> int:
    return max((k for k, step in enumerate(steps) if step.reads_errors), default=0)


def width_after(steps: Sequence[Step], width: int) -> int:
    """How many columns come out of the steps. Steps that do not fit together are refused."""
    for step in steps:
        if step.n_features != width:
            raise InputError("The steps must agree on the number of features.")
        width = step.n_outputs
    return width
