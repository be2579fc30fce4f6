"""The flat slice of feature space that a picture shows."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.stats import rankdata

from svmqp.data.arrays import Array, Indices, Matrix, dense
from svmqp.data.covariance import Diagonal, no_errors
from svmqp.data.gaussians import Gaussians
from svmqp.errors import InputError
from svmqp.model import Model

# A direction for a picture needs only two digits.
_POWER_STEPS = 50
# A vector that is shorter than this share of another is what rounding left of zero.
_NEGLIGIBLE = 1e-8
# A model is asked about so many columns, on so many rows. Each column costs one prediction.
_COLUMNS_TRIED, _ROWS_TRIED = 30, 300
# Of wider sparse rows, only the fullest columns are candidates for the axes.
_COLUMNS_RANKED = 1000


@dataclass(frozen=True, eq=False)
class View:
    """The picture's point p is x = origin + p @ basis. `basis` is (2, d), with orthonormal rows.

    With one feature its second row is zero. If the axes are features, `columns` says which.
    """

    origin: Array
    basis: Array
    labels: tuple[str, str]
    columns: Sequence[int] = ()

    @property
    def d(self) -> int:
        return len(self.origin)

    def shows_all_of(self, model: Model) -> bool:
        """Whether the model's score depends only on what the picture shows."""
        if self.d <= 2 or model.steps:
            return self.d <= 2
        w = dense(model.w)
        hidden = w - w @ self.basis.T @ self.basis
        return bool(np.linalg.norm(hidden) <= _NEGLIGIBLE * np.linalg.norm(w))

    def project(self, X: Matrix) -> Array:
        """Shape (n, 2). A gap in a column that is not shown does no harm."""
        if not self.columns:
            return X @ self.basis.T - self.basis @ self.origin
        return np.pad(dense(X[:, self.columns]), ((0, 0), (0, 2 - len(self.columns))))

    def scores(self, model: Model, points: Array, like: Gaussians) -> Array:
        """The model's scores in the slice. If it needs errors, it gets those typical of `like`."""
        noise = no_errors(self.d)
        if model.needs_errors:
            noise = Diagonal(medians(like.std)[None, :], self.d, squared=False)
        rows = Gaussians.assemble(self.origin + points @ self.basis, noise, like.feature_names)
        return model.decision_function(rows)

    def covariances(self, data: Gaussians) -> Array:
        """Each row's covariance in the picture, shape (n, 2, 2)."""
        entries = [data.noise.between(u, v) for u in self.basis for v in self.basis]
        return np.broadcast_to(np.transpose(entries).reshape(-1, 2, 2), (len(data), 2, 2))


def choose_view(
    data: Gaussians, codes: Indices, model: Model | None, contrast: Model | None, features: Any
) -> View:
    """The `features` asked for, or all if there are at most two.

    Otherwise look along the model's plane, so that it is a line and distances from it are true. If
    there is no one plane among these rows, show the two features that tell most.
    """
    d = data.shape[1]
    if features is not None:
        return of_columns(data, positions(features, data, 2))
    if d <= 2:
        return of_columns(data, range(d))
    if model is None or not _is_one_plane(model):
        return of_columns(data, _most_telling(data, codes, model))
    w, centre = model.w, np.asarray(data.mean.mean(axis=0))
    across = _unit(w)
    along, label = _widest(data.mean, centre, across), "principal component within the hyperplane"
    if contrast is not None and _is_one_plane(contrast):
        difference = _without(_unit(contrast.w), across)
        if np.linalg.norm(difference) > _NEGLIGIBLE:
            along, label = _unit(difference), "direction in which the hyperplanes differ"
    origin = centre - w * (w @ centre + model.b) / (w @ w)
    labels = f"distance from the hyperplane (a projection of {d:,} features)", label
    return View(origin, np.array([across, along]), labels)


def positions(features: Any, data: Gaussians, count: int) -> list[int]:
    """`count` different columns, given by name or by position."""
    d = data.shape[1]
    known: dict[Any, int] = {name: j for j, name in enumerate(data.feature_names or ())}
    wanted = np.atleast_1d(np.asarray(features, dtype=object)).tolist()
    found = [f if isinstance(f, int | np.integer) else known.get(str(f), -1) for f in wanted]
    if len(found) != count or len(set(found)) != count or not all(0 <= j < d for j in found):
        raise InputError(
            f"features must give {count} of the {d:,} columns, by name or by position from 0, "
            f"not {features!r}."
        )
    return [int(j) for j in found]


