"""What a loss answers with. Each array has an entry for every term, or broadcasts to that."""

from typing import Any, NamedTuple

from svmqp.data.arrays import Array


class Derivatives(NamedTuple):
    """A loss, its gradient (by_m, by_s), and its Hessian in (m, s), which is

    curvature · [1, coupling]ᵀ[1, coupling] + across · [0, 1]ᵀ[0, 1]

    `error` is how far the value may be from the truth, beyond its last few digits. It is infinite
    where an average overflows, or may not exist.
    """

    value: Array
    by_m: Array
    by_s: Array
    curvature: Array
    coupling: Array
    across: Any = 0.0
    error: Any = 0.0


class Plane(NamedTuple):
    """The plane a·m + r·s - k, with r ≥ 0, which is nowhere above the loss."""

    a: Array
    r: Any
    k: Any


class Quadratic(NamedTuple):
    """The loss max over 0 ≤ a ≤ cap of a·m - softness·a²/2, which makes a quadratic program.

    The hinge is (1, 0), the squared hinge (∞, ½), and one side of Huber's loss (δ, 1).
    Terms of mixed kinds have an array of each.
    """

    cap: Any
    softness: Any


HINGE = Quadratic(cap=1.0, softness=0.0)
