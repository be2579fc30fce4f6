"""Transformers that carry each row's errors along with its values."""

from dataclasses import asdict, dataclass
from typing import Any, Self

from sklearn.base import OneToOneFeatureMixin, TransformerMixin

from svmqp.data.arrays import as_positive, require_count
from svmqp.data.gaussians import Gaussians
from svmqp.data.weights import as_weights
from svmqp.estimators.base import Estimator
from svmqp.model.steps.inputs import refuse_infinite
from svmqp.model.steps.population import MAX_ROWS, MAX_STEPS, TOLERANCE, fit_population
from svmqp.model.steps.scaling import Scaling


class _Framing(OneToOneFeatureMixin, TransformerMixin):
    """scikit-learn wraps `transform` in the class that defines it, to obey `set_output`."""

    def transform(self, X: Any, values: Any) -> Any:
        return values


class _Transformer(_Framing, Estimator, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """This class's own methods are not wrapped, so Gaussians stay out of frames."""

    step_: Any
    fit: Any

    def transform(self, X: Any) -> Any:  # type: ignore[override]
        """Gaussians if X has errors. Otherwise plain values, in the form `set_output` asks for."""
        self._require_fitted()
        result = self._applied(self.step_, X)
        return result if isinstance(result, Gaussians) else super().transform(X, result)

    def fit_transform(self, X: Any, y: Any = None, sample_weight: Any = None) -> Any:
        """`fit`, and then `transform`."""
        return self.fit(X, y, sample_weight).transform(X)

    def _applied(self, step: Any, X: Any) -> Any:
        data = self._new_rows(X)
        refuse_infinite(data.mean)
        result = step(data)
        if isinstance(X, Gaussians) or not data.noise.exact:
            return result
        return result.mean.copy() if result is data else result.mean


class GaussianScaler(_Transformer):
    """Standardise each column's values, and scale its errors alike.

    The statistics are those of the measured values, and missing values pass through. A constant
    column keeps its units, and sparse rows are not centred.

    Attributes:

    - `mean_`, `scale_`: what is subtracted from each column, and what it is then divided by.
    """

    _input_tags = "sparse", "allow_nan"

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Find each column's mean and standard deviation."""
        data = self._training_rows(X)
        self.step_ = Scaling.fit(data, as_weights(sample_weight, len(data)))
        self.mean_ = self.step_.centre
        self.scale_ = self.step_.scale
        return self

    def inverse_transform(self, X: Any) -> Any:
        """Back to the original units."""
        self._require_fitted()
        return self._applied(self.step_.undo, X)


@dataclass(eq=False, repr=False, kw_only=True)
class Deconvolver(_Transformer):
    """Fit the population behind noisy rows, and replace each row by its posterior Gaussian.

    NaN is a missing value. A plain array comes back as a plain array with those filled; pass
    `Gaussians(X)` to keep the uncertainty of what was filled in. Errors may be zero, correlated or
    singular. `fit` takes no sparse rows.

    It takes at most 1,000 features, or about 200 if the errors differ by row. Each row costs d³
    operations for each component, and d² numbers. A result above 2 GiB is refused, but neither
    `gaps_only` nor a `Model`, which predicts in blocks, meets that limit.

    Parameters:

    - `n_components`: how many Gaussians make up the population. Four suit heavy noise. A row gets
      the mean and the covariance of its posterior mixture.
    - `gaps_only`: fill the missing values, and leave the measured ones and their errors alone. Each
      gets its posterior mean, and its posterior variance as an independent error.
    - `max_rows`: the population is fitted to at most this many rows, drawn with a fixed seed.
    - `max_iter`, `tol`: EM ends after about `max_iter` steps, or when a round of three moves
      nothing by more than `tol` of its feature's standard deviation.

    Attributes:

    - `mean_`, `covariance_`: the population's, free of measurement error.
    - `weights_`, `means_`, `covariances_`: its components', as in `GaussianMixture`.
    - `n_iter_`: the EM steps taken.
    """

    n_components: int = 1
    gaps_only: bool = False
    max_rows: int = MAX_ROWS
    max_iter: int = MAX_STEPS
    tol: float = TOLERANCE

    _input_tags = ("allow_nan",)

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit the population's mean and covariance. The labels are not used."""
        data = self._training_rows(X)
        for name in ("n_components", "max_rows", "max_iter"):
            require_count(getattr(self, name), name)
        as_positive(self.tol, "tol")
        weights = as_weights(sample_weight, len(data))
        self.step_, self.n_iter_ = fit_population(data, weights, **asdict(self))
        self.mean_ = self.step_.mean
        self.covariance_ = self.step_.covariance
        self.weights_ = self.step_.shares
        self.means_ = self.step_.means
        self.covariances_ = self.step_.covariances
        return self
