"""The linear algebra of cvxopt's steps, in time that is linear in the rows.

cvxopt's own sparse products take the square of the rows, so it is given its matrices as functions,
and this solver for its KKT equations. `help(cvxopt.solvers.coneqp)` describes both hooks.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.linalg import cho_factor, cho_solve
from scipy.sparse.linalg import splu

from svmqp.data.arrays import Array, Matrix, dense


def as_function(matrix: Matrix) -> Callable[..., None]:
    """The matrix as cvxopt's y := alpha · matrix · x + beta · y."""

    def multiply(x: Any, y: Any, alpha: float = 1.0, beta: float = 0.0, trans: str = "N") -> None:
        product = alpha * ((matrix if trans == "N" else matrix.T) @ _view(x))
        _view(y)[:] = product + beta * _view(y) if beta else product

    return multiply


def schur_solver(P: Matrix, G: Matrix, A: Matrix, leading: int) -> Callable[..., Any]:
    """Solves (P + GᵀW⁻²G) x + Aᵀy = r and A x = t, where W is cvxopt's scaling of the cones.

    The first `leading` variables are b and w. The others are slacks, each of which meets only one
    or two more of them. They are eliminated, which leaves a dense matrix of side `leading`.
    P must not join a slack to b or w, and A must hold no slack.
    """
    P = sp.csr_array(P)
    P_leading = dense(P[:leading, :leading])
    P_slack = P[leading:, leading:]
    G = sp.csc_array(G)
    stated_leading = dense(G[:, :leading])
    stated_slack = sp.csr_array(G[:, leading:])
    A = dense(sp.csr_array(A)[:, :leading])

    def factor(scaling: dict[str, Any]) -> Callable[[Any, Any, Any], None]:
        unscale = _inverse(scaling)
        G_leading = unscale(stated_leading)
        G_slack = unscale(stated_slack)
        coupling = G_slack.T @ G_leading
        try:
            by_slacks = splu(sp.csc_array(P_slack + G_slack.T @ G_slack)).solve
            eliminated = by_slacks(coupling)
            # Subtracting before squaring keeps the Schur complement positive definite.
            remainder = G_leading - G_slack @ eliminated
            schur = P_leading + remainder.T @ remainder
            schur = cho_factor(schur + eliminated.T @ (P_slack @ eliminated) + A.T @ A)
            through_A = cho_solve(schur, A.T)
            for_y = np.linalg.pinv(A @ through_A, hermitian=True)
        except (RuntimeError, ValueError) as error:  # singular, or not finite
            raise ArithmeticError(str(error)) from error

        def solve(x: Any, y: Any, z: Any) -> None:
            x = _view(x)
            y = _view(y)
            z = _view(z)
            z[:] = unscale(z)
            for_slacks = x[leading:] + G_slack.T @ z
            for_leading = x[:leading] + G_leading.T @ z - eliminated.T @ for_slacks
            free = cho_solve(schur, for_leading + A.T @ y, check_finite=False)
            y[:] = for_y @ (A @ free - y)
            plane = free - through_A @ y
            slacks = by_slacks(for_slacks) - eliminated @ plane
            x[:] = np.append(plane, slacks)
            z[:] = G_leading @ plane + G_slack @ slacks - z

        return solve

    return factor


def _inverse(scaling: dict[str, Any]) -> Callable[[Any], Any]:
    """M ↦ W⁻¹M. W⁻¹ is diagonal on the linear rows, and (2 Jv vᵀJ - J) / β on each cone."""
    linear = _view(scaling["di"])
    if not scaling["v"]:
        return sp.diags_array(linear).dot
    sizes = np.array([len(v) for v in scaling["v"]])
    cone = np.repeat(np.arange(len(sizes)), sizes)
    J = np.full(len(cone), -1.0)
    beta = np.array(scaling["beta"])[cone]
    J[np.cumsum(sizes) - sizes] = 1.0
    diagonal = sp.diags_array(np.append(linear, -J / beta))
    entries = J * np.concatenate([_view(v) for v in scaling["v"]]) * np.sqrt(2 / beta)
    V = sp.csr_array((entries, (len(linear) + np.arange(len(cone)), cone)))
    return lambda M: diagonal @ M + V @ (V.T @ M)


def _view(vector: Any) -> Array:
    """A cvxopt vector's own memory."""
    return np.asarray(vector).reshape(-1)
