"""`NuMargin` and `OneClass`: awkward cases against cvxpy, and speed against scikit-learn.

python -m problems.benchmarks.nu [awkward] [speed]
"""

import warnings
from collections import Counter
from functools import partial
from typing import NamedTuple

import cvxpy as cp
import numpy as np
from scipy.special import ndtr
from sklearn.svm import OneClassSVM

import svmqp
from problems.benchmarks.measuring import best_of, heading, row, run_parts
from problems.benchmarks.tables import real_table

KINDS = ("ν, linear", "ν, RBF", "one class, linear", "one class, RBF", "one class, errors")
CASES = 100


class Case(NamedTuple):
    """One class has no `y`, and a linear case no `gamma`."""

    X: np.ndarray
    y: np.ndarray | None
    weight: np.ndarray
    nu: float
    gamma: float | None
    std: np.ndarray

    def problem(self):
        options = {
            "sample_weight": self.weight,
            "kernel": self.gamma and svmqp.Kernel.rbf(self.gamma),
        }
        if self.y is None:
            return svmqp.OneClass(svmqp.Gaussians(self.X, std=self.std), self.nu, **options)
        return svmqp.NuMargin(self.X, self.y, self.nu, **options)

    def terms(self):
        """The signs, the cost of each row's slack, and the reward for ρ."""
        shares = self.weight / self.weight.sum()
        if self.y is None:
            return np.ones(len(shares)), shares / self.nu, 1.0
        return self.y, shares, self.nu

    def gram(self):
        X = self.X.astype(np.longdouble)
        return np.exp(-self.gamma * ((X[:, None] - X) ** 2).sum(axis=2))

    def objective(self, w, b, rho):
        """In extended precision. With a kernel, w has a coefficient for each row."""
        y, costs, reward = self.terms()
        w = np.asarray(w, np.longdouble)
        scores = (self.gram() if self.gamma else self.X) @ w
        m = rho - y * (scores + b)
        losses = np.maximum(m, 0)
        if self.std.any() and w.any():
            s = np.linalg.norm(self.std * w, axis=1)
            z = (m / s).astype(float)
            losses = m * ndtr(z) + s * np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi)
        return float(w @ (scores if self.gamma else w) / 2 - reward * rho + costs @ losses)


def generate(kind, seed):
    """Raw units and offsets, repeated rows and columns, uneven weights, and ν up to its limits."""
    rng = np.random.default_rng([KINDS.index(kind), seed])
    n, d = rng.choice([5, 20, 60, 150, 450], p=[0.2, 0.2, 0.3, 0.2, 0.1]), rng.choice([1, 2, 5, 30])
    X = rng.standard_normal((n, d))
    y = np.where(X[:, 0] + rng.choice([0, 0.3, 2]) * rng.standard_normal(n) > rng.random(), 1, -1)
    y[:2] = 1, -1
    if rng.random() < 0.3:
        X = X.round()
    if rng.random() < 0.3:
        X[n // 2 :] = X[: n - n // 2]
    if rng.random() < 0.2:
        X[:, -1] = X[:, 0]
    units = 10 ** (rng.choice([0, 1, 3]) * rng.uniform(-1, 1, d) + rng.choice([0, 0, -5, 5]))
    X = (X + rng.choice([0, 3, 3, 1000]) * rng.random(d)) * units
    weight = rng.choice([0, 0.1, 1, 7], n) if rng.random() < 0.3 else np.ones(n)
    weight[:2] = 1
    most = 2 * min(weight[y > 0].sum(), weight[y < 0].sum()) / weight.sum() if "ν" in kind else 1
    nu = most * rng.choice([1e-4, 0.02, 0.2, 0.5, 0.8, 0.999, 0.9 if "errors" in kind else 1])
    gamma = rng.choice([0.1, 1, 10]) / (X.var(axis=0).sum() or 1) if "RBF" in kind else None
    std = ("errors" in kind) * rng.choice([0.01, 0.3, 2]) * rng.uniform(0.1, 1, (n, d)) * units
    return Case(X, y * 1.0 if "ν" in kind else None, weight, min(nu, 1.0), gamma, std)


def peer_objective(case):
    """What Clarabel's point costs, or 0, which w = 0 does. Errors make the hinge a mean of many."""
    y, costs, reward = case.terms()
    rows = case.X
    if case.gamma:
        values, vectors = np.linalg.eigh(case.gram().astype(float))
        kept = values > 1e-12 * values.max()
        rows = vectors[:, kept] * np.sqrt(values[kept])
    unit = np.abs(rows).max() or 1.0
    w, rho = cp.Variable(rows.shape[1]), cp.Variable()
    b = cp.Constant(0.0) if case.y is None else cp.Variable()
    m = rho - (y[:, None] * rows / unit) @ w - y * b
    losses = cp.pos(m)
    if case.std.any():
        s = cp.norm(cp.multiply(case.std / unit, w[None, :]), axis=1)
        z = np.linspace(-4, 4, 41)
        planes = cp.outer(m, ndtr(z)) + cp.outer(s, np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi))
        losses = cp.maximum(losses, cp.max(planes, axis=1))
    model = cp.Problem(cp.Minimize(cp.sum_squares(w) / 2 - reward * rho + costs @ losses))
    try:
        model.solve("CLARABEL", tol_gap_abs=1e-14, tol_gap_rel=1e-10, tol_feas=1e-12)
    except cp.SolverError:
        return 0.0
    if w.value is None:
        return 0.0
    found = vectors[:, kept] / np.sqrt(values[kept]) @ w.value if case.gamma else w.value
    return min(case.objective(unit * found, unit**2 * b.value, unit**2 * rho.value), 0.0)


