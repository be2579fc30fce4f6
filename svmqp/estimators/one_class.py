"""`OneClass`, as a scikit-learn outlier detector."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import scipy.sparse as sp
from scipy.spatial.distance import cdist
from sklearn.base import OutlierMixin

from svmqp import errors
from svmqp.builders.arguments import require_aligned, row_weights
from svmqp.builders.problems import OneClass
from svmqp.data.arrays import TINY, Array, Indices, dense, read_only
from svmqp.data.gaussians import Gaussians
from svmqp.estimators.base import Estimator
from svmqp.runtime.resources import require_room
from svmqp.solving.solution import Status
from svmqp.training.recipe import is_precomputed

# ρ is lowered to this share of itself, or rounding would call half the boundary's rows outliers.
_INSIDE = 1 - 1e-9
# This many training rows stand for where true positions lie. Each costs one more prediction.
_ANCHORS = 64
# No value is moved by more than this many of its own standard deviations.
_REACH = 3


@dataclass(eq=False, repr=False, kw_only=True)
class OneClassSVM(OutlierMixin, Estimator):
    """Certified outlier detection on exact or Gaussian rows. On exact rows it is scikit-learn's.

    The parameters, the attributes and their scale are those of `sklearn.svm.OneClassSVM`, so the
    multipliers add up to `nu` times the rows' total weight. `tol` is the proved relative gap, and
    `shrinking` and `cache_size` are unused. `backend` and `time_limit` are those of `solve`.
    `certificates_` holds the proof, in the scale of `OneClass`, and `model_` can be saved.

    A row is an outlier only if its errors do not explain where it lies. Its score is the best among
    its measured position and its posterior means near each of 64 training rows, which move it by at
    most 3σ. Large errors thus flag fewer than the share `nu`, and an outlier must lie further out.
    Correlations between errors are not used. `model_` goes by the measured position alone.
    """

    kernel: Any = "rbf"
    degree: int = 3
    gamma: float | str = "scale"
    coef0: float = 0.0
    tol: float = 1e-6
    nu: float = 0.5
    shrinking: bool = True
    cache_size: float = 200
    verbose: bool | int = False
    max_iter: int | None = -1
    backend: Any = "auto"
    time_limit: float | None = None

    _input_tags = ("sparse",)

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Solve `OneClass`. y is not used."""
        data = self._training_rows(X)
        require_aligned(X, sample_weight=sample_weight)
        weights = row_weights(sample_weight, len(data))
        recipe = self._recipe(progress=self.verbose)
        problem = OneClass(data, self.nu, sample_weight=weights, kernel=recipe.stated_kernel)
        solution = recipe.solve(problem)

        size = self.nu * weights.sum()
        model = solution.model
        self.model_ = replace(
            model, w=size * model.w, b=size * model.b * _INSIDE, schema=self._schema
        )
        self.intercept_ = np.array([self.model_.b])
        self.offset_ = -self.intercept_
        self.support_ = solution.support
        self.n_support_ = np.array([len(self.support_)])
        self.support_vectors_ = (
            np.empty((0, 0)) if is_precomputed(self.kernel) else data.mean[self.support_]
        )
        like_X = sp.csr_array if sp.issparse(data.mean) else np.asarray
        self.dual_coef_ = like_X(size * solution.alpha[None, self.support_])
        self.certificates_ = [solution.certificate]
        self.fit_status_ = int(solution.status is not Status.OPTIMAL)
        self.n_iter_ = int(solution.stats.iterations)
        self.shape_fit_ = data.shape
        drawn = np.random.default_rng(0).choice(len(data), _ANCHORS, p=weights / weights.sum())
        self._anchors = data.mean[np.unique(drawn)]
        if solution.message and not self.fit_status_:
            errors.warn([solution.message])
        return self

    @property
    def coef_(self) -> Array:
        """w, shape (1, d). A kernel has none."""
        self._require_fitted()
        if self.model_.steps:
            raise errors.NoWeightsError("coef_ is only available when using a linear kernel.")
        return read_only(self.model_.w[None])

    def decision_function(self, X: Any) -> Array:
        """w·φ(x) - ρ, which is positive inside and negative for an outlier.

        A row with errors gets the best score among its measured position and its likely true ones.
        To judge the measured position alone, pass `X.mean`.
        """
        data = self._new_rows(X)
        scores = self.model_.decision_function(data)
        if not data.noise.exact:
            for positions in _likely_positions(data, dense(self._anchors)):
                scores = np.maximum(scores, self.model_.decision_function(positions))
        return scores

    def score_samples(self, X: Any) -> Array:
        """w·φ(x), at the position that `decision_function` takes."""
        return self.decision_function(X) + self.offset_

    def predict(self, X: Any) -> Indices:
        """1 for a row inside, and -1 for an outlier."""
        return np.where(self.decision_function(X) > 0, 1, -1)

    def side_probability(self, X: Any) -> Array:
        """The chance that each row's true position is inside, given its errors."""
        data = self._new_rows(X)
        return self.model_.side_probability(data)


def _likely_positions(data: Gaussians, anchors: Array) -> Iterator[Array]:
    """For each anchor z, the rows' posterior means x + (z - x) σ² / (σ² + h²), shape (n, d).

    The prior is N(z, h²), where h is each column's spread between neighbouring anchors.
    """
    require_room(data.shape, "The rows' likely positions", "Give fewer rows at a time.")
    mean = dense(data.mean)
    std = dense(data.std)
    nearest = cdist(anchors, anchors).argsort()[:, :2][:, -1]
    h = (anchors - anchors[nearest]).std(axis=0)
    gain = (std / np.hypot(std, h + TINY)) ** 2
    for anchor in anchors:
        yield mean + np.clip(gain * (anchor - mean), -_REACH * std, _REACH * std)
