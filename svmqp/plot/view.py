"""The flat slice of feature space that a picture shows."""

from dataclasses import dataclass

import numpy as np

from svmqp.data.arrays import Array, Matrix
from svmqp.data.gaussians import Gaussians
from svmqp.model import Model

_POWER_STEPS = 50


@dataclass(frozen=True, eq=False)
class View:
    """The picture's point p is x = origin + p @ basis. `basis` is (2, d), with orthonormal rows.

    With one feature its second row is zero.
    """

    origin: Array
    basis: Array
    labels: tuple[str, str]

    @property
    def projects(self) -> bool:
        return len(self.origin) > 2

    def is_edge_on(self, model: Model) -> bool:
        """Whether the model's score depends only on what the picture shows."""
        if model.steps:
            return False
        hidden = model.w - self.basis @ model.w @ self.basis
        return bool(np.linalg.norm(hidden) <= 1e-8 * np.linalg.norm(model.w))

    def project(self, X: Matrix) -> Array:
        return X @ self.basis.T - self.basis @ self.origin

    def lift(self, points: Array) -> Array:
        return self.origin + points @ self.basis

    def covariances(self, data: Gaussians) -> Array:
        """Each row's covariance in the picture, shape (n, 2, 2)."""
        entries = [data.noise.between(u, v) for u in self.basis for v in self.basis]
        return np.broadcast_to(np.transpose(entries).reshape(-1, 2, 2), (len(data), 2, 2))


def choose_view(data: Gaussians, plane: tuple[Array, float] | None, other: Array | None) -> View:
    """The features themselves, if there are at most two.

    Otherwise look along the plane, so that it is a line and distances from it are true. If there is
    an `other` plane's normal, look along both.
    """
    d = data.shape[1]
    if d <= 2:
        names = data.feature_names or [f"feature {j + 1}" for j in range(d)]
        return View(np.zeros(d), np.eye(2, d), (names[0], names[1] if d == 2 else ""))
    centre = np.asarray(data.mean.mean(axis=0))
    if plane is None or not plane[0].any():
        first = _widest(data.mean, centre, np.zeros(d))
        labels = f"first principal component of {d:,} features", "second principal component"
        return View(centre, np.array([first, _widest(data.mean, centre, first)]), labels)
    w, b = plane
    across = w / np.linalg.norm(w)
    along, label = _widest(data.mean, centre, across), "principal component within the plane"
    if other is not None and np.linalg.norm(_without(other, across)) > 1e-9 * np.linalg.norm(other):
        along, label = _unit(_without(other, across)), "direction in which the planes differ"
    origin = centre - w * (w @ centre + b) / (w @ w)
    labels = f"distance from the plane (a projection of {d:,} features)", label
    return View(origin, np.array([across, along]), labels)


def _widest(X: Matrix, centre: Array, excluded: Array) -> Array:
    """The rows' principal direction at right angles to `excluded`. Sparse rows stay sparse."""
    direction = _unit(_without(np.random.default_rng(0).standard_normal(len(centre)), excluded))
    for _ in range(_POWER_STEPS):
        scores = X @ direction - centre @ direction
        image = scores @ X - scores.sum() * centre
        remainder = _without(image, excluded)
        if np.linalg.norm(remainder) <= 1e-9 * np.linalg.norm(image):
            break
        direction = _unit(remainder)
    return direction


def _without(vector: Array, unit: Array) -> Array:
    return vector - unit * (unit @ vector)


def _unit(vector: Array) -> Array:
    return vector / np.linalg.norm(vector)