def verdict(case):
    """(right, undecided or false; whether Clarabel came within 1e-4 of the same objective)."""
    with warnings.catch_warnings(action="ignore"):
        solution, theirs = svmqp.solve(case.problem(), time_limit=20), peer_objective(case)
    (w, b), rho, proof = solution.point, solution.rho, solution.certificate
    w, b = (w, 0) if case.y is None else (np.longdouble(rho) * w, np.longdouble(rho) * b)
    ours = case.objective(w, b, rho)
    # A kernel's coefficients may cancel by more digits than even extended precision has.
    blur = np.finfo(np.longdouble).eps * abs(w).sum() * bool(case.gamma)
    size = max(abs(proof.upper), proof.floor)
    true = proof.lower <= min(ours, theirs) + blur and ours <= proof.upper + 1e-9 * size + blur
    optimal = solution.status == "optimal"
    if optimal:
        true &= (
            ours <= theirs + 1.01e-6 * size and abs(solution.objective - ours) <= 1e-6 * size + blur
        )
    outcome = "false" if not true else "right" if optimal else "undecided"
    return outcome, abs(ours - theirs) <= 1e-4 * size


def awkward():
    heading("Problem", "Right", "Undecided", "False", "Clarabel agrees to 1e-4")
    for kind in KINDS:
        outcomes, agreed = zip(
            *(verdict(generate(kind, seed)) for seed in range(CASES)), strict=True
        )
        counts = Counter(outcomes)
        row(kind, counts["right"], counts["undecided"], counts["false"], sum(agreed))


def speed():
    """RBF on magic. Each peer stops at its default tolerance, and intelex uses every core."""
    from sklearnex.svm import NuSVC

    X, y = real_table("magic")
    kernel = svmqp.Kernel.rbf()
    one_class = partial(svmqp.OneClass, X, kernel=kernel)
    margin = partial(svmqp.NuMargin, X, y, kernel=kernel)
    svmqp.solve(svmqp.NuMargin(X[::7], y[::7], kernel=kernel))  # loads the compiled loops
    heading("Problem", "ν", "Status", "Fit, s", "Peer", "x peer")
    for build, peer, name, nu in (
        (one_class, OneClassSVM, "`OneClassSVM`", 0.5),
        (one_class, OneClassSVM, "`OneClassSVM`", 0.1),
        (margin, NuSVC, "intelex's `NuSVC`", 0.5),
        (margin, NuSVC, "intelex's `NuSVC`", 0.35),
    ):
        ours, solution = best_of(3, lambda build, nu: svmqp.solve(build(nu)), build, nu)
        theirs, fitted = best_of(3, peer(nu=nu).fit, X, y)
        assert np.mean(solution.model.predict(X[::10]) == fitted.predict(X[::10])) > 0.98
        row(build.func.__name__, nu, solution.status, f"{ours:.2f}", name, f"{theirs / ours:.1f}")


if __name__ == "__main__":
    run_parts(awkward, speed)
