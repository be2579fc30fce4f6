"""Solve a QP or a cvxpy model through its presolved program, and judge the answer on the QP itself.

The program's bounds hold for the QP but for the presolve's rounding. So the point is taken back,
its feasibility and objective are worked out again from the user's matrices, and the bounds are
widened by any difference. Witnesses are sought on those matrices too.
"""

from dataclasses import replace
from typing import Any

import numpy as np
import scipy.sparse as sp

from svmqp.builders.presolve import Presolved
from svmqp.data.arrays import TINY, Array, as_vector, read_only
from svmqp.display.matrices import name_at
from svmqp.display.words import joined
from svmqp.proof.candidate import Listed
from svmqp.proof.farkas import descent_direction, farkas_weights
from svmqp.proof.judge import Judge
from svmqp.runtime.resources import serial_blas
from svmqp.solvers.backend import Backend
from svmqp.solvers.run import Run
from svmqp.solving.driver import judge_backend
from svmqp.solving.qp_solution import QPSolution
from svmqp.solving.reporting import ROWS_NAMED, build_solution, statistics
from svmqp.solving.solution import Certificate, Status

# A point is feasible if it breaks no row by more than this share of that row's size.
_FEASIBLE = 1e-9
# Where the objective's parts cancel, the gap is measured against this share of them.
_CANCELLING = 1e-6


@serial_blas()
def solve(problem: Presolved, backend: Backend, run: Run) -> QPSolution:
    is_doubtful = not problem.statement.has_anchor
    if is_doubtful and (found := _infeasible(problem, run)):
        return found
    judge = judge_backend(problem.program, backend, run)
    if judge.overlap is not None:
        if found := _infeasible(problem, run, _in_conflict(problem, judge)):
            return found
        judge.overlap = None
    solution = _lifted(problem, judge, run)
    if solution.status is Status.OPTIMAL or run.out_of_time:
        return solution
    if solution.certificate.upper < np.inf:
        return _unbounded(problem, run) or solution
    return (not is_doubtful and _infeasible(problem, run)) or solution


def certify(problem: Presolved, u: Any, reference: QPSolution) -> Certificate:
    """The bounds of u as it stands, where `reference` has the lower one."""
    u = as_vector(u, "u", len(problem.stated.p), "variable")
    if reference.point is None:
        return reference.certificate
    return _rechecked(
        problem, u, reference.multipliers, replace(reference.certificate, upper=-np.inf)
    )


def _lifted(problem: Presolved, judge: Judge, run: Run) -> QPSolution:
    """What the program's solution says of models is of no use to a QP, so its message is new."""
    inner = build_solution(problem, judge, run)
    with np.errstate(all="ignore"):
        u, duals = problem.lifted(inner)
        proof = _rechecked(problem, u, duals, inner.certificate)
        objective = _objective(problem, u) if proof.upper < np.inf else np.inf
        proof = replace(
            proof,
            lower=proof.lower
            - np.nan_to_num(abs(objective - inner.objective)) * (objective < np.inf),
        )
    status = Status.OPTIMAL if proof.gap <= run.tol else Status.INACCURATE
    summary = ""
    if status is Status.INACCURATE:
        state = f"at a gap of {proof.gap:.2g}, above tol={run.tol:g}"
        cause = "reached its limit" if run.exhausted else run.stopped or "stopped making progress"
        summary = (
            f"{inner.stats.backend} {cause} {state if objective < np.inf else 'with no feasible point'}. "
            "Raise any limits or tol, or scale the variables and the constraints alike."
        )
        summary = inner.summary if "no minimum" in inner.summary else summary
    outcome = problem, status, objective, inner.by_row, proof, statistics(run), summary
    return QPSolution(*outcome, inner.point, inner.mu, inner.pull, (u, duals))


def _objective(problem: Presolved, u: Array) -> float:
    qp = problem.stated
    return float(u @ (qp.Q @ u / 2 + qp.p) + problem.constant)


