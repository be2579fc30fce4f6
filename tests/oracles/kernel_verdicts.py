"""Check an answer to a kernel problem in 60-digit decimal arithmetic, with none of svmqp's code.

What is checked is the model as it is returned: its points, weights and b, and its own predictions.
"""

from dataclasses import dataclass
from decimal import Decimal, localcontext
from functools import cached_property

import numpy as np

TOLERANCE = 2e-6
exactly = np.vectorize(lambda value: Decimal(float(value)), otypes=[object])


@dataclass(frozen=True, eq=False)
class KernelCase:
    """A hard margin if C is None. The kernel is RBF if `degree` is None, and else a polynomial."""

    X: np.ndarray
    y: np.ndarray
    C: float | None
    gamma: float
    degree: int | None = None
    coef0: float = 0.0
    intercept: bool = True

    @cached_property
    def rows(self):
        return exactly(self.X)

    def values(self, A, B):
        gamma = Decimal(self.gamma)
        if self.degree is not None:
            return (gamma * (A @ B.T) + Decimal(self.coef0)) ** self.degree
        squares = ((A[:, None] - B) ** 2).sum(axis=2)
        return np.vectorize(lambda square: (-gamma * square).exp(), otypes=[object])(squares)

    def square(self, points, coefficients):
        """‖Σ c φ(x)‖²."""
        if self.degree is None or points.shape[1] > 1:
            return coefficients @ self.values(points, points) @ coefficients
        # With one feature, the binomial theorem spares a long table its n² values.
        total, ways = Decimal(0), Decimal(1)
        for k in range(self.degree + 1):
            if self.coef0 or k == self.degree:
                constant = Decimal(self.coef0) ** (self.degree - k) if k < self.degree else 1
                moment = coefficients @ points[:, 0] ** k if k else coefficients.sum()
                total += ways * Decimal(self.gamma) ** k * constant * moment**2
            ways = ways * (self.degree - k) / (k + 1)
        return total


def verdict(case, solution):
    """Whether svmqp's answer is right, undecided or false."""
    if solution.status == "inaccurate":
        return "undecided"
    with localcontext(prec=60):
        check = _witness_holds if solution.status == "infeasible" else _is_optimal
        return "right" if check(case, solution) else "false"


def _witness_holds(case, solution):
    used = np.flatnonzero(solution.certificate.witness)
    weights, y, points = solution.certificate.witness[used], case.y[used], case.rows[used]
    if case.C is not None or weights.min() <= 0 or (case.intercept and abs(weights @ y) > 1e-12):
        return False
    lengths = [case.values(x[None], x[None]).item().sqrt() for x in points]
    size = exactly(weights) @ lengths
    allowed = Decimal(0 if case.degree is None else "1e-26")  # RBF parts any distinct points
    return case.square(points, exactly(weights * y)) <= allowed * size**2


def _is_optimal(case, solution):
    model, y = solution.model, exactly(case.y)
    step, b = model.steps[-1], Decimal(float(model.b))
    points, weights = exactly(step.points), exactly(step.weights[:, 0])
    weights = weights * Decimal(float(model.w[0])) / Decimal(float(step.lengths))
    scores = case.values(case.rows, points) @ weights + b
    predicted = model.decision_function(case.X)
    if not np.allclose(predicted, scores.astype(float), rtol=TOLERANCE, atol=TOLERANCE):
        return False
    penalty, margins = case.square(points, weights) / 2, y * scores
    if case.C is None:
        if margins.min() < 1 - TOLERANCE:
            return False
        reached = penalty / margins.min() ** 2
    else:
        reached = penalty + Decimal(case.C) * np.maximum(1 - margins, 0).sum()
    lower, slack = _dual_bound(case, solution.alpha), 1 + Decimal(TOLERANCE)
    stated = Decimal(solution.objective), Decimal(solution.certificate.lower)
    close = all(value <= reached * slack and reached <= value * slack for value in stated)
    return close and stated[1] <= reached and reached <= lower * slack


def _dual_bound(case, alpha):
    used = np.flatnonzero(alpha > 0)
    y = case.y[used]
    alpha = exactly(np.minimum(alpha[used], case.C or np.inf))
    if case.intercept:
        masses = alpha[y < 0].sum(), alpha[y > 0].sum()
        alpha = alpha * min(masses) / np.where(y < 0, *masses)
    return alpha.sum() - case.square(case.rows[used], alpha * exactly(y)) / 2
