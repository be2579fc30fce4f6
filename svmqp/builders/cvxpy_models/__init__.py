"""Read a cvxpy model as the problem that it states. Only a model's arrival imports cvxpy."""

import sys
from collections.abc import Callable
from typing import Any

from svmqp.builders.forms.qp import QP
from svmqp.builders.presolve import Presolved
from svmqp.builders.problems import Problem
from svmqp.errors import InputError
from svmqp.runtime.resources import serial_blas


def from_cvxpy(model: Any) -> Problem:
    """The svmqp problem whose objective, at every (w, b), is that of a `cvxpy.Problem`.

    The objective is piecewise linear or quadratic, and may add the logistic loss, `expected_hinge`
    and norms of variables. The constraints are piecewise linear. Parameters are read at their
    current values. Anything else raises an InputError that names it. Of `Maximize(f)`, the problem
    minimises -f.
    """
    if not is_model(model):
        raise InputError(f"model must be a cvxpy.Problem, not a {type(model).__name__}.")
    return as_problem(model)[0]


def is_model(value: Any) -> bool:
    return "cvxpy" in sys.modules and isinstance(value, sys.modules["cvxpy"].Problem)


def as_problem(stated: Any) -> tuple[Problem, Callable[[Any], None]]:
    """The problem to solve, and a function that hands its Solution back to a cvxpy model."""
    if isinstance(stated, Problem):
        return stated, lambda solution: None
    if isinstance(stated, QP):
        with serial_blas():
            return as_problem(Presolved(stated))
    if not is_model(stated):
        raise InputError(
            "problem must be built first, as in svmqp.SoftMargin(X, y), or be a QP or a cvxpy "
            f"model, not a {type(stated).__name__}."
        )
    from svmqp.builders.cvxpy_models.translation import translated

    with serial_blas():
        return translated(stated)
