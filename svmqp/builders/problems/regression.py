"""Problems with a numeric target. A row's residual is r = target - (w·x + b)."""

from typing import Any

from svmqp.builders.forms.formulas import Formula
from svmqp.builders.parts import as_regression_loss
from svmqp.builders.problems.problem import Penalised
from svmqp.data.pairs import terms_of
from svmqp.data.samples import Samples
from svmqp.program.losses import RegressionLoss


class Regression(Penalised):
    """min R(w) + C Σ c·loss(r). Of Gaussians it uses the means.

    `loss` is `EpsilonInsensitive(0.1)` by default, or a `Quantile`, a `Huber`, or "squared" for
    r²/2. Your own `Loss` is charged on both sides, as loss(r) + loss(-r). The other keywords are
    those of `SoftMargin`.
    """

    loss: RegressionLoss
    _labelled = False
    _sides = (-1.0, 1.0)  # below the fit, and above it

    def __init__(
        self,
        X: Any,
        target: Any,
        *,
        lam: float | None = None,
        C: float | None = None,
        loss: Any = None,
        penalty: Any = "l2",
        penalty_weights: Any = None,
        sample_weight: Any = None,
        bounds: Any = None,
        constraints: Any = None,
        fit_intercept: bool = True,
        kernel: Any = None,
        copy: bool = True,
    ) -> None:
        loss = as_regression_loss(loss)
        vars(self).update(loss=loss, _costs=loss.costs)
        self._build(
            X,
            target,
            loss.side,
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
        term = f"E {loss.formula('rᵢ + sᵢZ')}" if self.uses_errors else loss.formula("rᵢ")
        return Formula(term, "rᵢ = yᵢ - ({})", loss.settings)

    def _terms(self, rows: Samples) -> Samples:
        return terms_of(self._costs, self.loss.tube, rows)

    @property
    def _total_weight(self) -> float:
        return super()._total_weight / sum(self._costs)


class ExpectedRegression(Regression):
    """The loss of `Regression`, averaged over each sample's Gaussian. The keywords are the same.

    If the errors are already in the values, deconvolve first: averaging over them once more
    flattens the slope further.
    """

    uses_errors = True

    def __init__(self, data: Any, target: Any, **options: Any) -> None:
        super().__init__(data, target, **options)
