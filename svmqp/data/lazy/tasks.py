"""Lazy Gaussians and vectors, from delayed tasks that each give some rows."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from svmqp.data.covariance import Diagonal, Factor, no_errors
from svmqp.data.gaussians import Gaussians
from svmqp.data.lazy.gaussians import LazyGaussians
from svmqp.data.lazy.parts import Parts


def stacked(
    tasks: Sequence[Any], pick: Callable[[Any], Any], lengths: Sequence[int], dtype: type = float
) -> Any:
    """A Dask vector whose k-th chunk is `pick` of the k-th task's result."""
    return Parts.of_tasks(tasks).with_lengths(lengths).joined(pick, np.empty(0, dtype))


def lazy_gaussians(
    tasks: Sequence[Any],
    lengths: Sequence[int],
    d: int,
    *,
    uncertain: bool,
    correlated: bool,
    names: Any = None,
) -> Gaussians:
    """The rows of the `Gaussians` that the tasks return, end to end."""
    form = "cov" if correlated else "std" if uncertain else None
    parts = Parts.of_tasks(tasks).with_lengths(lengths).map(partial(_in_form, form, names))
    return LazyGaussians.of_parts(parts, example_row(d, form, names))


def example_row(d: int, form: str | None, names: Any) -> Gaussians:
    """A made-up row that stores its errors as `form` says: "cov", "std", or None if it has none."""
    return _in_form(form, names, Gaussians(np.ones((1, d)), std=1.0))


def _in_form(form: str | None, names: Any, data: Gaussians) -> Gaussians:
    """A part whose own errors happen to be simpler must still store them as the others do."""
    noise, d = data.noise, data.shape[1]
    if form is None:
        noise = no_errors(d)
    elif isinstance(noise, Diagonal):
        noise = Diagonal(np.broadcast_to(noise.deviations, data.shape), d, squared=False)
        noise = Factor(noise.values[:, :, None] * np.eye(d), d) if form == "cov" else noise
    return Gaussians.assemble(data.mean, noise, names)
