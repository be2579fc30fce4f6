"""Small general QPs whose answers are known, since each is built around its answer.

An optimum is planted by choosing u and the multipliers, and then the c and p that meet the KKT
conditions. Most cases have short binary fractions, so that this is exact. The `rounded` ones hold
to the last digit, as a user's own do.
"""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

import svmqp

ENDINGS = ("optimal",) * 7 + ("infeasible", "unbounded", "both")
CURVATURES = ("linear", "full", "low rank", "diagonal", "partly diagonal")
TRAITS = (
    "sparse", "equalities", "redundant", "bounds", "degenerate", "ties", "zero", "slacks",
    "scaled rows", "scaled columns", "scaled objective", "rounded",
)  # fmt: skip


@dataclass(frozen=True)
class General:
    """`optimum` is infinite if there is none. `u` attains it, and has each variable's size."""

    name: str
    qp: svmqp.QP
    optimum: float
    u: np.ndarray


def generate_qp(seed, most=150):
    rng = np.random.default_rng(seed)
    ending, curvature = str(rng.choice(ENDINGS)), str(rng.choice(CURVATURES))
    has = {trait for trait in TRAITS if rng.random() < 0.35}
    d = int(np.exp(rng.uniform(np.log(2), np.log(most + 1))))

    def numbers(*shape, density=1.0):
        values = rng.normal(size=shape) * (rng.random(shape) < density)
        return values if "rounded" in has else np.round(16 * values) / 16

    def sizes(trait, count):
        powers = rng.uniform(-12, 12, count) * (trait in has)
        return 2.0 ** (powers if "rounded" in has else np.round(powers))

    density = min(1, 3 / d) if "sparse" in has else 1.0
    u = numbers(d, density=rng.choice([0.5, 1]))
    A = numbers(int(d * rng.choice([0, 0.5, 1, 3])), d, density=density)
    E = numbers(rng.integers(1, d + 1) * ("equalities" in has), d, density=density)
    each = np.eye(d)
    if "bounds" in has:
        A = np.vstack([A, each[rng.random(d) < 0.9], -each[rng.random(d) < 0.4]])
    if "slacks" in has:  # the standard form, from which a presolve takes most variables
        A = np.vstack([A * (np.arange(d) < d // 2), each[d // 2 :]])
        E = np.hstack([numbers(d - d // 2, d // 2, density=density), each[d // 2 :, d // 2 :]])
    root = {
        "linear": each[:0],
        "full": numbers(d + 1, d, density=density),
        "low rank": numbers(max(d // 4, 1), d, density=density),
        "diagonal": each * (1 + np.abs(numbers(d))),
        "partly diagonal": each * numbers(d, density=0.5),
    }[curvature]

    ray = None
    if ending in ("unbounded", "both"):  # its first entry is 1, so the first column can cancel it
        ray = np.append(1, np.round(numbers(d - 1, density=density)))
        A[:, 0] -= np.minimum(A @ ray, 0)
        E[:, 0] -= E @ ray
        root[:, 0] -= root @ ray
    if "redundant" in has:
        E = np.vstack([E, np.round(numbers(len(E) // 2 + 1, len(E), density=density)) @ E])
        A = np.vstack([A, 2 * A[::5]])

    active = rng.random(len(A)) < (0.8 if "degenerate" in has else 0.5 * d / max(len(A), d))
    lam = np.abs(numbers(len(A), density=0.5 if "ties" in has else 1)) * active
    nu = numbers(len(E))
    c = A @ u - (0.25 + np.abs(numbers(len(A)))) * ~active
    Q = root.T @ root
    if "zero" in has:  # the optimum is 0, at u = 0 or with nothing to pay
        if rng.random() < 0.5:
            c, u = c - A @ u, 0 * u
        else:
            Q, lam, nu = 0 * Q, 0 * lam, 0 * nu
    p = lam @ A + nu @ E - Q @ u
    c_eq = E @ u
    optimum = u @ (Q @ u / 2 + p)

    if ray is not None:
        p[0] -= p @ ray + 1
        optimum = -np.inf
    if ending in ("infeasible", "both"):  # a last row denies a sum of the others
        weights = np.round(np.abs(numbers(len(A), density=density)))
        weights *= 1 if ray is None else np.abs(A @ ray) < 1e-9
        free = np.round(numbers(len(E), density=density))
        A = np.vstack([A, -weights @ A - free @ E])
        c = np.append(c, 2.0 ** -rng.integers(14) - weights @ c - free @ c_eq)
        optimum = np.inf

    rows, equalities = sizes("scaled rows", len(A)), sizes("scaled rows", len(E))
    columns, cost = sizes("scaled columns", d), sizes("scaled objective", 1)[0] ** 3
    stored = sp.csr_array if "sparse" in has else np.array
    qp = svmqp.QP(
        stored(cost * np.outer(columns, columns) * Q),
        cost * columns * p,
        stored(rows[:, None] * A * columns),
        rows * c,
        stored(equalities[:, None] * E * columns),
        equalities * c_eq,
    )
    name = f"{seed}: {ending}, {curvature}, {d} variables, {', '.join(sorted(has))}"
    return General(name, qp, cost * optimum, (np.abs(u) + 1) / columns)


def hock_schittkowski():
    """From Test Examples for Nonlinear Programming Codes (1981), less their constant terms."""

    def case(number, optimum, Q, p, A=None, c=None, A_eq=None, c_eq=None):
        qp = svmqp.QP(Q, p, A, c, A_eq, c_eq)
        return General(f"HS{number}", qp, optimum, np.ones(len(p)))

    A = np.vstack([[10, -1], np.eye(2), -np.eye(2)])
    yield case(21, 0.04, np.diag([0.02, 2]), [0, 0], A, [10, 2, -50, -50, -50])

    Q = [[4, 2, 2], [2, 4, 0], [2, 0, 2]]
    A = np.vstack([[-1, -1, -2], np.eye(3)])
    yield case(35, 1 / 9 - 9, Q, [-8, -6, -4], A, [-3, 0, 0, 0])

    E = [[1, 3, 0, 0, 0], [0, 0, 1, 1, -2], [0, 1, 0, 0, -1]]
    for number, optimum, first, limit in ((51, 0, 1, 4), (52, 1859 / 349, 4, 0)):
        root = np.vstack([[first, -1, 0, 0, 0], [0, 1, 1, 0, 0], np.eye(5)[3:]])
        p = -2 * np.array([0, 2, 1, 1]) @ root
        yield case(number, optimum - 6, 2 * root.T @ root, p, A_eq=E, c_eq=[limit, 0, 0])

    Q = [[2, 0, -1, 0], [0, 1, 0, 0], [-1, 0, 2, 1], [0, 0, 1, 1]]
    A = np.vstack([[-1, -2, -1, -1], [-3, -1, -2, 1], [0, 1, 4, 0], np.eye(4)])
    yield case(76, -103 / 22, Q, [-1, -3, 1, -1], A, [-5, -4, 1.5, 0, 0, 0, 0])

    each = np.eye(15)
    ramps = each[3:] - each[:-3]
    A = np.vstack([ramps, -ramps, each.reshape(5, 3, 15).sum(axis=1), each, -each])
    least = [-7] * 12 + [-6, -7, -6] * 4 + [60, 50, 70, 85, 100] + [8, 43, 3] + [0] * 12
    most = [21, 57, 16] + [90, 120, 60] * 4
    Q = np.diag([2e-4, 2e-4, 3e-4] * 5)
    yield case(118, 664.82045, Q, [2.3, 1.7, 2.2] * 5, A, np.append(least, np.negative(most)))


def qp_verdict(case, solution):
    """ "right", "undecided" or "false", from the case's own matrices and its known answer."""
    if faults(case, solution):
        return "false"
    return "undecided" if solution.status == "inaccurate" else "right"


def faults(case, solution, tol=1e-6):
    """The names of the claims that do not hold."""
    qp = case.qp.checked()
    A = sp.vstack([qp.A, qp.A_eq]).toarray()
    c = np.append(qp.c, qp.c_eq)
    Q = qp.Q.toarray()
    k = len(qp.c)
    proof = solution.certificate

    def broken(excess, sizes, share):
        return (np.append(-excess[:k], np.abs(excess[k:])) > share * sizes).any()

    if solution.status == "infeasible":
        y = proof.witness
        wrong = {
            "status": case.optimum < np.inf,
            "witness": (np.abs(y @ A) > 1e-12 * (np.abs(y) @ np.abs(A))).any(),
            "signs": (y[:k] < 0).any() or not np.isclose(y @ c, 1),
        }
    elif solution.status == "unbounded":
        ray = proof.witness
        wrong = {
            "status": case.optimum > -np.inf,
            "witness": broken(A @ ray, np.abs(A) @ np.abs(ray), 1e-12) or qp.p @ ray >= 0,
            "curvature": (np.abs(Q @ ray) > 1e-12 * (np.abs(Q) @ np.abs(ray))).any(),
        }
    else:
        parts = case.u @ (np.abs(Q) @ case.u / 2 + np.abs(qp.p))
        wrong = {
            "lower": proof.lower > case.optimum + 1e-12 * parts,
            "upper": proof.upper < case.optimum - 1e-10 * parts,
        }
    if solution.status == "optimal":
        u, y = solution.u, np.concatenate(solution.multipliers)
        objective = u @ (Q @ u / 2 + qp.p)
        slack = tol * max(abs(case.optimum), 1e-5 * parts)
        size = np.abs(u) + case.u
        forces = np.abs(Q) @ size + np.abs(qp.p) + np.abs(y) @ np.abs(A)
        wrong |= {
            "status": not np.isfinite(case.optimum),
            "objective": max(abs(objective - case.optimum), abs(solution.objective - objective))
            > slack,
            "feasibility": broken(A @ u - c, np.abs(A) @ size + np.abs(c), 1e-9),
            "signs": (y[:k] < 0).any(),
            "stationarity": (np.abs(Q @ u + qp.p - y @ A) * size).max() > 1e-4 * (forces @ size),
            "complementarity": y[:k] @ (A @ u - c)[:k] > 2 * slack + 1e-12 * (forces @ size),
        }
    return [name for name, is_wrong in wrong.items() if is_wrong]
