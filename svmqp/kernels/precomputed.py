"""A kernel whose values the user has worked out.

Training row j is stood for by the j-th unit vector, so a model's points say which columns it reads.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
import scipy.sparse as sp

from svmqp.data.arrays import Array, Matrix, dense
from svmqp.errors import InputError
from svmqp.kernels.kernel import Kernel, Tile
from svmqp.records import record


@record
class Precomputed(Kernel):
    """In training it looks pairs of points up in `gram`. A model's rows are themselves values."""

    gram: Any = None
    name: ClassVar[str] = "precomputed"

    def __repr__(self) -> str:
        return "Kernel.precomputed()"

    def fitted(self, X: Matrix) -> Kernel:
        if X.shape[0] != X.shape[1]:
            raise InputError(
                f"With a precomputed kernel, X must be the square matrix of k(x, z) for the "
                f"training rows, not of shape {X.shape}."
            )
        return self

    def on_points(self, X: Matrix) -> tuple[Kernel, Matrix]:
        return replace(self, gram=X), sp.eye_array(X.shape[0], format="csr")

    def for_new_rows(self) -> Kernel:
        return replace(self, gram=None)

    def tile(self, X: Matrix, centre: Array | None) -> Tile:
        return Tile(X, X.indices)

    def tile_like(self, A: Matrix, B: Matrix, centre: Array | None) -> Tile:
        return Tile(A) if self.gram is None else self.tile(A, centre)

    def paired(self, left: Tile, right: Tile) -> Array:
        if self.gram is None:
            return dense(left.rows[:, right.terms])
        return dense(self.gram[np.ix_(left.terms, right.terms)])

    def diagonal(self, X: Matrix) -> Array:
        return self.gram.diagonal()[X.indices]

    def rounding(self, terms: int, doubled: bool) -> float:
        return 0.0
