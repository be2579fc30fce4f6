"""Solve a QP or a cvxpy model through its presolved program, and judge the answer on the QP itself.

The program's bounds hold for the QP but for the presolve's rounding. So the point is taken back,
its feasibility and objective are worked out again from the user's matrices, and the bounds are
widened by any difference. Witnesses are sought on those matrices too.
"""

from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np
import scipy.sparse as sp

from svmqp.builders.presolve import Presolved
from svmqp.data.arrays import EPS, TINY, Array, as_vector, read_only
from svmqp.proof.farkas import descent_direction, farkas_weights
from svmqp.proof.judge import Judge, Overlap
from svmqp.runtime.resources import serial_blas
from svmqp.solvers.backend import Backend
from svmqp.solvers.run import Run
from svmqp.solving.driver import judge_backend
from svmqp.solving.qp_solution import FEASIBLE, SMALLEST, QPSolution
from svmqp.solving.reporting import build_solution, cause_and_remedy, no_minimum, statistics
from svmqp.solving.solution import Certificate, Status

# Where the objective's parts cancel, the gap is measured against this share of them.
_CANCELLING = 1e-6
# After this many steps with no lower bound, it is time to ask whether there is one.
_PATIENCE = 30
# A point this many times as large as the limits may meet them only through its own rounding.
_REMOTE = 1e7


@serial_blas()
@np.errstate(all="ignore")
def solve(problem: Presolved, backend: Backend, run: Run) -> QPSolution:
    infeasible = cache(partial(_infeasible, problem, run))
    unbounded = cache(partial(_unbounded, problem, run))
    if not problem.statement.has_anchor and (found := infeasible()):
        return found
    judge = judge_backend(
        problem.program, backend, run, lambda: run.iterations > _PATIENCE and unbounded()
    )
    if judge.overlap is not None:
        if found := _infeasible(problem, run, _in_conflict(problem, judge.overlap)):
            return found
        judge.overlap = None
    solution = _lifted(problem, judge, run)
    is_doubtful = solution.objective == np.inf or _is_remote(problem, solution.u)
    if is_doubtful and not run.out_of_time and (found := infeasible()):
        return found
    if solution.status is Status.OPTIMAL or run.out_of_time:
        return solution
    return unbounded() or solution


def certify(problem: Presolved, u: Any, reference: QPSolution) -> Certificate:
    """The bounds of u as it stands, where `reference` has the lower one."""
    u = as_vector(u, "u", len(problem.stated.p), "variable")
    if reference.answer is None:
        return reference.certificate
    proof = replace(reference.certificate, upper=-np.inf)
    return _rechecked(problem, u, reference.answer[1], proof)[1]


def _lifted(problem: Presolved, judge: Judge, run: Run) -> QPSolution:
    """What the program's solution says of models is of no use to a QP, so its message is new."""
    assert judge.best is not None
    inner = build_solution(problem, judge, run)
    u, duals = problem.lifted(inner)
    floor = _floor(problem, u, duals, inner.b)
    objective, proof = _rechecked(problem, u, duals, replace(inner.certificate, floor=floor))
    if objective < np.inf:
        proof = replace(proof, lower=proof.lower - abs(objective - inner.objective))

    status = Status.OPTIMAL
    summary = ""
    if not proof.gap <= run.tol:
        status = Status.INACCURATE
        cause, remedy = cause_and_remedy(run, "Scale the variables alike, or raise tol")
        state = f"at a gap of {proof.gap:.2g}, above tol={run.tol:g}"
        state = state if objective < np.inf else "with no feasible point"
        summary = no_minimum(problem.program, judge.best)
        summary = summary or f"{inner.stats.backend} {cause} {state}. {remedy}."
    outcome = problem, status, objective, inner.by_row, proof, statistics(run), summary
    return QPSolution(*outcome, inner.point, inner.mu, inner.pull, (u, duals))


def _floor(problem: Presolved, u: Array, duals: Array, b: float) -> float:
    """The least that the gap is measured against.

    Either u or the multipliers may have drifted far along a direction that costs nothing, so what
    cancels is taken from the primal objective or the dual one, whichever has less.
    """
    program = problem.program
    primal = np.abs(problem.stated.p * u).sum()
    dual = np.nansum(np.abs(duals * problem.limits.vector))
    of_data = problem.scale * program.gap_floor(np.zeros(program.shape[1]), b)
    return float(of_data + _CANCELLING * min(primal, dual))


