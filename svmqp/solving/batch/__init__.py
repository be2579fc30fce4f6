"""Solve related problems on shared rows: the planes among classes, at several values of C.

Small quadratic programs are solved and proved together. Whatever is left is solved singly.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from svmqp.builders.kernels import fitted_kernel
from svmqp.builders.problems import Problem
from svmqp.data.arrays import as_positive
from svmqp.data.gaussians import Gaussians
from svmqp.solving.batch.answers import Batch
from svmqp.solving.batch.family import Family
from svmqp.solving.batch.parts import assemble
from svmqp.solving.batch.singly import InfeasibleTaskError, Options, solve_singly
from svmqp.solving.batch.tasks import Tasks
from svmqp.solving.batch.together import solve_together
from svmqp.solving.solve import new_run

__all__ = ["Batch", "InfeasibleTaskError", "Tasks", "solve_batch"]

# The compiled loop does not read the clock, but it spends no longer than this on one problem.
_LONGEST_TOGETHER_SECONDS = 1.0


def solve_batch(
    build: Callable[..., Problem],
    data: Gaussians,
    tasks: Tasks,
    Cs: Sequence[float] | None = None,
    keywords: dict[str, Any] | None = None,
    *,
    lams: Sequence[float] | None = None,
    backend: Any = "auto",
    tol: float = 1e-6,
    max_iter: int | None = None,
    time_limit: float | None = None,
    progress: bool = False,
    warm_start: Batch | None = None,
    together: bool = True,
) -> Batch:
    """Solve `build(data[rows], y, C=C, **keywords)` for each task and each C, or each lam.

    `build` is a problem's class, and `data` has no gaps. Problem k is task k // len(Cs), at
    Cs[k % len(Cs)]. With neither list, C is 1. The other options are those of `solve`, for
    each problem, but nothing warns: see the batch's `reports`.

    Solving `together` needs a loop that takes seconds to compile, once after installation, and half
    a second to load. A short-lived process with few, small problems does better without.
    """
    name, given = ("C", Cs) if lams is None else ("lam", lams)
    values = np.array([0 if v == 0 and lams else as_positive(v, name) for v in given or [1]], float)
    keywords = dict(keywords or {})
    if (kernel := keywords.pop("kernel", None)) is not None:
        kernel = fitted_kernel(kernel, data.mean)  # all tasks share one gamma
    family = Family(build, data, tasks, name, values, kernel, keywords)
    options = Options(backend, partial(new_run, tol, max_iter, time_limit), progress)
    run = options.new_run()
    earlier = warm_start if warm_start is not None and len(warm_start) == len(family) else None

    parts = []
    left = np.ones(len(family), bool)
    if together and backend == "auto" and run.time_limit >= _LONGEST_TOGETHER_SECONDS:
        parts = solve_together(family, run, earlier)
    for part in parts:
        left[part.problems] = False
    if left.any():
        parts += solve_singly(family, left, options, earlier)
    return assemble(family, parts)
