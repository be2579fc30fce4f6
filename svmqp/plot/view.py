"""The flat slice of feature space that a picture shows."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp

from svmqp.data.alignment import feature_places
from svmqp.data.arrays import Array, Indices, Matrix, dense
from svmqp.data.covariance import Diagonal, no_errors
from svmqp.data.gaussians import Gaussians
from svmqp.errors import InputError
from svmqp.model import Model
from svmqp.records import record

# A direction for a picture needs only two digits.
_POWER_STEPS = 50
# A vector that is shorter than this share of another is what rounding left of zero.
_NEGLIGIBLE = 1e-8
# A model is asked about so many columns, on so many rows. Each column costs one prediction.
_COLUMNS_TRIED = 30
_ROWS_TRIED = 300
# Of wider sparse rows, only the fullest columns are candidates for the axes.
_COLUMNS_RANKED = 1000


@record
class View:
    """The picture's point p is x = origin + p @ basis. `basis` is (2, d), with orthonormal rows.

    Its second row is zero if the rows of `data` vary in only one direction. The axes are either
    features, if it is `of_columns`, or a projection.
    """

    data: Gaussians
    origin: Array
    basis: Array
    labels: tuple[str, str]
    of_columns: bool

    @property
    def d(self) -> int:
        return len(self.origin)

    def qualified(self, name: str, model: Model) -> str:
        """Rows need not lie on their own side of a curve that depends on what is not shown."""
        if self.d == np.count_nonzero(self.basis.any(axis=1)):
            return name
        w = dense(model.w)
        shown = not model.steps and _is_negligible(w - w @ self.basis.T @ self.basis, w)
        return name if shown else f"{name}, in this slice"

    def project(self, X: Matrix) -> Array:
        """Shape (n, 2). A sparse product skips the gaps in columns that are not shown."""
        return dense(X @ sp.csr_array(self.basis.T)) - self.basis @ self.origin

    def scores(self, model: Model, points: Array) -> Array:
        """The model's scores in the slice. If it needs errors, it gets typical ones."""
        noise = no_errors(self.d)
        if model.needs_errors:
            noise = Diagonal(medians(self.data.std)[None, :], self.d, squared=False)
        mean = self.origin + points @ self.basis
        return model.decision_function(Gaussians.assemble(mean, noise, self.data.feature_names))

    def covariances(self) -> Array:
        """Each row's covariance in the picture, shape (n, 2, 2)."""
        entries = [self.data.noise.between(u, v) for u in self.basis for v in self.basis]
        return np.broadcast_to(np.transpose(entries).reshape(-1, 2, 2), (len(self.data), 2, 2))


def choose_view(
    data: Gaussians, codes: Indices, model: Model | None, contrast: Model | None, features: Any
) -> View:
    """The `features` asked for, or all if there are at most two.

    Otherwise look along the model's plane, so that it is a line and distances from it are true. If
    there is no one plane among these rows, show the two features that tell most.
    """
    d = data.shape[1]
    if features is not None:
        return on_columns(data, positions(features, data, 2))
    if d <= 2:
        return on_columns(data, range(d))
    if model is None or not _is_one_plane(model):
        return on_columns(data, most_telling(data, codes, model))
    w = model.w
    centre = data.mean.mean(axis=0)
    across = _unit(w)
    along = _widest(data.mean, centre, across)
    label = "principal component within the hyperplane"
    if contrast is not None and _is_one_plane(contrast):
        difference = _without(_unit(contrast.w), across)
        if not _is_negligible(difference, across):
            along = _unit(difference)
            label = "direction in which the hyperplanes differ"
    origin = centre - w * (w @ centre + model.b) / (w @ w)
    labels = f"distance from the hyperplane (a projection of {d:,} features)", label
    return View(data, origin, np.array([across, along]), labels, of_columns=False)


def positions(features: Any, data: Gaussians, count: int) -> list[int]:
    """`count` different columns, given by name or by position."""
    d = data.shape[1]
    wanted = np.array(features, object).flat
    found = [j for feature in wanted for j in feature_places(feature, data.feature_names, d)]
    if not len(found) == len(set(found)) == count:
        raise InputError(
            f"features must give {count} of the {d:,} columns, by name or by position from 0, "
            f"not {features!r}."
        )
    return found


def _is_one_plane(model: Model) -> bool:
    return not model.steps and model.w.ndim == 1 and bool(model.w.any())


def on_columns(data: Gaussians, columns: Any) -> View:
    """The slice holds each other feature at its median."""
    origin = medians(data.mean)
    basis = np.zeros((2, len(origin)))
    origin[columns] = 0
    basis[range(len(columns)), columns] = 1
    names = data.feature_names
    across, up, *_ = *(names[j] if names else f"feature {j + 1}" for j in columns), ""
    return View(data, origin, basis, (across, up), of_columns=True)


def medians(X: Matrix) -> Array:
    """Each column's, leaving out gaps. A sparse column's is taken to be 0."""
    if sp.issparse(X):
        return np.zeros(X.shape[1])
    return np.ma.median(np.ma.masked_invalid(X), axis=0).filled(0.0)


def most_telling(data: Gaussians, codes: Any, model: Model | None = None) -> list[int]:
    """The two columns that move the model's score most, or else that part the classes best.

    The second counts only for the share of it that does not repeat the first. Columns are compared
    by their ranks, which no outlier sways.
    """
    X = data.mean
    columns = np.arange(data.shape[1])
    if sp.issparse(X):
        columns = np.argsort(-X.count_nonzero(axis=0))[:_COLUMNS_RANKED]
    ranks = pd.DataFrame(dense(X[:, columns]), columns=columns).rank(pct=True).fillna(0.5)
    merit = ranks.groupby(codes).transform("mean").var(ddof=0).nlargest(_COLUMNS_TRIED)
    if model is not None and not sp.issparse(X):
        merit[:] = _influence(model, data, merit.index)
    first = merit.idxmax()
    novelty = 1 - ranks[merit.index].corr()[first].fillna(1) ** 2
    return [first, *(merit * novelty).drop(first).nlargest(1).index]


def _influence(model: Model, data: Gaussians, columns: Indices) -> list[float]:
    """How far the scores move, on average, when each column in turn is set to its median."""
    rows = data[:: -(-len(data) // _ROWS_TRIED)]
    centre = medians(data.mean)
    scores = model.decision_function(rows)
    flat = (rows.map(partial(np.full_like, fill_value=centre[j]), np.ones_like, j) for j in columns)
    return [np.abs(model.decision_function(each) - scores).mean() for each in flat]


def _widest(X: Matrix, centre: Array, excluded: Array) -> Array:
    """The rows' principal direction at right angles to `excluded`, by the power method; or 0."""
    direction = _without(np.random.default_rng(0).standard_normal(len(centre)), excluded)
    for _ in range(_POWER_STEPS):
        scores = X @ direction - centre @ direction  # sparse rows stay sparse
        image = scores @ X - scores.sum() * centre
        remainder = _without(image, excluded)
        if _is_negligible(remainder, image):
            return 0 * direction
        direction = _unit(remainder)
    return direction


def _is_negligible(part: Array, whole: Array) -> bool:
    return bool(np.linalg.norm(part) <= _NEGLIGIBLE * np.linalg.norm(whole))


def _without(vector: Array, unit: Array) -> Array:
    return vector - unit * (unit @ vector)


def _unit(vector: Array) -> Array:
    return vector / np.linalg.norm(vector)
