"""Problems of two classes. A row's shortfall is m = 1 - y(w·x + b), and its spread sqrt(wᵀΣw)."""

from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from svmqp.builders.arguments import require_whole_numbers_kept
from svmqp.builders.forms.formulas import Formula
from svmqp.builders.parts import as_loss
from svmqp.builders.problems.problem import Penalised, Problem
from svmqp.errors import InputError
from svmqp.program.losses import Hinge, Loss, RobustHinge


class _TwoClasses(Problem):
    classes: NDArray[Any]

    @property
    def loss(self) -> Loss:
        return self.program.loss


class HardMargin(_TwoClasses):
    """The widest empty band between two classes: min R(w) subject to y(w·x + b) ≥ 1.

    The keyword arguments are those of `SoftMargin`.
    """

    def __init__(
        self,
        X: Any,
        y: Any,
        *,
        penalty: Any = "l2",
        penalty_weights: Any = None,
        bounds: Any = None,
        constraints: Any = None,
        fit_intercept: bool = True,
        kernel: Any = None,
        copy: bool = True,
    ) -> None:
        self._build(
            X,
            y,
            Hinge(),
            penalty=penalty,
            penalty_weights=penalty_weights,
            bounds=bounds,
            constraints=constraints,
            fit_intercept=fit_intercept,
            kernel=kernel,
            copy=copy,
        )
        require_whole_numbers_kept(X, self.data)

    def _formula(self) -> Formula:
        return Formula(self.penalty.formula(), "yᵢ({}) ≥ 1", {})


class _Soft(_TwoClasses, Penalised):
    def __init__(
        self,
        X: Any,
        y: Any,
        *,
        lam: float | None = None,
        C: float | None = None,
        loss: Any = "hinge",
        penalty: Any = "l2",
        penalty_weights: Any = None,
        sample_weight: Any = None,
        bounds: Any = None,
        constraints: Any = None,
        fit_intercept: bool = True,
        kernel: Any = None,
        copy: bool = True,
    ) -> None:
        self._build(
            X,
            y,
            as_loss(loss),
            penalty=penalty,
            penalty_weights=penalty_weights,
            sample_weight=sample_weight,
            bounds=bounds,
            constraints=constraints,
            fit_intercept=fit_intercept,
            kernel=kernel,
            copy=copy,
        )
        self._set_strength(lam, C)

    def _term(self) -> Formula:
        loss = self.loss
        term = loss.formula("mᵢ", "sᵢ" if self.uses_errors else None)
        if loss.kappa is None and self.uses_errors and self.kernel is not None:
            term = f"E {loss.formula('mᵢ + sᵢZ', None)}"  # φ cannot be the normal density as well
        return Formula(term, "mᵢ = 1 - yᵢ({})", {} if loss.kappa is None else {"κ": loss.kappa})


class SoftMargin(_Soft):
    """The SVM, with loss max(0, m) by default. Of Gaussians it uses the means.

    With weights c, `C` states R(w) + C Σ c·loss, and `lam` states λ R(w) + Σ c·loss / Σ c. The
    default is C = 1.

    - `loss`: "hinge", "squared_hinge", "logistic" or your own `Loss`
    - `penalty`, which is R: "l2" for ½‖w‖², "l1", an `ElasticNet`, a `GroupLasso`, your own
      `Penalty`, or None. `lam=0` also means none, and leaves the mean loss
    - `penalty_weights` multiply each feature's penalty, by position or by name. 0 leaves it free
    - `bounds=(low, high)` and `constraints`, SciPy's `LinearConstraint` or a list, confine w
    - `sample_weight` is c, `kernel` is a `Kernel`, and `fit_intercept=False` makes b = 0
    - `copy=False` lends X, which you must then leave unchanged
    """


class _WithErrors(_Soft):
    uses_errors = True

    def __init__(self, data: Any, y: Any, **options: Any) -> None:
        super().__init__(data, y, **options)


class ExpectedHinge(_WithErrors):
    """The loss averaged over each sample's Gaussian. For the hinge that is m Φ(m/s) + s φ(m/s).

    The keyword arguments are those of `SoftMargin`.
    """


class ChanceConstrained(_WithErrors):
    """Each sample should clear the margin with probability `confidence`: loss max(0, m + κs).

    κ = Φ⁻¹(confidence) for `bound="gaussian"`. With `bound="chebyshev"`, κ is
    sqrt(confidence / (1 - confidence)), which holds for any distribution with that covariance.
    The other keyword arguments are those of `SoftMargin`, but for `loss`.
    """

    confidence: float
    bound: str
    kappa: float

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
        if options.pop("loss", "hinge") != "hinge":
            raise InputError(
                "A chance constraint's slack is the hinge, so it takes no other loss. "
                "Use ExpectedHinge(loss=...)."
            )
        p = float(confidence)
        kappa = float(ndtri(p) if bound == "gaussian" else np.sqrt(p / (1 - p)))
        vars(self).update(confidence=p, bound=bound, kappa=kappa)
        super().__init__(data, y, loss=RobustHinge(kappa), **options)