def _rechecked(
    problem: Presolved, u: Array, duals: Array, proof: Certificate
) -> tuple[float, Certificate]:
    """u's objective; and `proof`, with an upper bound of at least that and the QP's residuals."""
    qp = problem.stated
    objective = float(u @ (qp.Q @ u / 2 + qp.p) + qp.constant)
    rounding = float(EPS * np.abs(u) @ (abs(qp.Q) @ np.abs(u) + np.abs(qp.p)))
    broken = _violation(problem, u)
    residuals = proof.residuals
    if not (problem.atoms.count or len(problem.defined)):
        lam, nu = np.split(duals, [len(qp.c)])
        forces = np.array([qp.Q @ u, qp.p, -lam @ qp.A, -nu @ qp.A_eq])
        unused = np.nansum(lam * np.abs(qp.A @ u - qp.c))
        residuals = {
            "stationarity": float(np.abs(forces.sum(axis=0)).max() / (np.abs(forces).max() + TINY)),
            "complementarity": float(unused / max(abs(objective), proof.floor, TINY)),
        }
    proof = replace(proof, residuals=residuals | {"feasibility": broken})
    is_credible = problem.statement.has_anchor or not _is_remote(problem, u)
    if broken <= FEASIBLE and np.isfinite(objective) and is_credible:
        return objective, replace(proof, upper=max(proof.upper, objective + rounding))
    note = "The point breaks the constraints, so it proves no upper bound."
    return np.inf, replace(proof, upper=np.inf, note=note)


def _violation(problem: Presolved, u: Array) -> float:
    """The most that u breaks a row by, as a share of the row's size.

    A variable that should be 0 has the rounding of the rows that it was worked out from.
    """
    limits = problem.limits
    excess = limits.vector - limits.matrix @ u
    equalities = slice(len(problem.stated.c), None)
    excess[equalities] = abs(excess[equalities])
    A = abs(limits.matrix)
    sizes = A @ abs(u) + abs(limits.vector) + TINY
    if (excess > FEASIBLE * sizes).any():
        reach = (A.power(-1) * sizes[:, None]).max(axis=0).toarray()
        sizes += A @ (SMALLEST * np.minimum(reach, np.abs(u).max()))
    return float(np.max(excess / sizes, where=excess > 0, initial=0))


def _is_remote(problem: Presolved, u: Array) -> bool:
    """Whether u is so large that its rounding could hide a conflict between the limits."""
    terms = problem.merged.whole
    reach = np.abs(terms.A.data).max(initial=0) * np.abs(u).max()
    return bool(reach > _REMOTE * np.abs(terms.t).max(initial=0))


def _in_conflict(problem: Presolved, overlap: Overlap) -> Array:
    """A mask of the limits, without the hard margin's that its witness has no need of."""
    idle = ~np.isin(problem.program.block.index, overlap.rows.index)
    terms = problem.merged.sources(problem.statement.of_samples(idle) == 0)
    return terms[: len(problem.limits.vector)]


def _definitions(problem: Presolved) -> sp.csr_array:
    """The rows D of the equalities D u = 0, which define variables."""
    defined = problem.defined
    each = sp.eye_array(len(problem.stated.p), format="csr")
    end = each.shape[0] - problem.atoms.count
    return sp.csr_array(defined) @ each[: defined.shape[1]] - each[end - len(defined) : end]


def _infeasible(problem: Presolved, run: Run, suspects: Any = True) -> QPSolution | None:
    limits = problem.limits
    rows = np.flatnonzero((limits.vector > -np.inf) & suspects)
    A = sp.vstack([limits.matrix[rows], _definitions(problem)], "csr")
    c = np.pad(limits.vector[rows], (0, len(problem.defined)))
    signed = np.arange(len(c)) < np.sum(rows < len(problem.stated.c))
    if (weights := farkas_weights(A, c, signed, run.time_limit - run.seconds)) is None:
        return None
    witness = np.bincount(rows, weights[: len(rows)], len(limits.vector))
    message = (
        "No point meets the constraints. These are in conflict: "
        f"{problem.name_rows(np.flatnonzero(witness))}. certificate.witness has the weights under "
        "which they add up to 0 >= 1."
    )
    note = "no point meets the constraints"
    proof = Certificate(np.inf, np.inf, {}, read_only(witness), note=note)
    return _without_a_point(problem, Status.INFEASIBLE, proof, run, message)


def _unbounded(problem: Presolved, run: Run) -> QPSolution | None:
    """That needs a linear cost and a feasible point. An atom is no line, so none may be there."""
    qp = problem.stated
    program = problem.program
    if program.linear is None or problem.atoms.count:
        return None
    start = program.constraints.restored(np.zeros(program.shape[1]))
    if _violation(problem, problem.completed(start, 0.0)) > FEASIBLE:
        return None
    limited = qp.c > -np.inf
    A = sp.vstack([qp.A[limited], qp.A_eq, _definitions(problem), qp.Q])
    rising = np.arange(A.shape[0]) < limited.sum()
    if (direction := descent_direction(qp.p, A, rising, run.time_limit - run.seconds)) is None:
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
