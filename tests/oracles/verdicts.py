"""Check an answer to a generated case, with none of svmqp's code."""

import numpy as np
import scipy.sparse as sp
from scipy.stats import norm


def verdict(case, solution):
    """Whether svmqp's answer is right, undecided or false."""
    if solution.status == "infeasible":
        holds = witness_holds(solution.certificate.witness, case.X, case.y, case.intercept)
        return "right" if holds and not case.separable else "false"
    if solution.status == "inaccurate":
        return "undecided"
    reached, proof = objective(case, solution.w, solution.b), solution.certificate
    planted = objective(case, *case.plane) if case.plane else np.inf
    # Long double has three more digits than the data, which is still not exact.
    bracketed = proof.lower <= min(reached, planted) * (1 + 1e-8)
    return "right" if bracketed and reached <= proof.lower * (1 + 2e-6) else "false"


def witness_holds(witness, X, y, intercept):
    """Whether the weights put a point in both hulls; or without an intercept, 0 in that of y·x."""
    rows = np.flatnonzero(witness)
    weights, sign = witness[rows], np.where(y[rows] == y.max(), 1, -1)
    points = X[rows].toarray() if sp.issparse(X) else X[rows]
    sums = [weights @ (sign == side) for side in (-1, 1)] if intercept else [weights.sum()]
    meet = np.all(abs((weights * sign) @ points) <= 1e-13 * (weights @ abs(points)))
    return bool(meet and weights.min() > 0 and np.allclose(sums, 1, rtol=1e-12))


def objective(case, w, b):
    """The objective at (w, b), in long double. For the hard margin, once scaled to be feasible."""
    w = np.asarray(w, np.longdouble)
    margins = case.y * (case.X @ w + b)
    if case.kind == "hard":
        return float(w @ w / 2 / margins.min() ** 2) if margins.min() > 0 else np.inf
    if "factor" in case.errors:
        variance = ((w @ case.errors["factor"]) ** 2).sum(axis=-1)
    else:
        cells = case.errors.get("var", 0) + case.errors.get("std", 0) ** 2
        variance = np.broadcast_to(cells, case.X.shape) @ w**2
    m, s = (1 - margins).astype(float), np.sqrt(variance).astype(float)
    if case.kind == "expected":
        z = np.clip(m, -30 * s, 30 * s) / (s + 1e-300)
        losses = np.where(abs(m) < 30 * s, m * norm.cdf(z) + s * norm.pdf(z), np.maximum(m, 0))
    else:
        losses = np.maximum(m + norm.ppf(0.9) * s, 0)
    return float(w @ w / 2 + case.C * np.sum(losses * (1 if case.weight is None else case.weight)))
