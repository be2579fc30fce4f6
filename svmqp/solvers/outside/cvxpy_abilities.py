"""Which solvers cvxpy has, and whether one can take a user's own loss and penalty."""

from typing import Any

import cvxpy as cp
from cvxpy.reductions.solvers import defines

from svmqp.errors import InputError
from svmqp.program import Program


def installed() -> dict[str, bool]:
    """The solvers that take a quadratic objective, and whether each also takes cones."""
    found = {}
    for name in defines.INSTALLED_SOLVERS:
        conic = defines.SOLVER_MAP_CONIC.get(name)
        cones = conic is not None and cp.SOC in conic.SUPPORTED_CONSTRAINTS
        if cones or name in defines.SOLVER_MAP_QP:
            found[name] = cones
    return found


def is_expressed(program: Program) -> bool:
    try:
        _own_parts(program)
    except InputError:
        return False
    return True


def has_cones_for(solver: str, program: Program) -> bool:
    """cvxpy is asked to compile the user's own parts, for a single term."""
    if not (parts := _own_parts(program)):
        return True
    try:
        cp.Problem(cp.Minimize(sum(map(cp.sum, parts)))).get_problem_data(solver)
    except (cp.SolverError, cp.DCPError):
        return False
    return True


def _own_parts(program: Program) -> list[Any]:
    parts = []
    if program.loss.quadratic is None:
        parts.append(program.loss.expression(cp.Variable(1)))
    if program.penalty.norms is None:
        parts.append(program.penalty.expression(cp.Variable(program.shape[1])))
    return parts
