"""A trained classifier."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from svmqp.data.arrays import Array
from svmqp.data.gaussians import Gaussians, as_gaussians, require_complete
from svmqp.data.labels import as_labels, signs
from svmqp.errors import InputError
from svmqp.losses import side_probability


@dataclass(frozen=True, eq=False)
class Model:
    """The plane w·x + b = 0. `classes[1]` lies on its positive side."""

    w: Array
    b: float
    classes: NDArray[Any]
    feature_names: tuple[str, ...] | None = None

    def decision_function(self, X: Any) -> Array:
        """The score w·x + b of each row, shape (n,)."""
        return self._features(X).mean @ self.w + self.b

    def predict(self, X: Any) -> NDArray[Any]:
        """Each row's label."""
        return self.classes[(self.decision_function(X) > 0).astype(np.intp)]

    def distance(self, X: Any) -> Array:
        """Each row's signed distance from the plane, (w·x + b) / ‖w‖."""
        with np.errstate(divide="ignore", invalid="ignore"):
            return self.decision_function(X) / np.linalg.norm(self.w)

    def margin(self, X: Any, y: Any) -> float:
        """The smallest of y·distance: negative if a row is on the wrong side."""
        distance = self.distance(X)
        return float(np.min(signs(as_labels(y, len(distance)), self.classes) * distance))

    def side_probability(self, data: Any) -> Array:
        """Φ(score / s), the chance that each row's true position is on the positive side.

        This is not the probability of a class: it knows nothing of how the classes overlap.
        """
        data = self._features(data)
        return side_probability(data.mean @ self.w + self.b, data.spread(self.w))

    def _features(self, X: Any) -> Gaussians:
        data = as_gaussians(X)
        if data.shape[1] != len(self.w):
            raise InputError(
                f"X has {data.shape[1]} features, and the model was trained on {len(self.w)}."
            )
        require_complete(data.mean)
        return data
