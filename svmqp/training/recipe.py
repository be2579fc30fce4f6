"""The settings of a training run, the problem that they state, and how it is solved."""

from __future__ import annotations

from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np

from svmqp.builders.parts import as_regression_loss, unchecked_penalty
from svmqp.builders.problems import (
    ChanceConstrained,
    ExpectedHinge,
    ExpectedRegression,
    HardMargin,
    NuMargin,
    Problem,
    Regression,
    SoftMargin,
)
from svmqp.data.examples import Examples
from svmqp.data.gaussians import Gaussians, as_gaussians
from svmqp.errors import ConvergenceWarning, InputError, warn
from svmqp.kernels import Kernel
from svmqp.kernels.precomputed import Precomputed
from svmqp.model.voting import MULTI_CLASS
from svmqp.program.losses import Logistic, Quantile, RegressionLoss
from svmqp.program.penalties import GroupLasso
from svmqp.solving.solution import Solution, Status
from svmqp.solving.solve import attempt, choose, new_run
from svmqp.training.named_losses import REGRESSION_LOSSES
from svmqp.training.weighing import deviation_of, unit_weight

_CLASSIFIERS: dict[str, type[Problem]] = {
    "hard": HardMargin,
    "soft": SoftMargin,
    "expected": ExpectedHinge,
    "chance": ChanceConstrained,
    "nu": NuMargin,
}
_REGRESSIONS: dict[str, type[Problem]] = {
    "soft": Regression,
    "expected": ExpectedRegression,
    "relation": Regression,
}
KERNELS = ("linear", "rbf", "poly", "precomputed")
# A gap this small moves too few predictions to reorder candidates, or to turn a direction.
_ROUGH_TOL = 1e-3
# A relation's residuals are clipped at this many deviations, which costs 1% of efficiency.
DELTA = 2.0


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """How to prepare the rows, which problem to state, and how to solve it.

    `problem="auto"` is the ν margin if there is a `nu`, the hard margin for C = inf, the expected
    loss for classes whose prepared rows have errors, and otherwise the loss of the means.
    `noise_scale` multiplies the errors in the loss. A "relation" has its own steps and loss.
    `kernel` is a `Kernel`, a function, or a name that goes with `gamma`, `degree` and `coef0`.
    `loss=None` is the problem's own default, and a regression's named loss takes its `epsilon`,
    `quantile` or `delta`. `Preparation` explains the first group of fields. What is given for each
    feature, such as `penalty_weights` and `bounds`, speaks of the prepared columns.
    """

    scale: bool = False
    fill: bool = False
    deconvolve: bool = False
    n_components: int = 1
    normal_scores: bool = False
    error_features: bool = False
    relevance: int = 0
    ramps: bool = False
    landmarks: bool = False

    regression: bool = False
    problem: str = "auto"
    loss: Any = None
    epsilon: float | None = None
    quantile: float | None = None
    delta: float | None = None
    penalty: Any = "l2"
    penalty_weights: Any = None
    bounds: Any = None
    constraints: Any = None
    kernel: Any = "linear"
    gamma: float | str = "scale"
    degree: int = 3
    coef0: float = 0.0
    C: float | None = None
    lam: float | None = None
    nu: float | None = None
    confidence: float = 0.9
    bound: str = "gaussian"
    noise_scale: float = 1.0
    fit_intercept: bool = True
    class_weight: Any = None
    multi_class: str = "ovo"
    break_ties: bool = False

    backend: Any = "auto"
    tol: float = 1e-6
    max_iter: int | None = None
    time_limit: float | None = None
    progress: bool = False
    warning: type[Warning] = ConvergenceWarning  # the class in which an unproved fit is told of
    together: bool = True  # see `solve_batch`
    final: bool = True  # only then does a relation get its standard errors

    def __post_init__(self) -> None:
        if self.problem == "relation":
            vars(self).update(loss="huber", delta=DELTA, penalty=None, C=None)
        if self.problem not in (names := ("auto", *self._problems)):
            raise InputError(f"problem must be one of {names}, not {self.problem!r}.")
        if self.C is not None and self.lam is not None:
            raise InputError("Give lam or C, not both: C = 1 / (lam * total weight).")
        if self.multi_class not in MULTI_CLASS:
            raise InputError(f"multi_class must be 'ovo' or 'ovr', not {self.multi_class!r}.")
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
        if self.kernel == "precomputed":
            return Kernel.precomputed()
        if self.kernel == "poly":
            return Kernel.polynomial(self.degree, self.gamma, self.coef0)
        return Kernel.rbf(self.gamma) if self.kernel == "rbf" else None

    @property
    def loss_name(self) -> str:
        default = "epsilon_insensitive" if self.regression else "hinge"
        return "logistic" if self.loss == Logistic() else str(self.loss or default).lower()

    @property
    def loss_settings(self) -> dict[str, float]:
        """The numbers that a named loss takes, as stated or by default."""
        _, defaults = REGRESSION_LOSSES.get(self.loss_name, (None, {}))
        return defaults | self._stated(*defaults)

    @property
    def regression_loss(self) -> RegressionLoss:
        if self.loss_name in REGRESSION_LOSSES:
            return REGRESSION_LOSSES[self.loss_name][0](*self.loss_settings.values())
        if isinstance(self.loss, str):
            raise InputError(
                f"loss must be one of {tuple(REGRESSION_LOSSES)} or an object such as "
                f"Quantile(0.9), not {self.loss!r}."
            )
        return as_regression_loss(self.loss)

    @property
    def quantile_level(self) -> float | None:
        """That of a `Quantile` loss, given by name or as an object."""
        loss = self.regression and self.regression_loss
        return float(loss.q) if isinstance(loss, Quantile) else None

    @property
    def strength(self) -> dict[str, float]:
        """Whichever of `C`, `lam` and `nu` is stated."""
        return self._stated("C", "lam", "nu")

    @property
    def penalised(self) -> bool:
        return self.penalty is not None and self.lam != 0

    @property
    def confined(self) -> bool:
        return bool(self._stated("bounds", "constraints"))

    @property
    def solving(self) -> dict[str, Any]:
        """The keywords of `solve_batch`."""
        return self._stated("backend", "tol", "max_iter", "time_limit", "progress", "together")

    @property
    def rough(self) -> Recipe:
        """For a fit that only guides the final one."""
        return replace(self, tol=max(self.tol, _ROUGH_TOL), progress=False, final=False)

    def unit_of_C(self, examples: Examples) -> float:
        """The C that fits these rows as C = 1 fits a standardised target, at a mean weight of 1."""
        unit = 1 / unit_weight(examples)
        if not (self.regression and self.penalised):
            return unit
        size = np.array([deviation_of(examples)])
        # w grows with the target, and the penalty with w. A user's own is taken to grow as L2 does.
        penalty = unchecked_penalty(self.penalty)
        growth: Any = size if isinstance(penalty, GroupLasso) else size**2
        if penalty.norms:
            growth = penalty.value(size) / penalty.value(np.ones(1))
        return unit * float((growth / size / self.regression_loss.side.slope(size))[0])

    def for_target(self, examples: Examples, share: float | None = None) -> Recipe:
        """With an unstated ε or δ as a `share` of the target's deviation, or by default its own."""
        for name in self.loss_settings.keys() & {"epsilon", "delta"}:  # a quantile has no unit
            if getattr(self, name) is None:
                length: Any = (share or self.loss_settings[name]) * deviation_of(examples)
                return replace(self, **{name: length})
        return self

    def statement(self, data: Gaussians) -> tuple[str, Any, Gaussians, dict[str, Any]]:
        """The name and the class of these prepared rows' problem, and its data and keywords."""
        name = self.problem_for(data)
        keywords = self._stated("penalty_weights", "bounds", "constraints")
        if self.penalty != "l2":
            keywords["penalty"] = self.penalty
        if name == "nu" and (keywords or self.C not in (None, 1)):
            raise InputError(
                f"nu goes without {next(iter(keywords), 'C')}; leave out one of the two."
            )
        keywords |= self._stated("nu")
        keywords |= {"fit_intercept": self.fit_intercept, "kernel": self.stated_kernel}
        if name in ("soft", "expected"):
            keywords["loss"] = self.regression_loss if self.regression else self.loss or "hinge"
        elif self.loss_name != "hinge":
            raise InputError(f"The {name} problem has its own loss; leave out loss={self.loss!r}.")
        if name == "chance":
            keywords |= {"confidence": self.confidence, "bound": self.bound}
        if name in ("expected", "chance") and self.noise_scale != 1:
            noise = data.noise.scaled(np.full((1, 1), float(self.noise_scale)))
            data = Gaussians.assemble(data.mean, noise, data.feature_names)
        return name, self._problems[name], data, keywords

    def state(self, examples: Examples) -> Problem:
        """The problem for prepared rows of two classes, or with a target."""
        name, build, data, keywords = self.statement(as_gaussians(examples.data))
        if name != "hard":
            keywords |= self.strength | {"sample_weight": examples.weights}
        return build(data, examples.y, **keywords)

    def solve(self, problem: Problem) -> Solution:
        run = new_run(self.tol, self.max_iter, self.time_limit)
        solution = attempt(problem, choose(problem, self.backend), run, self.progress)
        if solution.status is Status.INACCURATE:
            warn([solution.message], self.warning)
        return solution

    def _stated(self, *names: str) -> dict[str, Any]:
        return {name: value for name in names if (value := getattr(self, name)) is not None}

    @property
    def _problems(self) -> dict[str, type[Problem]]:
        return _REGRESSIONS if self.regression else _CLASSIFIERS

    def problem_for(self, data: Gaussians) -> str:
        if self.nu is not None:
            if self.regression or self.problem not in ("auto", "soft", "nu"):
                raise InputError("nu is for a soft margin between classes; leave it out.")
            return "nu"
        infinite_C = np.inf == self.C and self.problem in ("auto", "soft") and not self.regression
        if infinite_C or self.problem == "hard":
            return "hard"
        if not self.noise_scale:
            return "soft"
        if self.problem != "auto":
            return self.problem
        # Rows on Dask show the form of their errors in an example.
        exact = getattr(data, "example", data).noise.exact
        # In a regression, averaging over errors that are already in the values flattens slopes.
        return "soft" if exact or self.regression else "expected"


def is_precomputed(kernel: Any) -> bool:
    """Whether X holds kernel values. That can be said by name or by `Kernel.precomputed()`."""
    return kernel == "precomputed" or isinstance(kernel, Precomputed)
