"""From a cvxpy model to a problem, and from the problem's solution back into the model.

cvxpy compiles the rewritten model as if for Clarabel, which gives a QP. It takes the answer back as
if Clarabel had found it, which gives every variable its value and every constraint its dual.
"""

from types import SimpleNamespace
from typing import Any

import cvxpy as cp
import numpy as np
import scipy.sparse as sp
from cvxpy.reductions.solution import Solution as CvxpySolution
from scipy.optimize import LinearConstraint

from svmqp.builders.cvxpy_models.atoms import Applied, Atoms
from svmqp.builders.cvxpy_models.refusal import refuse
from svmqp.builders.cvxpy_models.rewriting import Rewriting
from svmqp.builders.forms.expected_hinge import HingeLosses
from svmqp.builders.forms.qp import QP
from svmqp.builders.presolve import Presolved
from svmqp.builders.presolve.terms import spelled
from svmqp.builders.problems import ExpectedHinge, Problem, SoftMargin
from svmqp.data.arrays import Array, Indices
from svmqp.errors import InputError, SvmqpError
from svmqp.program.penalties import ElasticNet

# Weights whose sum is this near to 1 are a mean's.
_ROUNDING = 1e-12
# cvxpy's own value of the answer may lie outside the bounds by this share, through rounding.
_AGREEMENT = 1e-8


class Translation:
    """`problem` has the objective and the constraints of `model`."""

    def __init__(self, model: cp.Problem) -> None:
        self.model = model
        self._has_hinges = False
        try:
            self._read(Rewriting(model, expand=False))
        except InputError:
            if not self._has_hinges:
                raise
            self._read(Rewriting(model, expand=True))

    def deliver(self, solution: Any) -> Any:
        """Set the model's variables, duals, value and status."""
        sign = -1 if isinstance(self.model.objective, cp.Maximize) else 1
        if solution.point is None:
            self.model.unpack(
                CvxpySolution(solution.status.value, sign * solution.objective, {}, {}, {})
            )
            return solution
        u, duals = getattr(solution, "answer", None) or self._presolved.lifted(solution)
        z = np.zeros(len(self._rows))
        z[self._rows] = np.concatenate(duals[::-1])
        found = self._inverted(self._basis @ u, z)
        found.status = cp.OPTIMAL if solution.status == "optimal" else cp.OPTIMAL_INACCURATE
        self.model.unpack(found)
        proof = solution.certificate
        slack = _AGREEMENT * abs(proof.upper) + _AGREEMENT**0.5 * proof.floor
        if (
            solution.status == "optimal"
            and not proof.lower - slack <= sign * self.model.value <= proof.upper + slack
        ):
            raise SvmqpError(
                f"The model was misread: cvxpy {cp.__version__} values the answer at "
                f"{self.model.value:g}, and svmqp at {sign * solution.objective:g}. Please report this."
            )
        return solution

    def _read(self, rewriting: Rewriting) -> None:
        self._has_hinges = any(isinstance(each.what, HingeLosses) for each in rewriting.atoms)
        data, self._chain, self._inverse = rewriting.problem.get_problem_data(
            cp.CLARABEL, solver_opts={}
        )
        A, c, dims = sp.csr_array(data["A"]), data["b"], data["dims"]
        if dims.zero + dims.nonneg < len(c):
            refuse("this model", "it has a square inside another atom, which takes a cone")
        width = A.shape[1]

        # An answer whose multipliers are their own numbers shows which rows are each probe's.
        numbered = self._inverted(np.zeros(width), np.arange(len(c), dtype=float))
        stand_ins = rewriting.tables + rewriting.atoms
        probes = [
            [np.ravel(numbered.dual_vars[probe.id], "F").astype(np.intp) for probe in each.probes]
            for each in stand_ins
        ]
        self._rows = np.ones(len(c), bool)
        for rows in probes:
            self._rows[np.concatenate(rows)] = False
        arguments = [np.concatenate(rows[:-1]) for rows in probes]
        new = [A[rows[-1]].indices for rows in probes]
        self._basis, first = _basis(A, stand_ins, arguments, new)
        A = sp.csr_array(A @ self._basis)

        # A table's variable is the product's linear part. Its constant part moves to the limits.
        count = len(rewriting.tables)
        own = width - sum(map(len, new))
        tables = [
            (each.what, rows) for each, rows in zip(stand_ins[:count], arguments, strict=False)
        ]
        defined = np.vstack(
            [
                np.zeros((0, first)),
                *(table @ A[rows][:, :first].toarray() for table, rows in tables),
            ]
        )
        shift = np.zeros(width)
        shift[own : own + len(defined)] = np.concatenate(
            [[], *(table @ -c[rows] for table, rows in tables)]
        )
        c = c - A @ shift
        Q = sp.csr_array(self._basis.T @ data.get("P", sp.csr_array((width, width))) @ self._basis)
        p = data["c"] @ self._basis
        constant = numbered.opt_val + shift @ (p + Q @ shift / 2)

        applied = []
        for each, rows in zip(stand_ins[count:], arguments[count:], strict=True):
            if A[rows][:, own + len(defined) :].nnz:
                refuse(each.what, "it is applied to a norm or a loss")
            applied.append(
                Applied(
                    each.what,
                    spelled(A[rows][:, : own + len(defined)], defined)[:, :first],
                    -c[rows],
                )
            )
        atoms = Atoms(applied) if applied else None
        equal = np.arange(len(c)) < dims.zero
        sides = [self._rows & ~equal, self._rows & equal]
        qp = QP(Q, p + Q @ shift, *(part for rows in sides for part in (-A[rows], -c[rows])))
        self._presolved = Presolved(qp, float(constant), defined, atoms)
        self.problem = (
            atoms and atoms.rows and _as_classifier(self._presolved, atoms.rows)
        ) or self._presolved

    def _inverted(self, x: Array, z: Array) -> Any:
        answer = SimpleNamespace(
            status="Solved", obj_val=0.0, x=x, z=z, solve_time=0.0, iterations=0
        )
        return self._chain.invert(answer, self._inverse)


