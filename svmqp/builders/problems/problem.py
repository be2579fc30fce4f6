"""What all problems share."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from dataclasses import replace
from numbers import Real
from typing import Any, NoReturn, Self

import numpy as np
from numpy.typing import NDArray

from svmqp.builders.arguments import read_block, require_aligned, require_usable
from svmqp.builders.constraints import Sided, as_constraints, shared
from svmqp.builders.forms.formulas import Formula, formulation, summed
from svmqp.builders.forms.planes import DEFAULT_PLANES
from svmqp.builders.forms.qp import QP
from svmqp.builders.forms.quadratic import dual_qp, primal_qp, require_dual, require_quadratic
from svmqp.builders.forms.recovery import plane
from svmqp.builders.kernels import Embedding, embed
from svmqp.builders.lazy_arguments import read_partitions
from svmqp.builders.parts import as_penalty
from svmqp.data.alignment import in_feature_order
from svmqp.data.arrays import (
    Array,
    as_flag,
    as_floats,
    as_positive,
    as_vector,
    read_only,
    refuse_entries,
)
from svmqp.data.gaussians import Gaussians, as_gaussians, is_lazy
from svmqp.data.samples import Samples
from svmqp.data.tables.matching import measured
from svmqp.data.tables.schema import Schema
from svmqp.display.formulation import Formulated
from svmqp.display.words import counted
from svmqp.errors import InputError
from svmqp.kernels import Kernel
from svmqp.model import Model
from svmqp.program import Program
from svmqp.program.evaluation import evaluate
from svmqp.program.losses import Logistic, Loss
from svmqp.program.penalties import L2, NO_PENALTY, Penalty

# The proof factors a matrix of the free columns, whose shorter side is at most this.
_MOST_FREE = 5000
# A solver may leave an α below 0 by this share of the largest, or by its square if all are 0.
_SOLVER_ERROR = 1e-2


class Problem(Formulated):
    """What every problem has. It is checked when it is built, and is immutable.

    X is array-like, SciPy sparse, a data frame, `Gaussians` or on Dask. y holds any two labels, of
    which the larger is +1. A regression has no `classes`. With a kernel, a `w` given to a method
    holds each row's coefficient αy; if the rows have errors, it holds the weights of the lifted
    features. `scale` times the objective of `program` is the objective as it was stated.
    """

    data: Gaussians
    classes: NDArray[Any] | None = None
    program: Program
    _constraints: Sequence[Sided] = ()
    lam: float | None = None
    factor: float = 1.0
    _stated_penalty: Penalty
    uses_errors = False
    _labelled = True
    # A row has a term for each of these, which is the sign that its α has in the row's.
    _sides: tuple[float, ...] = (1.0,)
    _embedding: Embedding | None = None
    _schema: Schema | None = None

    def _build(
        self,
        X: Any,
        y: Any,
        loss: Loss,
        *,
        penalty: Any,
        fit_intercept: Any,
        kernel: Any,
        copy: Any,
        penalty_weights: Any = None,
        sample_weight: Any = None,
        bounds: Any = None,
        constraints: Any = None,
    ) -> None:
        intercept = as_flag(fit_intercept, "fit_intercept")
        copy = as_flag(copy, "copy")
        data, schema = measured(X, copy) if self.uses_errors else (as_gaussians(X, copy), None)
        vars(self).update(data=data, _schema=schema)
        penalty = as_penalty(penalty, data.shape[1], penalty_weights, data.feature_names)
        _require_solvable(penalty, data.shape, kernel)
        limits, stated = as_constraints(bounds, constraints, data, penalty)
        if kernel is not None and limits:
            raise InputError(
                f"{'bounds' if bounds is not None else 'constraints'} confine w, which a kernel "
                "model lacks; leave out one of the two."
            )
        samples = self._rows(X, y, sample_weight)
        if kernel is not None:
            samples, vars(self)["_embedding"] = embed(kernel, samples)
        program = Program(self._terms(samples), loss, np.inf, intercept, penalty, limits)
        vars(self).update(program=program, _constraints=stated, _stated_penalty=penalty)

    def _rows(self, X: Any, y: Any, sample_weight: Any) -> Samples:
        """The checked rows of `data`, with their labels or targets."""
        require_aligned(X, **{"y" if self._labelled else "target": y}, sample_weight=sample_weight)
        read = read_partitions if is_lazy(self.data) else read_block
        rows, classes = read(self.data, self._labelled, y, sample_weight, self.uses_errors)
        require_usable(rows, classes)
        vars(self)["classes"] = classes
        return rows

    def _terms(self, rows: Samples) -> Samples:
        return rows

    @classmethod
    def by_row(cls, of_terms: Array) -> Array:
        """Each row's α, from those of its terms."""
        return np.dot(of_terms.reshape(-1, len(cls._sides)), cls._sides)

    @classmethod
    def by_term(cls, of_rows: Array) -> Array:
        """The way back from `by_row`."""
        return np.outer(of_rows, cls._sides).clip(0).ravel()

    @classmethod
    def any_by_row(cls, of_terms: Any) -> Any:
        """Whether any of each row's terms is marked."""
        return of_terms.reshape(-1, len(cls._sides)).any(axis=1)

    def by_constraint(self, mu: Array) -> list[Array]:
        """Each `LinearConstraint`'s multipliers, from those of the rows of G."""
        return [read_only(share @ part.sides) for share, part in shared(mu, self._constraints)]

    def __setattr__(self, name: str, value: Any) -> NoReturn:
        raise AttributeError(f"A problem is immutable; build a new one to change {name}.")

    @property
    def shape(self) -> tuple[int, int]:
        """The number of rows, and the length of w."""
        terms, d = self.program.shape
        return terms // len(self._sides), d

    @property
    def scale(self) -> float:
        return self.factor * (self.lam or 1.0)

    @property
    def fit_intercept(self) -> bool:
        return self.program.intercept

    @property
    def penalty(self) -> Penalty:
        return self.program.penalty

    @property
    def kernel(self) -> Kernel | None:
        """The kernel, with its gamma as a number."""
        return None if self._embedding is None else self._embedding.kernel

    @property
    def headline(self) -> str:
        n = self.shape[0]
        d = self.data.shape[1]
        return f"{type(self).__name__}: {counted(n, 'row')}, {counted(d, 'feature')}"

    def _formulation(self) -> list[tuple[str, str]]:
        space = None if self._embedding is None else self._embedding.description
        return formulation(self.program, self._formula(), self.factor, self.uses_errors, space)

    def _formula(self) -> Formula:
        raise NotImplementedError

    def scaled(self, factor: float) -> Self:
        """The same problem with its objective multiplied by `factor`."""
        other = copy.copy(self)
        vars(other)["factor"] = self.factor * as_positive(factor, "factor")
        return other

    def objective(self, w: Any, b: Any = 0.0) -> float:
        """The objective at (w, b), in the stated form. Constraints are not checked."""
        return self.scale * self.program.objective(*self.checked_point(w, b))

    def gradient(self, w: Any, b: Any = 0.0) -> tuple[Array, float]:
        """(∂/∂w, ∂/∂b) of `objective`. At a kink it is a subgradient."""
        w, b = self.checked_point(w, b)
        program = self.program
        gradient = np.append(program.penalty.subgradient(w), 0.0)
        if not program.hard:
            gradient += evaluate(replace(program, intercept=True), np.append(w, b), 0.0).gradient
            gradient[:-1] -= program.l2 * w
        by_w = program.extent.image(self.scale * gradient[:-1]).vector
        return by_w, float(self.scale * gradient[-1])

    def qp(self) -> QP:
        """The primal QP, in u = (b, w), with any slacks appended."""
        require_quadratic(self.program)
        return primal_qp(self._whole_program("qp()"), self.scale, self._weight_names)

    def dual_qp(self) -> QP:
        """The dual QP, in α. Its minimum is minus the primal's."""
        require_dual(self.program)
        return dual_qp(self._whole_program("dual_qp()", primal=False), self.scale)

    def from_qp(self, u: Any) -> Model:
        """The model that a solution u = (b, w, …) of `qp()` stands for."""
        return self.model(*self._plane_in(u))

    def from_dual(self, alpha: Any) -> Model:
        """The model that a solution of `dual_qp()` stands for: w = Σ αᵢyᵢxᵢ, and b from the margin.

        With no free support vector, b is the middle of the interval that is optimal.
        """
        return self.model(*plane(self.program, self._checked_alpha(alpha)))

    def _plane_in(self, u: Any) -> tuple[Array, float]:
        u = as_vector(np.ravel(u), "u", len(self.qp().p), "variable of qp()")
        start = int(self.fit_intercept)
        return u[start:][: self.shape[1]], float(u[:start].sum())

    def _checked_alpha(self, alpha: Any) -> Array:
        require_dual(self._whole_program("from_dual()", primal=False))
        alpha = as_vector(np.ravel(alpha), "alpha", self.program.shape[0], "variable of dual_qp()")
        noise = max(_SOLVER_ERROR * alpha.max(), _SOLVER_ERROR**2)
        refuse_entries(alpha, lambda a: a < -noise, "alpha", "Give alpha, not alpha times y.")
        return alpha.clip(0)

    def to_cvxpy(self, planes: int = DEFAULT_PLANES) -> tuple[Any, Any, Any]:
        """(cvxpy.Problem, w, b), in the stated form. `planes` is that of `gaussian_hinge`."""
        from svmqp.builders.forms.cvxpy_form import to_cvxpy

        program = self._whole_program("to_cvxpy()")
        return to_cvxpy(program, self.scale, planes, self.classes, self._weight_names)

    @property
    def _weight_names(self) -> tuple[str, ...] | None:
        return self.data.feature_names if self._embedding is None else None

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
        if self._embedding is None:
            w = in_feature_order(w, self.data.feature_names, "w")
        w = as_floats(w, "w")
        per = "feature" if self._embedding is None else self._embedding.entries
        w = as_vector(w[0] if w.shape[:-1] == (1,) else w, "w", self.shape[1], per)
        b = as_floats(b, "b")
        if b.size != 1 or not np.isfinite(b).all():
            raise InputError(f"b must be one finite number, not {b}.")
        return w, b.item()

    def model(self, w: Array, b: float) -> Model:
        """The model that the point (w, b) stands for."""
        names = self.data.feature_names
        steps = []
        if self._embedding is not None:
            length = self.program.length(w)
            steps.append(self._embedding.step(w, length))
            w = np.array([length or 1.0])
        model = Model(w, b, self.classes, names, tuple(steps), schema=self._schema)
        return model.logistic() if isinstance(self.program.loss, Logistic) else model

    def point_of(self, model: Model) -> tuple[Array, float]:
        """The (w, b) that stands for a model."""
        return model.w if self._embedding is None else self._embedding.weights(model), model.b


