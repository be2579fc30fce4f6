"""From a cvxpy model to a problem, and from the problem's solution back into the model."""

from typing import Any

import cvxpy as cp
import numpy as np
from cvxpy.reductions.solution import Solution as CvxpySolution
from scipy.optimize import LinearConstraint

from svmqp.builders.cvxpy_models.compiled import Compiled
from svmqp.builders.cvxpy_models.refusal import RefusalError
from svmqp.builders.cvxpy_models.rewriting import Rewriting
from svmqp.builders.problems import ExpectedHinge, Problem, SoftMargin
from svmqp.errors import SvmqpError
from svmqp.program.penalties import ElasticNet

# Weights whose sum is this near to 1 are a mean's.
_ROUNDING = 1e-12
# cvxpy's own value of the answer may lie outside the bounds by this share, through rounding.
_AGREEMENT = 1e-8


class Translation:
    """`problem` has the objective and the constraints of `model`."""

    def __init__(self, model: cp.Problem) -> None:
        self._model: Any = model
        try:
            self._compiled = Compiled(model, Rewriting(model, expand=False))
        except RefusalError:  # the plain hinge goes wherever a line does
            self._compiled = Compiled(model, Rewriting(model, expand=True))
        self.problem = _as_classifier(self._compiled) or self._compiled

    def deliver(self, solution: Any) -> None:
        """Set the model's variables, duals, value and status, and let cvxpy check the value."""
        model = self._model
        sign = -1 if isinstance(model.objective, cp.Maximize) else 1
        if solution.point is None:
            model.unpack(
                CvxpySolution(solution.status.value, sign * solution.objective, {}, {}, {})
            )
            return
        answer = getattr(solution, "answer", None) or self._compiled.lifted(solution)
        found = self._compiled.in_cvxpy(*answer)
        is_optimal = solution.status == "optimal"
        found.status = cp.OPTIMAL if is_optimal else cp.OPTIMAL_INACCURATE
        model.unpack(found)
        proof = solution.certificate
        slack = _AGREEMENT * abs(proof.upper) + _AGREEMENT**0.5 * proof.floor
        if is_optimal and not proof.lower - slack <= sign * model.value <= proof.upper + slack:
            raise SvmqpError(
                f"cvxpy {cp.__version__} values the answer at {model.value:g}, and svmqp at "
                f"{sign * solution.objective:g}, so nothing is proved. Please report this."
            )


def _as_classifier(compiled: Compiled) -> Problem | None:
    """The `SoftMargin` or `ExpectedHinge` that a model of expected hinges states, if there is one.

    It is in the `lam` form if the rows' weights add up to 1, and else in the `C` form.
    """
    atoms: Any = compiled.atoms
    rows = getattr(atoms, "rows", None)
    program = compiled.program
    limits, norms = program.constraints, program.penalty.norms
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
