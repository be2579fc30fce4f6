"""From a cvxpy model to a problem, and from the problem's solution back into the model."""

import re
from typing import Any

import cvxpy as cp
import numpy as np
from cvxpy.reductions.solution import Solution as CvxpySolution

from svmqp.builders.cvxpy_models.affine import ROUNDING, quoted, refuse
from svmqp.builders.cvxpy_models.limits import Limit, bound_multipliers, tightest
from svmqp.builders.cvxpy_models.objective import Term, read_objective
from svmqp.builders.cvxpy_models.stacking import stacked
from svmqp.builders.cvxpy_models.unknowns import Unknowns
from svmqp.builders.problems import ExpectedHinge, Problem, SoftMargin
from svmqp.errors import InputError
from svmqp.program.penalties import ElasticNet


class Translation:
    """`problem` has the objective and the constraints of `model`."""

    def __init__(self, model: cp.Problem) -> None:
        for parameter in model.parameters():
            if parameter.value is None:
                raise InputError(f"The Parameter {parameter.name()} has no value; give it one.")
        self.model, self._terms = model, read_objective(model.objective)
        if not self._terms.losses:
            refuse("this objective", "it has no expected_hinge term")
        first, *others = (term.atom for term in self._terms.losses)
        self._unknowns = unknowns = Unknowns(model.variables(), first)
        for other in others:
            unknowns.require_same_plane(other)
        self._l1 = _norm_weight(self._terms.magnitudes, 1, unknowns)
        self._strength = self._l1 + 2 * _norm_weight(self._terms.squares, 2, unknowns)
        if not self._strength:
            refuse("this objective", "it has no penalty, sum_squares(w) or norm1(w), above 0")

        declared = [bound for variable in model.variables() for bound in variable.domain]
        limits = [Limit.of(each, unknowns) for each in (*model.constraints, *declared)]
        self._bounds = [limit for limit in limits if limit.is_bounds]
        self._rows = [limit for limit in limits if not limit.is_bounds]
        try:
            box = tightest(self._bounds, unknowns.d) if self._bounds else None
            self.problem = self._stated(self._rows, box)
        except InputError:
            self._name_the_conflict(limits)
            raise

    def deliver(self, solution: Any) -> None:
        """Set the model's variables, duals, value and status."""
        limits, multipliers = self._rows, solution.multipliers
        if self._bounds:
            limits = limits + self._bounds
            multipliers = multipliers + bound_multipliers(self._bounds, solution)
        pairs = zip(limits, multipliers, strict=True)
        duals = {limit.stated.id: limit.dual_value(values) for limit, values in pairs}
        status = cp.OPTIMAL if solution.status == "optimal" else cp.OPTIMAL_INACCURATE
        values = self._unknowns.values(solution.w, solution.b)
        self.model.unpack(CvxpySolution(status, solution.objective, values, duals, {}))

    def _stated(self, rows: list[Limit], bounds: Any) -> Problem:
        """strength·R(w) + Σ c·loss: in the `lam` form if Σ c = 1, and else in the `C` form."""
        data, labels, weights = stacked(self._terms.losses)
        strength, heaviest = self._strength, weights.max()
        averaged = abs(weights.sum() - 1) <= ROUNDING
        problem = (SoftMargin if data.noise.exact else ExpectedHinge)(
            data,
            labels,
            lam=strength if averaged else None,
            C=None if averaged else heaviest / strength,
            penalty=ElasticNet(self._l1 / strength),
            sample_weight=weights / heaviest,
            bounds=bounds,
            constraints=[limit.as_rows() for limit in rows],
            fit_intercept=self._unknowns.intercept,
        )
        return problem if averaged else problem.scaled(strength)

    def _name_the_conflict(self, limits: list[Limit]) -> None:
        """Bounds have lost their names, so state all as rows, and quote those that are blamed."""
        try:
            self._stated(limits, None)
        except InputError as error:
            message = re.sub(
                r"constraints\[(\d+)\]",
                lambda k: f"({quoted(limits[int(k[1])].stated)})",
                str(error),
            )
            raise InputError(message) from None


def _norm_weight(terms: list[Term], power: int, unknowns: Unknowns) -> float:
    """The k for which the terms add up to k Σ |wⱼ|^power."""
    weights = np.zeros(unknowns.d)
    for term in terms:
        A, offset = unknowns.in_w(term.argument, term.atom)
        counted = term.weights > 0
        if offset[counted].any() or (np.diff(A.indptr)[counted] > 1).any():
            refuse(term.atom, "a penalty must be of w itself, or of a multiple of it")
        weights += term.weights @ abs(A) ** power
    if np.ptp(weights) > ROUNDING * weights.max():
        names = " and ".join(quoted(term.atom) for term in terms)
        refuse(names, "a penalty must weigh every entry of w alike")
    return float(weights.max())
