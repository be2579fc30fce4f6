"""The settings of a training run, the problem that they state, and how it is solved."""

from __future__ import annotations

from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from svmqp.builders.problems import (
    ChanceConstrained,
    ExpectedHinge,
    HardMargin,
    Problem,
    SoftMargin,
)
from svmqp.data.arrays import Array
from svmqp.data.gaussians import Gaussians
from svmqp.errors import InputError
from svmqp.kernels import Kernel
from svmqp.solving.solution import Solution
from svmqp.solving.solve import solve

_NAMES = {
    HardMargin: "hard",
    SoftMargin: "soft",
    ExpectedHinge: "expected",
    ChanceConstrained: "chance",
}
PROBLEMS = ("auto", *_NAMES.values())
KERNELS = ("linear", "rbf", "poly")


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """How to prepare the rows, which problem to state, and how to solve it.

    `problem="auto"` is the hard margin for C = inf, the expected hinge if the prepared rows have
    errors, and otherwise the soft margin. `noise_scale` multiplies the errors in the loss.
    `kernel` is a `Kernel`, a function, or a name that goes with `gamma`, `degree` and `coef0`.
    """

    scale: bool = False
    fill: bool = False
    deconvolve: bool = False
    problem: str = "auto"
    kernel: Any = "linear"
    gamma: float | str = "scale"
    degree: int = 3
    coef0: float = 0.0
    C: float | None = None
    lam: float | None = None
    confidence: float = 0.9
    bound: str = "gaussian"
    noise_scale: float = 1.0
    fit_intercept: bool = True
    class_weight: Any = None
    backend: str = "auto"
    tol: float = 1e-6
    max_iter: int | None = None
    time_limit: float | None = None
    progress: bool = False

    def __post_init__(self) -> None:
        if self.problem not in PROBLEMS:
            raise InputError(f"problem must be one of {PROBLEMS}, not {self.problem!r}.")
        if not isinstance(self.noise_scale, Real) or not 0 <= self.noise_scale < np.inf:
            raise InputError(
                f"noise_scale must be finite and at least 0, not {self.noise_scale!r}."
            )

    @property
    def stated_kernel(self) -> Kernel | None:
        if isinstance(self.kernel, Kernel | None):
            return self.kernel
        if callable(self.kernel):
            return Kernel(self.kernel)
        if self.kernel not in KERNELS:
            raise InputError(f"kernel must be a Kernel or one of {KERNELS}, not {self.kernel!r}.")
        if self.kernel == "poly":
            return Kernel.polynomial(self.degree, self.gamma, self.coef0)
        return Kernel.rbf(self.gamma) if self.kernel == "rbf" else None

    def state(self, data: Gaussians, y: Any, weights: Array | None = None) -> Problem:
        """The problem for prepared rows of two classes."""
        options: dict[str, Any] = {
            "fit_intercept": self.fit_intercept,
            "kernel": self.stated_kernel,
        }
        if self.problem == "hard" or (np.inf == self.C and self.problem in ("auto", "soft")):
            return HardMargin(data, y, **options)
        options |= {"C": self.C, "lam": self.lam, "sample_weight": weights}
        # Rows on Dask show the form of their errors in an example.
        exact = getattr(data, "example", data).noise.exact or self.noise_scale == 0
        if self.problem == "soft" or (exact and self.problem == "auto"):
            return SoftMargin(data, y, **options)
        if self.noise_scale != 1:
            noise = data.noise.scaled(np.full((1, 1), float(self.noise_scale)))
            data = Gaussians.assemble(data.mean, noise, data.feature_names)
        if self.problem == "chance":
            return ChanceConstrained(data, y, self.confidence, self.bound, **options)
        return ExpectedHinge(data, y, **options)

    def solve(self, problem: Problem, warm_start: Any = None) -> Solution:
        return solve(
            problem,
            self.backend,
            tol=self.tol,
            max_iter=self.max_iter,
            time_limit=self.time_limit,
            warm_start=warm_start,
            progress=self.progress,
        )


def problem_name(problem: Problem) -> str:
    """The value of `Recipe.problem` that states it."""
    return _NAMES[type(problem)]
