"""From a cvxpy model to the problem that it states."""

from collections.abc import Callable
from typing import Any

import cvxpy as cp
import numpy as np
from scipy.optimize import LinearConstraint

from svmqp.builders.cvxpy_models.compiled import Compiled
from svmqp.builders.cvxpy_models.refusal import RefusalError
from svmqp.builders.problems import ExpectedHinge, Problem, SoftMargin
from svmqp.program.penalties import ElasticNet

# Weights whose sum is this near to 1 are a mean's.
_ROUNDING = 1e-12


def translated(model: cp.Problem) -> tuple[Problem, Callable[[Any], None]]:
    """The problem, and a function that hands its Solution back to the model."""
    try:
        compiled = Compiled(model, expand=False)
    except RefusalError:  # the plain hinge goes wherever a line does
        compiled = Compiled(model, expand=True)
    return _as_classifier(compiled) or compiled, compiled.deliver


def _as_classifier(compiled: Compiled) -> Problem | None:
    """The `SoftMargin` or `ExpectedHinge` that a model of expected hinges states, if there is one.

    It is in the `lam` form if the rows' weights add up to 1, and else in the `C` form.
    """
    atoms: Any = compiled.atoms
    rows = getattr(atoms, "rows", None)
    program = compiled.program
    limits = program.constraints
    norms = program.penalty.norms
    if rows is None or norms is None or np.ndim(sum(norms)) or len(program.free):
        return None
    has_more = program.shape[1] > rows.data.shape[1] or program.least
    if has_more or not compiled.statement.has_anchor:
        return None
    strength = compiled.scale
    heaviest = atoms.weights.max()
    averaged = abs(atoms.weights.sum() - 1) <= _ROUNDING
    problem = (SoftMargin if rows.data.noise.exact else ExpectedHinge)(
        rows.data,
        rows.classes[(rows.y > 0).astype(int)],
        lam=strength if averaged else None,
        C=None if averaged else heaviest / strength,
        penalty=ElasticNet(norms.l1),
        sample_weight=atoms.weights / heaviest,
        bounds=limits.box,
        constraints=[LinearConstraint(limits.G, ub=limits.h)] if limits.count else None,
        fit_intercept=program.intercept,
    )
    return problem if averaged else problem.scaled(strength)
