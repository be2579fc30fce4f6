"""The four problems. With m = 1 - y(w·x + b) and s = sqrt(wᵀΣw), they differ in one row's loss."""

from __future__ import annotations

import copy
from dataclasses import replace
from functools import partial
from numbers import Real
from typing import Any, NoReturn, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from svmqp.builders.arguments import as_box, labelled_samples, require_whole_numbers_kept
from svmqp.builders.forms.formulas import formulation
from svmqp.builders.forms.planes import DEFAULT_PLANES
from svmqp.builders.forms.qp import QP, dual_qp, primal_qp
from svmqp.builders.kernels import Embedding, embed
from svmqp.data.arrays import Array, as_floats, as_positive, as_vector
from svmqp.data.gaussians import Gaussians, as_gaussians
from svmqp.data.samples import Block
from svmqp.display.formulation import Formulated
from svmqp.display.words import counted
from svmqp.errors import InputError
from svmqp.kernels import Kernel
from svmqp.model import Model
from svmqp.program import Program
from svmqp.program.evaluation import evaluate
from svmqp.program.losses import GaussianHinge, GuardedHinge, Loss


class Problem(Formulated):
    """What the four problems share. A problem is checked when it is built, and is immutable.

    `scale` times the objective of `program` is the objective in the form that the user stated.
    With a kernel, a `w` given to a method holds each row's coefficient αy; if the rows have errors,
    it holds the weights of the lifted features.
    """

    data: Gaussians
    classes: NDArray[Any]
    program: Program
    scale: float = 1.0
    _embedding: Embedding | None = None
    _uses_errors = False

    def _build(
        self, X: Any, y: Any, loss: Loss, weight: Any, bounds: Any, fit_intercept: bool, kernel: Any
    ) -> None:
        if not isinstance(fit_intercept, bool | np.bool_):
            raise InputError(f"fit_intercept must be True or False, not {fit_intercept!r}.")
        data = as_gaussians(X, copy=True)
        samples, classes = labelled_samples(data, y, weight, self._uses_errors)
        if kernel is not None:
            samples, vars(self)["_embedding"] = embed(kernel, samples, bounds)
        box = as_box(bounds, samples.shape[1])
        program = Program(samples, loss, np.inf, bool(fit_intercept), box)
        vars(self).update(data=data, classes=classes, program=program)

    def __setattr__(self, name: str, value: Any) -> NoReturn:
        raise AttributeError(f"A problem is immutable; build a new one to change {name}.")

    @property
    def shape(self) -> tuple[int, int]:
        return self.program.samples.shape

    @property
    def fit_intercept(self) -> bool:
        return self.program.intercept

    @property
    def kernel(self) -> Kernel | None:
        """The kernel, with its gamma as a number."""
        return None if self._embedding is None else self._embedding.kernel

    @property
    def headline(self) -> str:
        n, d = self.data.shape
        return f"{type(self).__name__}: {counted(n, 'row')}, {counted(d, 'feature')}"

    def _formulation(self) -> list[tuple[str, str]]:
        lines = formulation(self.program, getattr(self, "lam", None), self._uses_errors)
        return lines if self._embedding is None else [*lines, ("in", self._embedding.description)]

    def objective(self, w: Any, b: Any = 0.0) -> float:
        """The objective at (w, b), in the stated form. Constraints are not checked."""
        w, b = self.checked_point(w, b)
        value = 0.5 * w @ self.program.samples.summary.extent.image(w).vector
        if not self.program.hard:
            value += self.program.C * self.program.samples.reduce(partial(self._loss, w, b))
        return float(self.scale * value)

    def gradient(self, w: Any, b: Any = 0.0) -> tuple[Array, float]:
        """(∂/∂w, ∂/∂b) of `objective`. At a kink it is a subgradient."""
        w, b = self.checked_point(w, b)
        image = self.program.samples.summary.extent.image
        if self.program.hard:
            return image(w).vector.copy(), 0.0
        with_b = replace(self.program, intercept=True)
        gradient = self.scale * evaluate(with_b, np.append(w, b), 0.0).gradient
        return image(gradient[:-1]).vector, float(gradient[-1])

    def to_cvxpy(self, planes: int = DEFAULT_PLANES) -> tuple[Any, Any, Any]:
        """(cvxpy.Problem, w, b), in the stated form. `planes` is that of `gaussian_hinge`."""
        from svmqp.builders.forms.cvxpy_form import to_cvxpy

        return to_cvxpy(self._whole_program("to_cvxpy()"), self.scale, planes)

    def _whole_program(self, request: str, primal: bool = True) -> Program:
        if primal and not self.program.explicit:
            raise InputError(f"{request} states w, which a kernel model lacks; use dual_qp().")
        if not self.program.in_memory:
            raise InputError(
                f"{request} needs the rows in memory; pass X.compute(), or call solve."
            )
        return self.program

    def checked_point(self, w: Any, b: Any) -> tuple[Array, float]:
        """(w, b) as a vector and a float. scikit-learn's `coef_` and `intercept_` are accepted."""
        w = as_floats(w, "w")
        per = "feature" if self._embedding is None else self._embedding.entries
        w = as_vector(w[0] if w.shape[:-1] == (1,) else w, "w", self.shape[1], per)
        b = as_floats(b, "b")
        if b.size != 1 or not np.isfinite(b).all():
            raise InputError(f"b must be one finite number, not {b}.")
        return w, b.item()

    def model(self, w: Array, b: float) -> Model:
        """The classifier that the point (w, b) stands for."""
        names = self.data.feature_names
        if self._embedding is None:
            return Model(w, b, self.classes, names)
        length = self.program.length(w)
        return Model(
            np.array([length or 1.0]), b, self.classes, names, (self._embedding.step(w, length),)
        )

    def point_of(self, model: Model) -> tuple[Array, float]:
        """The (w, b) that stands for a classifier."""
        return model.w if self._embedding is None else self._embedding.weights(model), model.b

    def _loss(self, w: Array, b: float, block: Block) -> float:
        losses = self.program.loss.value(block.shortfall(w, b), block.noise.spread(w))
        return float(block.weight @ losses)


