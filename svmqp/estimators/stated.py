"""What `SVMClassifier` and `SVMRegressor` share: one stated model, with LIBSVM's attributes."""

from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Self

import numpy as np
import scipy.sparse as sp

from svmqp.data.arrays import Array, Indices, Matrix, dense, read_only
from svmqp.data.gaussians import Gaussians
from svmqp.errors import InputError, NoWeightsError, warn
from svmqp.estimators.shared import Solving
from svmqp.training import train
from svmqp.training.driver import with_probabilities
from svmqp.training.recipe import is_precomputed

# A plane does not need its support's rows, and past this many, which SVC takes minutes to reach,
# keeping them would amount to copying X.
_MOST_COPIED_ROWS = 20_000
# Rounding each value of an n x n matrix moves its eigenvalues by about √n times as much. This many
# units in the last place cover values that were summed in single precision too.
_ROUNDING_ULPS = 8


@dataclass(eq=False, repr=False)
class Stated(Solving):
    C: float = 1.0
    _: KW_ONLY
    kernel: Any = "linear"
    gamma: float | str = "scale"
    bounds: Any = None
    constraints: Any = None
    noise_scale: float = 1.0
    warm_start: bool = False
    verbose: bool | int = False
    random_state: Any = None
    shrinking: bool = True
    cache_size: float = 200
    dual: bool | str = "auto"
    intercept_scaling: float = 1

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Solve the stated problem: with more than two classes, one for each plane."""
        if self.problem == "relation":
            raise InputError("A relation has no C and no kernel; use LinearRelation.")
        examples = self._examples(X, y, sample_weight)
        precomputed = is_precomputed(self.kernel)
        if precomputed and _in_single_precision(X):
            examples = replace(examples, data=_without_rounding(examples.data))
        start = getattr(self, "training_", None) if self.warm_start else None
        recipe = self._recipe(progress=self.verbose)
        training = train(examples, recipe, start)
        if getattr(self, "probability", False):
            training = with_probabilities(training, examples, recipe)
        self._keep(training)
        values = examples.data.mean
        self._sparse = sp.issparse(values)
        self.shape_fit_ = values.shape
        # With errors in the loss, nearly every row is in the support.
        wanted = training.problem in ("hard", "soft", "nu") and not precomputed
        wanted &= training.kernel is not None or len(training.support) <= _MOST_COPIED_ROWS
        self._support_rows = self._kept_rows(values) if wanted else None
        warn(training.remarks)
        return self

    @property
    def coef_(self) -> Matrix:
        """w for each plane, shape (planes, d), with `SVC`'s signs. A kernel has none."""
        if self._fitted.kernel is not None:
            raise NoWeightsError(
                "coef_ is only available when using a linear kernel: with another, the hyperplane "
                "lies in the kernel's feature space. Use dual_coef_ and support_vectors_."
            )
        w = self._sign * self.model_.w
        by_pairs = sp.issparse(w) and self._sign == -1  # so many planes may not fit if dense
        return w if by_pairs else read_only(np.atleast_2d(dense(w)) + 0.0)

    @property
    def intercept_(self) -> Array:
        """b for each plane, shape (planes,), with `SVC`'s signs."""
        return self._sign * np.atleast_1d(self.model_.b)

    @property
    def n_support_(self) -> Indices:
        """How many of `support_` each class has."""
        training = self._fitted
        return np.bincount(training.member[training.support], minlength=training.member.max() + 1)

    @property
    def support_vectors_(self) -> Matrix:
        """X[support_], as it was when fitted."""
        if is_precomputed(self._fitted.kernel):
            return np.empty((0, 0))
        if self._support_rows is None:
            raise AttributeError(
                "support_vectors_ is not kept where the model does not need them: in a linear "
                f"model that is pickled or has over {_MOST_COPIED_ROWS:,}, and with a loss that "
                "uses errors. Use X[support_]."
            )
        # They are kept in the order of X's rows, and `support_` goes class by class.
        return self._like_X(self._support_rows[np.argsort(np.argsort(self.support_))])

    @property
    def dual_coef_(self) -> Matrix:
        """αy for each of `support_`, laid out as `SVC`'s: shape (classes - 1, support).

        Row r holds a point's coefficient against the r-th of the other classes. One against the
        rest, and in a regression, there is a row for each plane.
        """
        training = self._fitted
        by_plane = sp.coo_array(self._sign * training.batch.coefficients[:, training.support])
        if self._sign == 1:
            return self._like_X(by_plane)
        count = len(training.classes)
        plane, point = by_plane.coords
        own = training.member[training.support][point].astype(np.intp)
        rival = np.add(*np.triu_indices(count, 1))[plane] - own
        shape = count - 1, len(training.support)
        return self._like_X(sp.coo_array((by_plane.data, (rival - (rival > own), point)), shape))

    @property
    def fit_status_(self) -> int:
        """0 if every plane is proved optimal, and otherwise 1."""
        return int(bool(self._fitted.warnings))

    def __getstate__(self) -> dict[str, Any]:
        """A pickle leaves out a plane's support rows."""
        state = super().__getstate__()
        is_plane = "training_" in state and self.training_.kernel is None
        return state | {"_support_rows": None} if is_plane else state

    @property
    def _sign(self) -> int:
        """With more than two classes, SVC puts a pair's earlier class on the positive side."""
        return -1 if self._fitted.model.has_pairs else 1

    def _kept_rows(self, X: Matrix) -> Matrix:
        """The support's rows. If they are a kernel model's own points, they are held only once."""
        rows = X[np.sort(self.support_)]
        step = self.training_.batch.expansion
        # The two differ where a row lies on the margin with α = 0.
        if step is None or step.points.shape != rows.shape:
            return rows
        return rows if (self._like_X(step.points) != rows).sum() else step.points

    def _like_X(self, values: Matrix) -> Matrix:
        return sp.csr_array(values) if self._sparse else dense(values)


def _in_single_precision(X: Any) -> bool:
    """Whether an array, a sparse matrix or any column of a frame holds float32."""
    return any(dtype == np.float32 for dtype in getattr(X, "dtypes", [getattr(X, "dtype", None)]))


def _without_rounding(data: Gaussians) -> Gaussians:
    """A kernel matrix that float32 left slightly asymmetric or indefinite, mended of both."""
    K = data.mean
    n, columns = data.shape
    rounding = _ROUNDING_ULPS * float(np.finfo(np.float32).eps) * abs(K).max()
    if n != columns or not np.isfinite(rounding):
        return data  # training says what is wrong with it
    if abs(K - K.T).max() <= rounding:
        K = (K + K.T) / 2
    K = K + rounding * np.sqrt(n) * sp.eye_array(n, format="csr")
    return Gaussians.assemble(K, data.noise, data.feature_names)
