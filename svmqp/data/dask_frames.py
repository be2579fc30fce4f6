"""Lazy Gaussians, from a Dask frame or from any tasks that each give some rows."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from svmqp.data.arrays import Array
from svmqp.data.covariance import Diagonal
from svmqp.data.gaussians import Gaussians
from svmqp.data.parts import Parts


def stacked(
    tasks: Sequence[Any],
    pick: Callable[[Any], Any],
    lengths: Sequence[int],
    *row_shape: int,
    dtype: type = float,
) -> Any:
    """A Dask array whose k-th chunk is `pick` of the k-th task's result."""
    parts = Parts.of_tasks(tasks).with_lengths(lengths)
    return parts.joined(pick, np.empty((0, *row_shape), dtype))


def lazy_gaussians(
    tasks: Sequence[Any], lengths: Sequence[int], d: int, *, uncertain: bool, correlated: bool
) -> Gaussians:
    """The rows of the `Gaussians` that the tasks return, end to end."""
    mean = stacked(tasks, _mean, lengths, d)
    if correlated:
        return Gaussians(mean, cov=stacked(tasks, Gaussians.covariances, lengths, d, d))
    return Gaussians(mean, std=stacked(tasks, _deviations, lengths, d) if uncertain else None)


def _mean(data: Gaussians) -> Array:
    return data.mean


def _deviations(data: Gaussians) -> Array:
    assert isinstance(data.noise, Diagonal)
    return np.broadcast_to(data.noise.deviations, data.shape)