def _is_one_plane(model: Model) -> bool:
    return not model.steps and model.w.ndim == 1 and bool(model.w.any())


def of_columns(data: Gaussians, columns: Sequence[int]) -> View:
    """The slice holds each other feature at its median."""
    columns, origin = list(columns), medians(data.mean)
    basis = np.zeros((2, len(origin)))
    origin[columns], basis[range(len(columns)), columns] = 0.0, 1.0
    names = data.feature_names
    across, up, *_ = *(names[j] if names else f"feature {j + 1}" for j in columns), ""
    return View(origin, basis, (across, up), columns)


def medians(X: Matrix) -> Array:
    """Each column's, leaving out gaps. A sparse column's is taken to be 0."""
    if sp.issparse(X):
        return np.zeros(X.shape[1])
    return np.ma.median(np.ma.masked_invalid(X), axis=0).filled(0.0)


def most_correlated(data: Gaussians, target: Array) -> int:
    """The column that best parts the high targets from the low."""
    return _most_telling(data, (target > np.median(target)).astype(np.intp), None)[0]


def _most_telling(data: Gaussians, codes: Indices, model: Model | None) -> list[int]:
    """The two columns that move the model's score most, or else that part the classes best.

    The second counts only for the share of it that does not repeat the first.
    """
    X, columns = data.mean, np.arange(data.shape[1])
    if sp.issparse(X):
        columns = np.argsort(-np.bincount(X.indices, minlength=X.shape[1]))[:_COLUMNS_RANKED]
    ranks = _centred_ranks(dense(X[:, columns]))
    members = codes == np.unique(codes)[:, None]
    merit = ((members @ ranks) ** 2 / members.sum(axis=1, keepdims=True)).sum(axis=0)
    if model is not None and not sp.issparse(X):
        columns = np.argsort(-merit, kind="stable")[:_COLUMNS_TRIED]
        ranks, merit = ranks[:, columns], _influence(model, data, columns)
    first = int(merit.argmax())
    merit = merit * (1 - (ranks[:, first] @ ranks) ** 2)
    merit[first] = -1
    return [int(columns[first]), int(columns[merit.argmax()])]


def _influence(model: Model, data: Gaussians, columns: Indices) -> Array:
    """How far the scores move, on average, when each column in turn is set to its median."""
    rows, centre = data[:: -(-len(data) // _ROWS_TRIED)], medians(data.mean)
    scores, moves = model.decision_function(rows), []
    for j in columns:
        flat = rows.mean.copy()
        flat[~np.isnan(flat[:, j]), j] = centre[j]
        without = Gaussians.assemble(flat, rows.noise, rows.feature_names)
        moves.append(np.abs(model.decision_function(without) - scores).mean())
    return np.array(moves)


def _centred_ranks(X: Array) -> Array:
    """Each column's ranks, which no outlier sways, with mean 0 and length 1. A gap is 0."""
    ranks = rankdata(X, axis=0, nan_policy="omit")
    ranks = np.nan_to_num(ranks - (np.isfinite(ranks).sum(axis=0) + 1) / 2)
    lengths = np.linalg.norm(ranks, axis=0)
    return ranks / np.where(lengths > 0, lengths, 1)


def _widest(X: Matrix, centre: Array, excluded: Array) -> Array:
    """The rows' principal direction at right angles to `excluded`, by the power method."""
    direction = _unit(_without(np.random.default_rng(0).standard_normal(len(centre)), excluded))
    for _ in range(_POWER_STEPS):
        scores = X @ direction - centre @ direction  # sparse rows stay sparse
        image = scores @ X - scores.sum() * centre
        remainder = _without(image, excluded)
        if np.linalg.norm(remainder) <= _NEGLIGIBLE * np.linalg.norm(image):
            break
        direction = _unit(remainder)
    return direction


def _without(vector: Array, unit: Array) -> Array:
    return vector - unit * (unit @ vector)


def _unit(vector: Array) -> Array:
    return vector / np.linalg.norm(vector)
