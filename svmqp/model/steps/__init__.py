"""Fitted transforms that rows pass through before they meet the plane."""

from collections.abc import Sequence

import numpy as np

from svmqp.data.arrays import Matrix
from svmqp.data.gaussians import Gaussians, exact_rows
from svmqp.data.rows import CHUNK_CELLS
from svmqp.data.step import Step
from svmqp.errors import InputError
from svmqp.kernels.products import slabs
from svmqp.runtime.resources import serial_blas, threaded_map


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


def values_in_blocks(steps: Sequence[Step], data: Gaussians) -> Matrix:
    """`values_after` for a long table: on threads, in blocks that stay in a core's cache."""
    cells = cells_for(steps, errors=False)
    blocks = slabs(len(data), cells, CHUNK_CELLS)
    if len(blocks) == 1 or not cells:  # steps that keep rows sparse hold none
        return values_after(steps, data)
    values = np.empty((len(data), steps[-1].n_outputs))

    def write(rows: slice) -> None:
        values[rows] = values_after(steps, data[rows])

    with serial_blas():
        list(threaded_map(write, blocks))
    return values


def cells_for(steps: Sequence[Step], errors: bool) -> int:
    """How many numbers `rows_after` (with `errors`) or `values_after` may hold for each row."""
    carrying = steps if errors else steps[: _last_reader(steps)]
    return sum(step.error_cells for step in carrying) + sum(step.row_cells for step in steps)


def _last_reader(steps: Sequence[Step]) -> int:
    return max((k for k, step in enumerate(steps) if step.reads_errors), default=0)


def width_after(steps: Sequence[Step], width: int) -> int:
    """How many columns come out of the steps. Steps that do not fit together are refused."""
    for step in steps:
        if step.n_features != width:
            raise InputError("The steps must agree on the number of features.")
        width = step.n_outputs
    return width
