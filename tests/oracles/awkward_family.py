"""Awkward problems from the whole family: `awkward` data, with any loss, penalty and limits."""

import numpy as np

from tests.oracles.awkward import generate
from tests.oracles.family import CLASS_LOSSES, TARGET_LOSSES, Member
from tests.oracles.verdicts import witness_holds


def generate_member(seed, size="small"):
    """(member, a feasible w)."""
    rng = np.random.default_rng([seed, 99])
    loss = str(
        rng.choice(
            [*CLASS_LOSSES, *TARGET_LOSSES, "hard"], p=[0.2, 0.18, 0.07, 0.2, 0.15, 0.15, 0.05]
        )
    )
    kind = {"hard": "hard", "chance": "chance"}.get(loss, rng.choice(["soft", "soft", "expected"]))
    case = generate(kind, seed, size)
    member = Member(
        case.X, case.y, loss, 0.0, rng.choice([0, 0.5, 1, 1, 0.99]), case.C, case.errors,
        case.weight, case.intercept, sparse=case.sparse,
    )  # fmt: skip
    member.name = f"{loss}, l1_ratio {member.l1_ratio:g}; {case.name}"
    if loss == "hard":
        member.C = np.inf
        return member, case.plane
    spread = np.where(np.ptp(case.X, axis=0) > 0, case.X.std(axis=0), abs(case.X).max() or 1.0)
    typical = 1 / spread / np.sqrt(len(spread))
    w = typical * rng.standard_normal(len(typical)) * (rng.random(len(typical)) < 0.7)
    b = 0.0
    if loss in TARGET_LOSSES:
        w, b = _add_target(member, w, rng)
    _add_limits(member, w, rng)
    return member, (w, b)


def _add_target(member, w, rng):
    """Targets from a plane, exactly or with noise, in any units and perhaps near 1e9."""
    n, unit = len(member.y), 10.0 ** rng.choice([0, 0, 0, -4, 3])
    noise = rng.choice([0, 1e-3, 0.3, 0.3, 30])
    b = -member.X.mean(axis=0) @ w * unit if member.intercept else 0.0
    if far := member.intercept and unit >= 1 and rng.random() < 0.25:
        b += 1e9
    member.y = member.X @ (unit * w) + b + unit * noise * rng.standard_t(3, n)
    if whole := rng.random() < 0.1:
        member.y = unit * np.round(member.y / unit)
    member.setting = {
        "epsilon": unit * rng.choice([0, 0.1, 0.1, 0.5, 100]),
        "quantile": rng.choice([0.5, 0.9, 0.01]),
        "huber": unit * rng.choice([1e-3, 1, 1, 100]),
    }[member.loss]
    member.name += f"; setting {member.setting:g}, unit {unit:g}, noise {noise:g}"
    member.name += ", near 1e9" * bool(far) + ", whole numbers" * bool(whole)
    return unit * w, b


def _add_limits(member, w, rng):
    """Bounds and constraints that `w` meets, some of them redundant."""
    d, size = len(w), np.abs(w) + np.abs(w).max(initial=0) * 1e-3 + (not w.any())
    if rng.random() < 0.25:
        low = np.where(rng.random(d) < 0.5, np.minimum(w, 0), -np.inf)
        high = np.where(rng.random(d) < 0.3, w + size * (rng.random(d) < 0.7), np.inf)
        member.bounds, member.name = (low, high), member.name + "; bounds"
    style = rng.choice(
        ["none", "rows", "equalities", "redundant", "ordered"], p=[0.5, *[0.125] * 4]
    )
    A = rng.standard_normal((rng.integers(1, 5), d)) / size
    if style == "rows":
        member.limits = [(A, -np.inf, A @ w + rng.random(len(A)))]
    elif style == "equalities":
        A = A[: max(d - 1, 1)]
        member.limits = [(A, A @ w, A @ w)]
    elif style == "redundant":
        A = np.vstack([A[:2], A[0], 3 * A[0], A[:2].sum(axis=0)])
        member.limits = [(A, A @ w, A @ w), (A[:1], A[0] @ w - 1, A[0] @ w)]
    elif style == "ordered" and d > 1:
        member.limits = [(np.diff(np.eye(d)[np.argsort(w[:30])], axis=0), 0, np.inf)]
    member.name += f"; {style}" * (style != "none")


def member_verdict(member, plane, solution):
    """Whether svmqp's answer is right, undecided or false. `plane` is feasible, if there is one."""
    if solution.status == "infeasible":
        holds = witness_holds(solution.certificate.witness, member.X, member.y, member.intercept)
        return "right" if holds and plane is None else "false"
    if solution.status == "inaccurate":
        return "undecided"
    reached, proof = member.objective(solution.w, solution.b), solution.certificate
    planted = member.objective(*plane) if plane else np.inf
    slack = max(reached, proof.floor)
    bracketed = proof.lower <= min(reached, planted) + 1e-8 * slack
    close = reached <= proof.lower + 2e-6 * slack
    return "right" if bracketed and close and member.violation(solution.w) <= 1e-12 else "false"