def _rechecked(problem: Presolved, u: Array, duals: list[Array], proof: Certificate) -> Certificate:
    """With an upper bound of at least u's objective, and the QP's own residuals."""
    qp = problem.stated
    size = np.abs(u)
    surplus = qp.A @ u - qp.c
    broken = 0.0
    for A, c, excess in ((qp.A, qp.c, -surplus), (qp.A_eq, qp.c_eq, np.abs(qp.A_eq @ u - qp.c_eq))):
        rows = np.flatnonzero(excess > 0)
        # No weight is accurate beyond a share of the largest.
        sizes = abs(A[rows]) @ (size + _CANCELLING * size.max()) + np.abs(c[rows])
        broken = max(broken, (excess[rows] / (sizes + TINY)).max(initial=0))
    objective = _objective(problem, u)
    parts = size @ (abs(qp.Q) @ size / 2 + np.abs(qp.p)) + abs(problem.constant)
    floor = max(proof.floor, _CANCELLING * parts)
    residuals = proof.residuals | {"feasibility": float(broken)}
    if not (problem.atoms or len(problem.defined)):
        forces = np.array([qp.Q @ u, qp.p, -duals[0] @ qp.A, -duals[1] @ qp.A_eq])
        residuals = {
            "stationarity": float(np.abs(forces.sum(axis=0)).max() / (np.abs(forces).max() + TINY)),
            "feasibility": float(broken),
            "complementarity": float(
                duals[0] @ np.abs(np.nan_to_num(surplus)) / (max(abs(objective), floor) + TINY)
            ),
        }
    feasible = broken <= _FEASIBLE and np.isfinite(objective)
    upper = max(proof.upper, objective) if feasible else np.inf
    note = "" if feasible else "The point breaks the constraints, so it proves no upper bound."
    return Certificate(proof.lower, upper, residuals, floor=floor, note=note)


def _in_conflict(problem: Presolved, judge: Judge) -> Array:
    """A mask of the terms, without the hard margin's rows that its witness has no need of."""
    assert judge.overlap is not None
    rows, weights, _ = judge.overlap
    idle = Listed(rows.index, weights)(problem.program.block) == 0
    return problem.merged.sources(problem.statement.of_samples(idle) == 0)


def _with_definitions(problem: Presolved) -> tuple[sp.csr_array, Array]:
    """The equalities, and then those that define variables."""
    qp, defined = problem.stated, problem.defined
    each = sp.eye_array(len(qp.p), format="csr")
    end = len(qp.p) - (problem.atoms.count if problem.atoms else 0)
    rows = sp.csr_array(defined) @ each[: defined.shape[1]] - each[end - len(defined) : end]
    return sp.vstack([qp.A_eq, rows], "csr"), np.append(qp.c_eq, np.zeros(len(defined)))


def _infeasible(problem: Presolved, run: Run, suspects: Any = None) -> QPSolution | None:
    qp = problem.stated
    rows = np.flatnonzero((qp.c > -np.inf) & (True if suspects is None else suspects[: len(qp.c)]))
    A_eq, c_eq = _with_definitions(problem)
    A = sp.vstack([qp.A[rows], A_eq], "csr")
    seconds = run.time_limit - run.seconds
    if (weights := farkas_weights(A, np.append(qp.c[rows], c_eq), len(c_eq), seconds)) is None:
        return None
    witness = np.append(
        np.bincount(rows, weights[: len(rows)], len(qp.c)), weights[len(rows) :][: len(qp.c_eq)]
    )
    labels = [run for panel in qp.panels()[1:] for run in panel.rows]
    used = np.flatnonzero(witness)
    names = joined(
        map(str, [*(name_at(labels, row) for row in used[:ROWS_NAMED]), *used[ROWS_NAMED:]]),
        ROWS_NAMED,
    )
    message = (
        f"No point meets the constraints. These are in conflict: {names}. certificate.witness has "
        "the weights under which they add up to 0 >= 1."
    )
    proof = Certificate(
        np.inf, np.inf, {}, read_only(witness), note="no point meets the constraints"
    )
    return _without_a_point(problem, Status.INFEASIBLE, proof, run, message)


def _unbounded(problem: Presolved, run: Run) -> QPSolution | None:
    """For a QP that has a feasible point. An atom is no line, so with one nothing is sought."""
    qp = problem.stated
    if problem.atoms and problem.atoms.count:
        return None
    level = sp.vstack([_with_definitions(problem)[0], qp.Q])
    seconds = run.time_limit - run.seconds
    if (direction := descent_direction(qp.p, qp.A[qp.c > -np.inf], level, seconds)) is None:
        return None
    proof = Certificate(-np.inf, -np.inf, {}, read_only(direction), note="there is no minimum")
    message = (
        "The objective falls for ever along certificate.witness, and no constraint stops it. Check "
        "the signs of the costs, or bound those variables."
    )
    return _without_a_point(problem, Status.UNBOUNDED, proof, run, message)


def _without_a_point(
    problem: Presolved, status: Status, proof: Certificate, run: Run, message: str
) -> QPSolution:
    return QPSolution(
        problem, status, proof.upper, lambda: (None, None), proof, statistics(run), message, None
    )