class Penalised(Problem):
    """A problem that weighs a loss against its penalty, by `C` or by `lam`."""

    # Each row has a term of this weight on the negative side, or on the positive, or on both.
    _costs = (1.0, 1.0)

    @property
    def C(self) -> float:
        """C, or if `lam` was given, the C that has the same solution: 1 / (λ Σ weights).

        With λ = 0 there is no penalty, and it is 1 / Σ weights.
        """
        return self.program.C

    def with_penalty(self, *, lam: float | None = None, C: float | None = None) -> Self:
        """The same problem with another `lam` or `C`. The data is shared, not checked again."""
        other = copy.copy(self)
        other._set_strength(lam, C)
        return other

    @property
    def _total_weight(self) -> float:
        return float(self.program.samples.summary.weights.sum())

    def _formula(self) -> Formula:
        term, row, settings = self._term()
        total, weights = summed(self.program, term, self._costs)
        by_C = self.lam is None
        penalty = self.penalty.formula("" if by_C else "λ")
        loss = f"C {total}" if by_C else f"{total} / {weights}"
        strength = {"C": self.C} if by_C else {"λ": self.lam}
        return Formula(loss if penalty == "0" else f"{penalty} + {loss}", row, strength | settings)

    def _term(self) -> Formula:
        """The formula of one row's loss."""
        raise NotImplementedError

    def _set_strength(self, lam: float | None, C: float | None) -> None:
        if lam is not None and C is not None:
            raise InputError("Give lam or C, not both: C = 1 / (lam * total weight).")
        penalty = self._stated_penalty
        if isinstance(lam, Real) and lam == 0:
            penalty = NO_PENALTY
            _require_solvable(penalty, self.data.shape, self.kernel)
            C = 1 / self._total_weight
        elif lam is None:
            C = 1.0 if C is None else as_positive(C, "C")
        else:
            lam = as_positive(lam, "lam")
            C = 1 / lam / self._total_weight
            if not 0 < C < np.inf:
                raise InputError(
                    f"lam={lam:g} makes C = 1 / (lam * total weight) {C:g}; change it."
                )
        vars(self).update(lam=lam, program=replace(self.program, C=C, penalty=penalty))


def _require_solvable(penalty: Penalty, shape: tuple[int, int], kernel: Any) -> None:
    if kernel is not None and penalty != L2:
        raise InputError(
            "A kernel model has no weight for each feature, only a norm, so its penalty is "
            "'l2', with no penalty_weights and lam above 0. Leave out the kernel or the penalty."
        )
    n, d = shape
    if min(free := len(penalty.free(d)), n) > _MOST_FREE:
        raise InputError(
            f"{free:,} weights have no penalty, and the limit is {_MOST_FREE:,} on this many rows. "
            "Give them a small one."
        )
