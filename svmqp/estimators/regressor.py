"""The regression problems, as a scikit-learn regressor."""

from typing import Any

from svmqp.estimators.base import Regressor
from svmqp.estimators.stated import Stated
from svmqp.program.losses import SQUARED_HINGE, EpsilonInsensitive, Loss
from svmqp.training import Examples, Training, train


class _SquaredEpsilonInsensitive(EpsilonInsensitive):
    @property
    def side(self) -> Loss:
        return SQUARED_HINGE

    def formula(self, r: str) -> str:
        return f"{super().formula(r)}²"


_NAMED_LOSSES = {
    "epsilon_insensitive": EpsilonInsensitive,
    "squared_epsilon_insensitive": _SquaredEpsilonInsensitive,
}


class SVMRegressor(Regressor, Stated):
    """Certified support vector regression on exact or Gaussian rows. On exact rows it is `SVR`.

    It rescales neither X nor y: `C` and `epsilon` are in y's units.

    Parameters
    ----------
    epsilon : residuals up to this size cost nothing, for the two named losses.
    loss : "epsilon_insensitive", "squared_epsilon_insensitive", or any loss of `Regression`, such
        as `Quantile(0.9)`.
    problem : "soft" uses the means, and "expected" averages the loss over the errors. "auto" is
        the latter if X has errors.

    The other parameters and the attributes are those of `SVMClassifier`.
    """

    def __init__(
        self,
        C: float = 1.0,
        *,
        epsilon: float = 0.1,
        kernel: Any = "linear",
        gamma: float | str = "scale",
        degree: int = 3,
        coef0: float = 0.0,
        loss: Any = "epsilon_insensitive",
        penalty: Any = "l2",
        constraints: Any = None,
        problem: str = "auto",
        noise_scale: float = 1.0,
        fit_intercept: bool = True,
        backend: Any = "auto",
        tol: float = 1e-6,
        max_iter: int | None = None,
        time_limit: float | None = None,
        warm_start: bool = False,
        verbose: bool | int = False,
        random_state: Any = None,
        shrinking: bool = True,
        cache_size: float = 200,
        dual: bool | str = "auto",
        intercept_scaling: float = 1,
    ) -> None:
        self.C = C
        self.epsilon = epsilon
        self.kernel = kernel
        self.gamma = gamma
        self.degree = degree
        self.coef0 = coef0
        self.loss = loss
        self.penalty = penalty
        self.constraints = constraints
        self.problem = problem
        self.noise_scale = noise_scale
        self.fit_intercept = fit_intercept
        self.backend = backend
        self.tol = tol
        self.max_iter = max_iter
        self.time_limit = time_limit
        self.warm_start = warm_start
        self.verbose = verbose
        self.random_state = random_state
        self.shrinking = shrinking
        self.cache_size = cache_size
        self.dual = dual
        self.intercept_scaling = intercept_scaling

    def _train(self, examples: Examples, start: Training | None) -> Training:
        named = _NAMED_LOSSES.get(self.loss) if isinstance(self.loss, str) else None
        loss = named(self.epsilon) if named else self.loss or EpsilonInsensitive(self.epsilon)
        recipe = self._recipe(regression=True, loss=loss, progress=bool(self.verbose))
        return train(examples.data, examples.y, recipe, examples.weights, start, warn=False)