def _basis(
    A: sp.csr_array, stand_ins: list[Any], arguments: list[Indices], new: list[Indices]
) -> tuple[sp.csr_array, int]:
    """(S, k): cvxpy's variables are S times the QP's, of which the probes use the first k.

    A hinge's w and b come first, and then the norms' entries, each scaled to be a variable itself.
    The stand-ins come last.
    """
    width = A.shape[1]
    kinds = [
        (not isinstance(each.what, HingeLosses))
        + (not isinstance(each.what, HingeLosses | cp.Pnorm))
        for each in stand_ins
    ]
    order = np.argsort(kinds, kind="stable")
    used = [A[arguments[k]] for k in order]
    last = np.concatenate([np.zeros(0, np.intp), *new])
    columns = np.concatenate([*(each.indices for each in used), np.arange(width)])
    scales = np.concatenate(
        [
            *(
                each.data if kinds[k] < 2 else each.data**0
                for each, k in zip(used, order, strict=True)
            ),
            np.ones(width),
        ]
    )
    places = np.sort(np.unique(columns, return_index=True)[1])
    places = places[~np.isin(columns[places], last)]
    cells = np.append(columns[places], last), np.arange(width)
    basis = sp.csr_array((np.append(1 / scales[places], np.ones(len(last))), cells), (width, width))
    return basis, int((places < len(columns) - width).sum())


def _as_classifier(presolved: Presolved, rows: Any) -> Problem | None:
    """The `SoftMargin` or `ExpectedHinge` that a model of expected hinges states, if there is one.

    It is in the `lam` form if the rows' weights add up to 1, and else in the `C` form.
    """
    program = presolved.program
    limits, norms = program.constraints, program.penalty.norms
    is_plain = (
        program.shape[1] == rows.data.shape[1] and program.linear is None and not program.constant
    )
    if (
        not (is_plain and norms and np.ndim(sum(norms)) == 0 and sum(norms))
        or not presolved.statement.has_anchor
    ):
        return None
    strength, heaviest = presolved.scale, rows.weights.max()
    averaged = abs(rows.weights.sum() - 1) <= _ROUNDING
    problem = (SoftMargin if rows.data.noise.exact else ExpectedHinge)(
        rows.data,
        rows.labels,
        lam=strength if averaged else None,
        C=None if averaged else heaviest / strength,
        penalty=ElasticNet(norms.l1),
        sample_weight=rows.weights / heaviest,
        bounds=limits.box,
        constraints=[LinearConstraint(limits.G, ub=limits.h)] if limits.count else None,
        fit_intercept=program.intercept,
    )
    return problem if averaged else problem.scaled(strength)
