"""`certify`: how far from optimal anybody's answer is."""

from dataclasses import replace
from typing import Any

import numpy as np

from svmqp.builders.cvxpy_models import as_problem
from svmqp.builders.forms.qp import QP
from svmqp.builders.presolve import Presolved
from svmqp.builders.problems import NuProblem, OneClass, Problem
from svmqp.data.arrays import Array
from svmqp.display.tables import number
from svmqp.errors import InputError
from svmqp.program import Program
from svmqp.proof.bounds import Bounds, bracket
from svmqp.proof.candidate import Candidate
from svmqp.proof.judge import Judge
from svmqp.solvers import registry
from svmqp.solvers.run import Run
from svmqp.solving import general, nu
from svmqp.solving.driver import judge_backend
from svmqp.solving.qp_solution import FEASIBLE
from svmqp.solving.reporting import build_solution, certificate
from svmqp.solving.solution import Certificate

# The lower bound is sought to this gap, so that what `certify` reports is the answer's own.
REFERENCE_TOL = 1e-10
# A hard margin's answer that needs less rescaling than this was meant to be on the margin.
_UNSCALED = 1e-12
# What a solver leaves below 0 in α is at least this many times smaller than the rest.
_OUTWEIGHS = 100


def certify(problem: Any, w: Any, b: Any = 0.0) -> Certificate:
    """The certificate of anybody's answer. For a `QP` that is u, in place of w.

    `upper` is the objective at (w, b); for the hard margin, once it is scaled to be feasible.
    `lower` comes from solving the problem, so the gap is how far from optimal the answer is.
    """
    is_qp = isinstance(problem, QP)
    problem, _ = as_problem(problem)
    program = problem.program
    if isinstance(problem, Presolved):
        u = w if is_qp else problem.completed(*checked_answer(problem, w, b))
        return general.certify(
            problem, u, general.solve(problem, registry.AUTO, Run(REFERENCE_TOL))
        )
    w, b = checked_answer(problem, w, b)
    found = _certified(problem, w, b)
    if not program.explicit and problem.classes is not None and _looks_like_alpha(program, w):
        hint = "w looks like alpha. A kernel's coefficients are alpha times y, with y = -1 or +1."
        return replace(found, note=f"{hint} {found.note}".strip())
    return found


def _looks_like_alpha(program: Program, w: Array) -> bool:
    """Whether the negative class has positive coefficients, beside which none is negative."""
    return bool(w[program.block.y < 0].sum() > _OUTWEIGHS * abs(w[w < 0].sum()))


def _certified(problem: Problem, w: Array, b: float) -> Certificate:
    program = problem.program
    run = Run(REFERENCE_TOL, start=Candidate(w, b))
    if isinstance(problem, NuProblem):
        return nu.certify(problem, w, b, nu.solve(problem, registry.AUTO, run))
    reference = judge_backend(program, registry.choose(program, "auto"), run)
    if reference.overlap is not None:
        return build_solution(problem, reference, run).certificate
    found = judged(program, w, b, reference)
    return replace(certificate(problem, found), note=_note(program, w, found))


def checked_answer(problem: Problem, w: Any, b: Any) -> tuple[Array, float]:
    w, b = problem.checked_point(w, b)
    if b and not (problem.fit_intercept or isinstance(problem, OneClass)):
        raise InputError(f"b is {b:g}, and the problem has fit_intercept=False; pass b=0.")
    return w, b


def judged(program: Program, w: Array, b: float, reference: Judge) -> Bounds:
    """The bounds of (w, b) as it stands, with the multipliers that `reference` has found."""
    assert reference.best is not None
    theirs = reference.best.candidate.moved_to(w, b, program.loss)
    constraints = program.constraints
    with np.errstate(all="ignore"):
        outside = constraints.violation(w)
        if not np.isfinite(w @ w) or outside > FEASIBLE * np.abs(w).max():
            residuals = reference.best.residuals | {"feasibility": outside}
            return replace(reference.best, candidate=theirs, upper=np.inf, residuals=residuals)
        inside = constraints.restored(w)
        found = bracket(program, replace(theirs, w=inside), reference.tol)
        upper = max(found.upper, program.objective(w, b) if (inside != w).any() else 0.0)
    return replace(found, lower=max(found.lower, reference.best.lower), upper=upper)


def _note(program: Program, w: Array, found: Bounds) -> str:
    """Why `upper` is not simply the objective at the answer, if it is not."""
    if not program.hard:
        if found.upper == np.inf and found.residuals["feasibility"]:
            return "w breaks the bounds or the constraints, so it proves no upper bound."
        return ""
    if found.upper == np.inf:
        return "The hyperplane does not separate the classes, so it proves no upper bound."
    closest = np.abs(w).max() / np.abs(found.candidate.w).max()
    if abs(closest - 1) > _UNSCALED:
        return (
            f"The answer was rescaled: its closest row has y(w.x + b) = {number(closest, 12)}, so "
            "(w, b) was divided by that. upper is the objective of the rescaled hyperplane."
        )
    return ""
