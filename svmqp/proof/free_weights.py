"""The dual bound where some weights have no penalty, or the objective has a linear term.

R*(v) is finite only if vⱼ = 0 for each free weight, which no multipliers in float64 achieve. So
the bound is taken from others nearby, which are shown to exist and never formed.

Each multiplier may change by some `room`. Let gᵢ be how v, on those columns and on b, changes with
it, and let r be what is left of v there. With H = Σ roomᵢ² gᵢgᵢᵀ, the changes

    δᵢ = -roomᵢ² gᵢᵀH⁻¹r        clear r, and have        Σ (δᵢ / roomᵢ)² = η² = rᵀH⁻¹r

So they are allowed if η ≤ 1: they lie in Dikin's ellipsoid (1967). The bound changes with δᵢ at
the rate pᵢ, which is near 0 at the optimum, and so falls by at most η‖room ∘ p‖.

The multipliers are those of the terms, of the rows of G w ≤ h, and of the weights' own bounds and
kinks. Where only a plane under a loss is known, it can be scaled down and not up. Then all start
from the share 1 - η, so that each has room both ways.

One thing is trusted. Along a direction in which no multiplier has more room than rounding, a
residual that is itself within rounding counts as 0.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import qr, solve_triangular
from scipy.linalg.lapack import dpotrf

from svmqp.data.arrays import TINY, Array, Indices, columns_of, dense, product
from svmqp.data.rows import as_rows
from svmqp.data.samples import Block
from svmqp.program import Program
from svmqp.program.losses import Loss, Plane
from svmqp.program.rank import centred_columns, triangular
from svmqp.program.ratios import ratio
from svmqp.proof.candidate import Candidate
from svmqp.proof.rounding import summing_error
from svmqp.records import record

# NumPy sums in pairs, so a term goes through at most this many roundings.
_PAIRWISE_DEPTH = 40
# η must be under this and not 1, which leaves room for the rounding of H's own factor.
_MOST_CHANGE = 0.5
# Huge multipliers that cancel could hide a linear cost in their rounding. It may be this share.
_TRUSTED = 1e-7


class Loose(NamedTuple):
    """The `columns` on which v must be exact. With an intercept they are measured from `centre`."""

    columns: Indices
    centre: Array | None

    @classmethod
    def of(cls, program: Program) -> Loose | None:
        """None if a ceiling on the penalty bounds every weight, as it does with no linear term."""
        columns = program.free if program.linear is None else np.flatnonzero(program.l2 == 0)
        if not len(columns):
            return None
        if program.penalty.norms is None:
            columns = program.free
        if program.box is not None:
            columns = columns[np.isinf(program.box)[:, columns].any(axis=0)]
        columns = np.setdiff1d(columns, program.redundant)
        return cls(columns, program.centre[columns] if program.intercept else None)


@record
class Room:
    """Sums over some multipliers, with b's column first.

    RᵀR = H for R = `root`. `pull` is Σ αg, and `gross` is Σ α|g|. `squares` is Σ room²g² for every
    weight. `rate` is ‖room ∘ p‖², and `bend` is the most that a change of η costs, over η².
    """

    root: Array
    pull: Array
    gross: Array
    squares: Array
    rate: float
    bend: float
    depth: int = _PAIRWISE_DEPTH

    @classmethod
    def of(
        cls, g: Array, alpha: Array, room: Array, p: Array, squares: Array, bend: float = 0.0
    ) -> Room:
        """`g` has shape (multipliers, loose columns)."""
        parts = np.multiply(g.T, alpha, order="C")
        used = np.flatnonzero(room)
        rate = room[used] * p[used]
        root = _root_from_below(g[used] * room[used, None])
        return cls(root, parts.sum(axis=1), np.abs(parts).sum(axis=1), squares, rate @ rate, bend)

    def __add__(self, other: Room) -> Room:
        return Room(
            triangular(self.root, other.root),
            self.pull + other.pull,
            self.gross + other.gross,
            self.squares + other.squares,
            self.rate + other.rate,
            max(self.bend, other.bend),
            max(self.depth, other.depth) + 1,
        )


def _root_from_below(A: Array) -> Array:
    """R with RᵀR ≤ AᵀA, since a smaller H only makes η larger.

    Cholesky's factor is far quicker than QR. The diagonal first gives up the most that the rounding
    of the product and of the factor can add (Rump, 2006).
    """
    H = A.T @ A
    root, failed = dpotrf(H - np.diag(len(H) * summing_error(sum(A.shape)) * np.diag(H)))
    return triangular(A) if failed else root


class Correction(NamedTuple):
    """v as the conjugate may take it, the doubt in its other entries, and what the bound loses.

    `share` is the most of the multipliers that may be used.
    """

    v: Array
    v_error: Array
    cost: float
    share: float


def scales_down(loss: Loss, exact: bool) -> bool:
    """Whether nothing is known of the loss but the planes that have been put under it."""
    return not (exact and (loss.quadratic is not None or hasattr(loss, "room")))


def room_of_terms(
    loose: Loose, cost: float, loss: Loss, block: Block, plane: Plane, m: Array, w: Array, bent: Any
) -> Room:
    """A term's α is cost·weight·a, where the hard margin has an infinite `cost` and α = weight·a.

    `bent` is the planes' slopes in w by way of the errors, r·Σt/s, shape (n, d); or None.
    """
    weight = block.weight * (cost if cost < np.inf else 1.0)
    a = plane.a
    rows = block.X.stored
    curvature = np.zeros(1)
    if scales_down(loss, block.exact):
        room = a
        p = m + ratio((0 if bent is None else bent @ w) - plane.k, a)
    elif (shape := loss.quadratic) is not None:
        room = np.minimum(a, shape.cap * (1 if cost < np.inf else np.inf) - a)
        p = m - shape.softness * a
        curvature = shape.softness
    else:
        room, k_slope, curvature = loss.room(a)  # type: ignore[attr-defined]
        p = m - k_slope
    bend = np.max(weight * curvature * room**2 / 2, initial=0)
    room = weight * room
    if bent is not None:
        rows = as_rows(block.X.matrix - product(bent, ratio(block.y, a)[:, None]))
    copies = len(a) // max(rows.shape[0], 1)
    squares = rows.column_squares((room**2).reshape(-1, copies).sum(axis=1))
    used = np.flatnonzero(weight * a)
    g = centred_columns(dense(columns_of(rows.matrix, loose.columns))[used // copies], loose.centre)
    return Room.of(g, (weight * a * block.y)[used], room[used], p[used], squares, bend)


def corrected(
    program: Program, loose: Loose, room: Room, point: Candidate, origin: float, v: Array
) -> Correction | None:
    """None if no multipliers nearby are proved to exist. Targets are measured from `origin`."""
    columns = loose.columns
    w = point.w
    for_b = (int(program.intercept), 0)
    constraints = program.constraints
    of_terms = room
    if (mu := point.mu) is not None:
        g = np.pad(-constraints.G[:, columns].toarray(), ((0, 0), for_b))
        room += Room.of(g, mu, mu, constraints.excess(w), mu**2 @ constraints.squares)

    # On a weight without a ridge, R* is linear between ±l1 and beyond each, or infinite there.
    pull = v[columns]
    l1 = program.l1[columns]
    best = np.zeros_like(w)
    best[columns] = np.where(np.abs(pull) > l1, np.copysign(np.inf, pull), 0.0)
    best = constraints.clip(best)[columns]
    allowed = np.where(np.isinf(best), np.clip(pull, -l1, l1), pull)
    to_kink = np.abs(np.abs(allowed) - l1)
    movable = np.flatnonzero(to_kink)
    own = np.zeros((len(movable), len(room.pull)))
    own[np.arange(len(movable)), movable + for_b[0]] = to_kink[movable]
    rate = room.rate + np.sum((to_kink[movable] * (best - w[columns])[movable]) ** 2)

    due = np.pad(allowed + (0 if program.linear is None else program.linear[columns]), for_b)
    residual = room.pull - due
    error = summing_error(room.depth) * (room.gross + np.abs(due))
    root = np.vstack([room.root, own])
    trusted = np.inf if program.linear is None else _TRUSTED * np.abs(program.linear).max()
    eta = _dikin_length(root, residual, error, trusted)
    must_shrink = scales_down(program.loss, program.samples.exact)
    shrunk = 0.0
    if must_shrink and program.linear is not None:  # q stays whole, so the planes shrink alone
        eta = shrunk = eta / max(1 - _dikin_length(root, of_terms.pull, error, trusted), TINY)
    share = 1 - (eta - shrunk) * must_shrink
    if not eta <= _MOST_CHANGE:
        return None

    # With v exact the bound no longer depends on the loose weights, so take it at the point's.
    u = w[columns]
    if loose.centre is not None:
        u = np.append(point.b - origin + loose.centre @ u, u)
    # Shrinking n planes changes a sum over them by at most sqrt(n) times the norm of its parts.
    spread = shrunk * np.sqrt(program.shape[0])
    v_error = (eta + spread) * np.sqrt(room.squares) / share
    v = v.copy()
    v_error[columns] = v_error[program.redundant] = v[program.redundant] = 0
    v[columns] = allowed
    moved = (eta + spread) * np.sqrt(rate) / share + eta**2 * room.bend + v_error @ np.abs(w)
    return Correction(v, v_error, residual @ u + error @ np.abs(u) + moved, share)


def _dikin_length(root: Array, residual: Array, error: Array, trusted: float) -> float:
    """The most that sqrt(rᵀH⁻¹r) can be, for H = rootᵀroot and |r - residual| ≤ error."""
    unit = error + TINY**0.5
    residual = residual / unit
    if not np.isfinite(root.sum() + residual.sum()):
        return np.inf
    R, order = qr(np.vstack([root / unit, 0 * unit]), mode="r", pivoting=True)
    rank = int(np.sum(_MOST_CHANGE * np.abs(np.diag(R)) > 2 * len(residual) ** 0.5))
    inverse = solve_triangular(R[:rank, :rank], np.eye(rank)) if rank else np.zeros((0, 0))
    held, flat = np.split(residual[order], [rank])
    mixture = inverse @ R[:rank, rank:]
    rounding = 1 + np.abs(mixture).sum(axis=0)
    if (np.abs(flat - held @ mixture) > rounding).any() or (error[order[rank:]] > trusted).any():
        return np.inf
    return float(np.linalg.norm(held @ inverse) + np.linalg.norm(np.abs(inverse).sum(axis=0)))
