"""Hand cvxopt the emitted QP, or the cone program of a chance constraint."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import cvxopt
import numpy as np
import scipy.sparse as sp
from cvxopt import misc

from svmqp.builders.forms.cones import with_cones
from svmqp.builders.forms.qp import primal_qp
from svmqp.program import Program
from svmqp.proof.candidate import Candidate, Listed
from svmqp.solvers.outside.borrowing import borrow_multipliers
from svmqp.solvers.run import Run

_MAX_STEPS = 100
# The LDL solver is the sturdier one, and it factors all variables and constraints as one matrix.
_LARGEST_LDL_SIDE = 1000


def solve(program: Program, run: Run) -> Iterator[Candidate]:
    block = program.block
    n, d = block.shape
    scale = 1 / (program.alpha_scale * np.median(block.weight))
    qp = primal_qp(program, scale)
    if not program.hard:  # the slacks make the matrices mostly zeros
        qp = replace(qp, Q=sp.csr_array(qp.Q), A=sp.csr_array(qp.A))
    arguments: dict[str, Any]
    if program.piecewise_linear:
        arguments = qp.to_cvxopt() | {"dims": {"l": len(qp.c), "q": [], "s": []}}
        alpha_at, factorisations = np.arange(n), [misc.kkt_chol2]
    else:
        (arguments, alpha_at), factorisations = with_cones(program, qp), [misc.kkt_chol]
    if sum(arguments["G"].size) <= _LARGEST_LDL_SIDE:
        factorisations.append(misc.kkt_ldl)

    for factorisation in factorisations:
        result = _call(arguments, factorisation, _first_guess(program, run), run)
        if result is None:
            continue
        u, offset = np.ravel(result["x"]), int(program.intercept)
        w, b = u[offset : offset + d], u[:offset].sum()
        a = np.ravel(result["z"])[alpha_at] / (scale * program.alpha_scale * block.weight)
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
    G = arguments["G"]
    factor = factorisation(G, arguments["dims"], cvxopt.spmatrix([], [], [], (0, G.size[1])))
    setting_up = guess is None

    def counted(scaling: Any) -> Any:
        """cvxopt has no callback, but it factors once a step, and stops if that fails."""
        nonlocal setting_up
        if not setting_up:
            if run.exhausted:
                raise ArithmeticError
            run.count()
        setting_up = False
        return factor(scaling, arguments["P"])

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
