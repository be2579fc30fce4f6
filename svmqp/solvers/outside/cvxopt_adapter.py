"""Hand cvxopt the emitted QP, or the cone program of a chance constraint."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import cvxopt
import numpy as np

from svmqp.builders.forms.cones import with_cones, without_cones
from svmqp.builders.forms.qp import cvxopt_matrix
from svmqp.builders.forms.quadratic import primal_qp
from svmqp.errors import InputError
from svmqp.program import Program
from svmqp.proof.candidate import Candidate
from svmqp.solvers.outside.borrowing import Lender
from svmqp.solvers.outside.cvxopt_kkt import as_function, schur_solver
from svmqp.solvers.run import Run

# cvxopt's own default, which holds unless the user sets a limit.
_USUAL_STEPS = 100
# cvxopt is asked for the first share of tol, and if the certificate needs more, for the second.
_SHARES_OF_TOL = (0.1, 1e-4)
# It breaks down if it is asked for a smaller gap, or a smaller infeasibility, than these.
_FINEST_GAP = 1e-12
_FINEST_FEASIBILITY = 1e-9
# The settings that coneqp reads. It ignores any other in silence.
_OPTIONS = ("abstol", "feastol", "maxiters", "refinement", "reltol", "show_progress")


def solve(program: Program, run: Run) -> Iterator[Candidate]:
    if unknown := set(run.options) - set(_OPTIONS):
        raise InputError(f"cvxopt has no option {unknown.pop()!r}; it has {', '.join(_OPTIONS)}.")
    block = program.block
    lender = Lender(program, run)
    n, d = block.shape
    offset = int(program.intercept)
    scale = 1 / program.typical_cost
    qp = primal_qp(program, scale)
    G, h, dims, heads = without_cones(qp, n) if block.exact else with_cones(program, qp)
    A, c = (np.zeros((0, len(qp.p))), np.zeros(0)) if qp.A_eq is None else (qp.A_eq, qp.c_eq)
    coneqp = partial(
        cvxopt.solvers.coneqp,
        P=as_function(qp.Q),
        q=cvxopt_matrix(qp.p),
        G=as_function(G),
        h=cvxopt_matrix(h),
        dims=dims,
        A=as_function(A),
        b=cvxopt_matrix(c),
    )
    factorisation = schur_solver(qp.Q, G, A, offset + d)
    for share in _SHARES_OF_TOL:
        result = _call(coneqp, factorisation, share * run.tol, run)
        if result is not None:
            u = np.ravel(result["x"])
            alpha = np.ravel(result["z"])[heads] / scale
            yield from lender.candidates(u[offset : offset + d], u[:offset].sum(), alpha)
        if run.exhausted or (run.options and result is not None):
            return


def _call(
    coneqp: Callable[..., Any], factorisation: Callable[..., Any], accuracy: float, run: Run
) -> Any:
    """cvxopt's result, or None if it gave up without one."""
    setting_up = True

    def counted(scaling: Any) -> Any:
        """cvxopt has no callback, but it factors once a step, and stops if that fails."""
        nonlocal setting_up
        if not setting_up:
            if run.exhausted:
                raise ArithmeticError
            run.count(run.backend)
        setting_up = False
        return factorisation(scaling)

    options = {
        "show_progress": False,
        "maxiters": _USUAL_STEPS if run.max_iter == np.inf else int(run.max_iter) + 1,
        "refinement": 1,
        "abstol": 0.0,
        "reltol": max(accuracy, _FINEST_GAP),
        "feastol": max(accuracy, _FINEST_FEASIBILITY),
        **run.options,
    }
    try:
        result = coneqp(kktsolver=counted, options=options)
    except (ValueError, ArithmeticError) as error:
        if "options[" in str(error):
            raise InputError(f"cvxopt refuses options={run.options}: {error}.") from None
        run.claim = f"error: {error}"
        run.stopped = "broke down without an answer"
        return None
    run.claim = result["status"]
    run.stopped = f"ended with the status '{result['status']}'"
    if result["status"] != "optimal":
        at_limit = result["iterations"] >= options["maxiters"]
        limit = f"reached its own limit of {options['maxiters']:,} steps"
        run.stopped = limit if at_limit else "met a singular matrix"
    return result
