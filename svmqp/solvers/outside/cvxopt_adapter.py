"""Hand cvxopt the emitted QP, or the cone program of a chance constraint."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import cvxopt
import numpy as np
from cvxopt import misc

from svmqp.builders.forms.cones import with_cones, without_cones
from svmqp.builders.forms.qp import cvxopt_matrix, primal_qp
from svmqp.program import Program
from svmqp.proof.candidate import Candidate, Listed
from svmqp.solvers.outside.borrowing import borrow_multipliers
from svmqp.solvers.outside.cvxopt_kkt import SchurSolver, as_function
from svmqp.solvers.run import Run

_MAX_STEPS = 100
# The LDL solver is the sturdier one, and it factors all variables and constraints as one matrix.
_LARGEST_LDL_SIDE = 1000


def solve(program: Program, run: Run) -> Iterator[Candidate]:
    block = program.block
    n, d = block.shape
    scale = 1 / (program.alpha_scale * np.median(block.weight))
    qp = primal_qp(program, scale)
    cones = without_cones(qp, n) if program.piecewise_linear else with_cones(program, qp)
    factorisations: list[Any] = [
        SchurSolver(qp.Q, cones.G, np.zeros((0, len(qp.p))), program.intercept + d)
    ]
    if sum(cones.G.shape) <= _LARGEST_LDL_SIDE:
        no_rows = cvxopt.spmatrix([], [], [], (0, len(qp.p)))
        ldl = misc.kkt_ldl(cvxopt_matrix(cones.G), cones.dims, no_rows)
        factorisations.append(partial(ldl, H=cvxopt_matrix(qp.Q)))
    arguments: dict[str, Any] = {
        "P": as_function(qp.Q),
        "G": as_function(cones.G),
        "dims": cones.dims,
    }
    arguments |= {"q": cvxopt_matrix(qp.p), "h": cvxopt_matrix(cones.h)}

    for factorisation in factorisations:
        result = _call(arguments, factorisation, _first_guess(program, run), run)
        if result is None:
            continue
        u, offset = np.ravel(result["x"]), int(program.intercept)
        w, b = u[offset : offset + d], u[:offset].sum()
        a = np.ravel(result["z"])[cones.heads] / (scale * program.alpha_scale * block.weight)
        yield Candidate(w, b, Listed(block.index, a))
        if not program.piecewise_linear or program.box:
            yield borrow_multipliers(program, run)(w, b)


def _first_guess(program: Program, run: Run) -> dict[str, Any] | None:
    if run.start is None:
        return None
    w, b = run.start.w, run.start.b
    slack = np.zeros(0) if program.hard else np.maximum(program.block.shortfall(w, b), 0) + 1
    return {"x": cvxopt.matrix(np.concatenate([[b] * program.intercept, w, slack]))}


def _call(
    arguments: dict[str, Any], factorisation: Callable[..., Any], guess: Any, run: Run
) -> Any:
    """cvxopt's result, or None if it gave up without one."""
    setting_up = guess is None

    def counted(scaling: Any) -> Any:
        """cvxopt has no callback, but it factors once a step, and stops if that fails."""
        nonlocal setting_up
        if not setting_up:
            if run.exhausted:
                raise ArithmeticError
            run.count()
        setting_up = False
        return factorisation(scaling)

    accuracy = max(run.tol / 100, 1e-12)
    options = {
        "show_progress": False,
        "maxiters": _MAX_STEPS,
        "refinement": 1,
        "abstol": 0.0,
        "reltol": accuracy,
        "feastol": max(accuracy, 1e-9),
    }
    try:
        result = cvxopt.solvers.coneqp(
            **arguments, initvals=guess, kktsolver=counted, options=options
        )
    except (ValueError, ArithmeticError) as error:
        run.claim = f"error: {error}"
        return None
    run.claim = result["status"]
    return result
