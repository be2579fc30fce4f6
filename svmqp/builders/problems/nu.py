"""Problems that choose their own margin ρ (Schölkopf, Smola, Williamson and Bartlett, 2000).

Each is  min ½‖w‖² - mass·ρ + C Σ c·max(0, ρ - y(w·x + b)),  with C = mass / (ν Σ c). At a fixed
ρ > 0 that is ρ² times the soft margin of (w, b) / ρ at C / ρ, less mass·ρ.
"""

from dataclasses import replace
from functools import partial
from math import fsum
from numbers import Real
from typing import Any, NoReturn

import numpy as np
import scipy.sparse as sp

from svmqp.builders.forms.formulas import Formula, summed
from svmqp.builders.forms.planes import DEFAULT_PLANES
from svmqp.builders.forms.qp import QP
from svmqp.builders.forms.quadratic import readable
from svmqp.builders.forms.recovery import edge
from svmqp.builders.problems.classification import ExpectedHinge, SoftMargin
from svmqp.builders.problems.problem import Penalised, Problem
from svmqp.data.arrays import EPS, Array
from svmqp.data.samples import Block, Samples
from svmqp.errors import InputError
from svmqp.model import Model
from svmqp.program.losses import Hinge


class NuProblem(Problem):
    """`mass` is the sum of the multipliers, and `program` is the soft margin at ρ = 1."""

    nu: float
    mass: float
    _soft: Penalised
    _objective: str
    _row: str

    def _around(self, soft: Penalised, nu: Any, mass: Any) -> None:
        if not isinstance(nu, Real) or not 0 < float(nu) <= 1:
            raise InputError(f"nu must be above 0 and at most 1, not {nu!r}.")
        total = fsum(soft.program.samples.reduce(_weight))
        soft = soft.with_penalty(C=mass / nu / total)
        vars(self).update(vars(soft), nu=float(nu), mass=float(mass), _soft=soft)

    def soft_margin(self, rho: float) -> Penalised:
        """The problem in (w, b) / ρ, once ρ is fixed."""
        return self._soft.with_penalty(C=self.program.C / rho)

    def unknowns(self, w: Array, b: float) -> tuple[Array, float, float]:
        """The formula's (w, b, ρ) that a model's (w, b) stands for."""
        raise NotImplementedError

    def point(self, w: Array, b: float, rho: float) -> tuple[Array, float]:
        """The model's (w, b), from that of `soft_margin(rho)`."""
        raise NotImplementedError

    def objective(self, w: Any, b: Any = 0.0) -> float:
        """The objective of the model whose score is w·x + b."""
        w, b, rho = self.unknowns(*self.checked_point(w, b))
        return self.scale * (self.program.length(w) ** 2 / 2 + self._rest(w, b, rho))

    def _rest(self, w: Array, b: float, rho: float) -> float:
        """The objective without ½‖w‖², which is proportional to (w, b, ρ)."""
        program = self.program
        return program.C * program.samples.reduce(partial(_loss, w, b, rho)) - self.mass * rho

    def gradient(self, w: Any, b: Any = 0.0) -> NoReturn:
        raise InputError("A problem with nu has no gradient(); use qp() or to_cvxpy().")

    def qp(self) -> QP:
        """The primal QP, in u = (b, w, ξ, ρ). One class has no b."""
        qp = super().qp()
        A = sp.hstack([sp.csr_array(qp.A), sp.csr_array(0.0 - qp.c[:, None])])
        return replace(
            qp,
            Q=readable(sp.diags_array(np.append(qp.Q.diagonal(), 0))),
            p=np.append(qp.p, -self.scale * self.mass),
            A=readable(A),
            c=np.zeros_like(qp.c),
            variables=(*qp.variables, ("ρ", None)),
        )

    def dual_qp(self) -> QP:
        """min ½‖Σ αyx‖² over 0 ≤ α ≤ C·c with Σα = mass. Its minimum is minus the primal's."""
        qp = super().dual_qp()
        rows = np.ones((1, len(qp.p)))
        rows = rows if qp.A_eq is None else np.vstack([rows, qp.A_eq])
        return replace(qp, p=np.zeros_like(qp.p), A_eq=rows, c_eq=self.mass * np.eye(len(rows))[0])

    def to_cvxpy(self, planes: int = DEFAULT_PLANES) -> tuple[Any, Any, Any]:
        """(cvxpy.Problem, w, b), as in the formula. ρ is the variable named "rho"."""
        import cvxpy as cp

        from svmqp.builders.forms.atom import gaussian_hinge
        from svmqp.builders.forms.cvxpy_form import Pieces, total

        pieces = Pieces(self._whole_program("to_cvxpy()"))
        rho = cp.Variable(name="rho")
        m = pieces.m - 1 + rho
        losses = cp.pos(m) if self.program.samples.exact else gaussian_hinge(m, pieces.s, planes)
        cost = total(self.program, losses) - self.mass * rho
        b = -rho if isinstance(self, OneClass) else pieces.b
        return pieces.problem(self.scale, cost, []), pieces.w, b

    def from_qp(self, u: Any) -> Model:
        """The model that a solution u = (b, w, ξ, ρ) of `qp()` stands for."""
        return self._model_at(*self._plane_in(u), np.ravel(u)[-1])

    def from_dual(self, alpha: Any) -> Model:
        """The model that a solution of `dual_qp()` stands for. Each class has half of Σα."""
        program = self.program
        alpha = self._checked_alpha(alpha)
        y = program.block.y
        w = program.block.X.combine(alpha * y)
        margins = y * program.block.X.scores(w)
        classes = [y < 0, y > 0] if program.intercept else [y != 0]
        edges = [edge(margins, program.caps * each, self.mass / len(classes)) for each in classes]
        return self._model_at(w, (edges[0] - edges[-1]) / 2, (edges[0] + edges[-1]) / 2)

    def _model_at(self, w: Array, b: float, rho: float) -> Model:
        """If nu is too small for the classes' overlap, ρ is 0 and scales nothing."""
        if isinstance(self, OneClass):
            return self.model(w, -rho)
        return self.model(w / rho, b / rho) if rho > 0 else self.model(w, b)

    def _formula(self) -> Formula:
        total, weights = summed(self.program, self._soft._term().objective)
        return Formula(self._objective.format(total, weights), self._row, {"ν": self.nu})


