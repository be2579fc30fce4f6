"""A kernel expansion as the plain fields that a model file holds."""

from dataclasses import fields
from typing import Any

import scipy.sparse as sp

from svmqp.data.arrays import as_matrix, as_positive
from svmqp.errors import InputError
from svmqp.kernels.formulas import Formula, Polynomial, Radial
from svmqp.kernels.lift import Expansion
from svmqp.runtime.resources import require_room

_FORMULAS: dict[str, Any] = {formula.name: formula for formula in (Radial, Polynomial)}


def expansion_fields(step: Expansion) -> dict[str, Any]:
    kernel, points = step.kernel, step.points
    if not isinstance(kernel, Formula):
        raise InputError(
            f"A model with your own kernel function, {kernel}, cannot be saved: a model file holds "
            "no code. Use Kernel.rbf or Kernel.polynomial, or train again where it is needed."
        )
    settings = {f.name: getattr(kernel, f.name) for f in fields(kernel) if f.name != "function"}
    stored = {"points": points}
    if sp.issparse(points):
        stored = {"points": points.data, "columns": points.indices, "starts": points.indptr}
        stored["width"] = points.shape[1]
    return {"kernel": kernel.name, "settings": settings, "weights": step.weights} | stored


def read_expansion(
    kernel: str, settings: Any, weights: Any, points: Any,
    columns: Any = None, starts: Any = None, width: int = 0,
) -> Expansion:  # fmt: skip
    if kernel not in _FORMULAS:
        raise ValueError(f"it has the unknown kernel {kernel!r}, perhaps from a newer svmqp")
    as_positive(settings["gamma"], "gamma")
    if columns is not None:
        require_room((width,), "One of its rows", "")
        layout = points, columns.astype(int), starts.astype(int)
        points = sp.csr_array(layout, shape=(len(weights), width))
        points.check_format()
    return Expansion(_FORMULAS[kernel](None, **settings), as_matrix(points, "points"), weights)