class _Quadratic(Problem):
    def qp(self) -> QP:
        """The primal QP, in u = (b, w), with the soft margin's slacks appended."""
        return primal_qp(self._whole_program("qp()"), self.scale)

    def dual_qp(self) -> QP:
        """The dual QP, in α. Its minimum is minus the primal's."""
        return dual_qp(self._whole_program("dual_qp()", primal=False), self.scale)


class _Penalised(Problem):
    lam: float | None

    def __init__(
        self,
        data: Any,
        y: Any,
        *,
        lam: float | None = None,
        C: float | None = None,
        sample_weight: Any = None,
        bounds: Any = None,
        fit_intercept: bool = True,
        kernel: Any = None,
    ) -> None:
        self._build(data, y, self._row_loss(), sample_weight, bounds, fit_intercept, kernel)
        self._set_penalty(lam, C)

    @property
    def C(self) -> float:
        """C, or if `lam` was given, the C that has the same solution: 1 / (λ Σ weights)."""
        return self.program.C

    def with_penalty(self, *, lam: float | None = None, C: float | None = None) -> Self:
        """The same problem with another `lam` or `C`. The data is shared, not checked again."""
        other = copy.copy(self)
        other._set_penalty(lam, C)
        return other

    def _row_loss(self) -> Loss:
        return GaussianHinge()

    def _set_penalty(self, lam: float | None, C: float | None) -> None:
        if lam is not None and C is not None:
            raise InputError("Give lam or C, not both: C = 1 / (lam × total weight).")
        if lam is None:
            C = 1.0 if C is None else as_positive(C, "C")
        else:
            lam = as_positive(lam, "lam")
            C = 1 / lam / float(self.program.samples.summary.weights.sum())
            if not 0 < C < np.inf:
                raise InputError(
                    f"lam={lam:g} makes C = 1 / (lam × total weight) {C:g}; change it."
                )
        vars(self).update(lam=lam, scale=lam or 1.0, program=replace(self.program, C=C))


class HardMargin(_Quadratic):
    """The widest empty band between two classes: min ½‖w‖² subject to y(w·x + b) ≥ 1."""

    def __init__(self, X: Any, y: Any, *, fit_intercept: bool = True, kernel: Any = None) -> None:
        self._build(X, y, GaussianHinge(), None, None, fit_intercept, kernel)
        require_whole_numbers_kept(X, self.data)


class SoftMargin(_Penalised, _Quadratic):
    """The SVM, with loss max(0, m). Of Gaussians it uses the means.

    With weights c, `C` states ½‖w‖² + C Σ c·loss, and `lam` states λ/2 ‖w‖² + Σ c·loss / Σ c.
    The default is C = 1. `bounds=(low, high)` confines w.
    """

    def __init__(
        self,
        X: Any,
        y: Any,
        *,
        lam: float | None = None,
        C: float | None = None,
        sample_weight: Any = None,
        bounds: Any = None,
        fit_intercept: bool = True,
        kernel: Any = None,
    ) -> None:
        self._build(X, y, self._row_loss(), sample_weight, bounds, fit_intercept, kernel)
        self._set_penalty(lam, C)


class ExpectedHinge(_Penalised):
    """The hinge loss averaged over each sample's Gaussian: m Φ(m/s) + s φ(m/s).

    The keyword arguments are those of `SoftMargin`.
    """

    _uses_errors = True


class ChanceConstrained(_Penalised):
    """Each sample should clear the margin with probability `confidence`: loss max(0, m + κs).

    κ = Φ⁻¹(confidence) for `bound="gaussian"`. With `bound="chebyshev"`, κ is
    sqrt(confidence / (1 - confidence)), which holds for any distribution with that covariance.
    The other keyword arguments are those of `SoftMargin`.
    """

    confidence: float
    bound: str
    kappa: float
    _uses_errors = True

    def __init__(
        self, data: Any, y: Any, confidence: float = 0.9, bound: str = "gaussian", **options: Any
    ) -> None:
        if bound not in ("gaussian", "chebyshev"):
            raise InputError(f"bound must be 'gaussian' or 'chebyshev', not {bound!r}.")
        # Below one half the Gaussian κ is negative, and the problem is not convex.
        least = 0.5 if bound == "gaussian" else 0.0
        if not isinstance(confidence, Real) or not least <= float(confidence) < 1:
            raise InputError(
                f"confidence must be at least {least:g} and below 1, not {confidence!r}."
            )
        p = float(confidence)
        kappa = ndtri(p) if bound == "gaussian" else np.sqrt(p / (1 - p))
        vars(self).update(confidence=p, bound=bound, kappa=float(kappa))
        super().__init__(data, y, **options)

    def _row_loss(self) -> Loss:
        return GuardedHinge(self.kappa)