class NuMargin(NuProblem):
    """min ½‖w‖² - νρ + mean max(0, ρ - y(w·x + b)). Of Gaussians it uses the means.

    At most the share `nu` of the rows is inside the margin, and at least that share is in the
    support. The solution's w, b and alpha are divided by ρ, as `NuSVC`'s are, so they are a soft
    margin's. The keywords are those of `SoftMargin`.
    """

    _objective = "½‖w‖² - νρ + {} / {}"
    _row = "mᵢ = ρ - yᵢ({})"

    def __init__(
        self,
        X: Any,
        y: Any,
        nu: float = 0.5,
        *,
        sample_weight: Any = None,
        fit_intercept: bool = True,
        kernel: Any = None,
        copy: bool = True,
    ) -> None:
        soft = SoftMargin(
            X, y, sample_weight=sample_weight, fit_intercept=fit_intercept, kernel=kernel, copy=copy
        )
        self._around(soft, nu, mass=nu)
        weights = self.program.samples.summary.weights
        most = 2 * weights.min() / weights.sum()
        if self.fit_intercept and self.nu > most * (1 + 4 * EPS):
            raise InputError(
                f"The specified nu is infeasible: {self.nu:g} is above {most:g}, which is twice "
                "the share of the smaller class. Lower nu, or give that class more weight."
            )

    def unknowns(self, w: Array, b: float) -> tuple[Array, float, float]:
        """A plane is the same at any size, so it gets its best size and its best ρ.

        On Dask it is taken to be divided by ρ already.
        """
        program = self.program
        rho = 1.0
        if program.in_memory:
            block = program.block
            margins = block.y * (block.X.scores(w) + b)
            rho = np.quantile(margins, self.nu, method="inverted_cdf", weights=block.weight)
        size = max(-self._rest(w, b, rho), 0.0) / (program.length(w) ** 2 or np.inf)
        return size * w, size * b, size * rho

    def point(self, w: Array, b: float, rho: float) -> tuple[Array, float]:
        return w, b


class OneClass(NuProblem):
    """min ½‖w‖² - ρ + mean max(0, ρ - w·φ(x)) / ν, averaged over the errors if X has them.

    About the share `nu` of the rows is left outside. The model's b is -ρ, and it predicts 1 for a
    row inside and -1 for an outlier. Without a kernel it parts the rows from the origin, so they
    must not be centred. The keywords are those of `SoftMargin`.
    """

    _objective = "½‖w‖² - ρ + {} / (ν {})"
    _row = "mᵢ = ρ - {}"

    def __init__(
        self,
        X: Any,
        nu: float = 0.5,
        *,
        sample_weight: Any = None,
        kernel: Any = None,
        copy: bool = True,
    ) -> None:
        soft = _AllPositive(
            X, None, sample_weight=sample_weight, fit_intercept=False, kernel=kernel, copy=copy
        )
        self._around(soft, nu, mass=1.0)
        if self.uses_errors and self.nu == 1:
            raise InputError("With errors no finite rho leaves every row outside; use nu below 1.")

    def unknowns(self, w: Array, b: float) -> tuple[Array, float, float]:
        return w, 0.0, -b

    def point(self, w: Array, b: float, rho: float) -> tuple[Array, float]:
        return rho * w, 0.0 - rho


class _AllPositive(ExpectedHinge):
    _labelled = False

    def _rows(self, X: Any, y: Any, sample_weight: Any) -> Samples:
        rows = super()._rows(X, np.zeros(len(self.data)), sample_weight)
        vars(self).update(classes=np.array([-1, 1]), uses_errors=not rows.exact)
        return rows.transformed(_of_a_class)


def _of_a_class(block: Block) -> Block:
    return Block(block.X, block.y, block.weight, block.noise, block.index)


def _weight(block: Block) -> list[float]:
    return [block.weight.sum()]


def _loss(w: Array, b: float, rho: float, block: Block) -> float:
    return block.total(Hinge()(rho - block.y * (block.X.scores(w) + b), block.noise.spread(w)))
