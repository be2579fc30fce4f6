"""Linear models with free weights, group penalties and smooth losses, on columns as tables have."""

import cvxpy as cp
import numpy as np

from tests.oracles.family import Member

LOSSES = ("hinge", "squared_hinge", "logistic", "hard", "squared", "quantile", "huber", "epsilon")
COLUMNS = ("plain", "raw", "raw", "one-hot", "twins", "whole", "wide", "rare")
PENALTIES = ("none", "none", "ridge", "lasso", "net", "groups", "some groups")


def generate_model(seed):
    rng = np.random.default_rng([seed, 27])
    loss, columns, penalty = (str(rng.choice(each)) for each in (LOSSES, COLUMNS, PENALTIES))
    n = 40 if columns == "wide" else rng.choice([12, 40, 150, 600, 3000])
    X = rng.standard_normal((n, rng.integers(1, 9)))
    signal = X @ rng.standard_normal(X.shape[1])
    if loss in LOSSES[:4]:
        y = np.where(signal + (loss != "hard") * rng.standard_normal(n) > 0, 1.0, -1.0)
        y[[signal.argmin(), signal.argmax()]] = -1, 1
    else:
        y = signal + rng.choice([1, 1, 1, 0.01, 0]) * rng.standard_t(3, n)
    X = _as_tables_have(columns, X, y, rng)
    d = X.shape[1]
    member = Member(X, y, loss, 0.8, intercept=rng.random() < 0.8, sparse=rng.random() < 0.15)
    member.C = np.inf if loss == "hard" else 10.0 ** rng.integers(-2, 3)
    member.l1_ratio = {"lasso": 1.0, "net": 0.5}.get(penalty, 0.0)
    member.costs = rng.choice([0, 0.5, 1, 3], d) * (penalty != "none")
    if "groups" in penalty:
        member.groups = rng.integers(0, 3, d)
        member.costs = 1.0 * member.groups if penalty == "some groups" else None
    limits = rng.choice(["", "", "", "signs", "rows", "a sum"])
    if limits == "signs":
        member.bounds = (np.zeros(d), np.full(d, np.inf))
    elif limits == "rows":
        member.limits = [(rng.standard_normal((2, d)), -np.inf, rng.random(2))]
    elif limits == "a sum":
        member.limits = [(np.ones((1, d)), 1.0, 1.0)]
    member.name = f"{seed}: {loss}, {penalty}, {n} x {d} {columns}, C {member.C:g}, {limits}"
    return member


def _as_tables_have(columns, X, y, rng):
    n, d = X.shape
    if columns == "raw":
        return X * 10.0 ** rng.integers(-3, 5, d) + 10.0 ** rng.integers(-1, 4, d)
    more = {
        "one-hot": np.eye(3)[rng.integers(0, 3, n)],
        "twins": 3 * X[:, 0] + X[:, -1],
        "wide": rng.standard_normal((n, 60)),
        "rare": (y > 0) & (rng.random(n) < 0.1),
    }
    if columns in more:
        return np.column_stack([X, more[columns]])
    return np.round(X) if columns == "whole" else X


def model_verdict(member, solution):
    """Right, undecided or false, by the objective at svmqp's point and at Clarabel's."""
    if "separate the classes, so the logistic loss has no minimum" in solution.message:
        return "right" if _free_weights_separate(member, solution) else "false"
    if solution.status == "inaccurate":
        return "undecided"
    try:
        _, w, _ = member.by_cvxpy()
    except (cp.SolverError, TypeError):
        w = None
    rival = np.inf
    if w is not None and member.violation(w) <= 1e-9:
        rival = member.objective(w, member.cvxpy_b.value * member.intercept)
    if solution.status == "infeasible":
        return "right" if rival == np.inf else "false"
    reached, proof = member.objective(solution.w, solution.b), solution.certificate
    size = max(reached, proof.floor)
    # Clarabel's point may break the constraints by its own tolerance, and gain by that.
    bracketed = proof.lower <= min(reached, rival) + (1e-6 if member.all_limits else 1e-8) * size
    close = reached <= proof.lower + 2e-6 * size
    return "right" if bracketed and close and member.violation(solution.w) <= 1e-12 else "false"


def _free_weights_separate(member, solution):
    """If so, and nothing confines them, the logistic loss falls for ever as they grow."""
    if member.costs is None or member.all_limits:
        return False
    free = np.where(member.costs == 0, solution.w, 0).astype(np.longdouble)
    return (member.y * (member.X @ free + solution.b) > 0).all()
