"""A rewritten cvxpy model as a QP.

cvxpy compiles it as if for Clarabel. It takes an answer back as if Clarabel had found it, which
gives every variable its value and every constraint its dual.
"""

from types import SimpleNamespace
from typing import Any

import cvxpy as cp
import numpy as np
import scipy.sparse as sp
from cvxpy.reductions.solution import Solution as CvxpySolution

from svmqp.builders.cvxpy_models.atoms import Applied, ModelAtoms
from svmqp.builders.cvxpy_models.refusal import refuse
from svmqp.builders.cvxpy_models.rewriting import Rewriting, StandIn
from svmqp.builders.forms.expected_hinge import HingeLosses
from svmqp.builders.forms.qp import QP
from svmqp.builders.presolve import Presolved
from svmqp.builders.presolve.terms import spelled
from svmqp.data.arrays import Array, Indices
from svmqp.display.words import counted, joined
from svmqp.errors import SvmqpError

# cvxpy's own value of the answer may lie outside the bounds by this share, through rounding.
_AGREEMENT = 1e-8


class Compiled(Presolved):
    """cvxpy's variables are `_basis` times the QP's. `_kept` has its rows, in the QP's order."""

    is_compiled = True
    _model: Any
    _basis: sp.csr_array
    _kept: Indices
    _height: int
    _chain: Any
    _inverse: Any
    _numbered: Any

    def __init__(self, model: cp.Problem, expand: bool) -> None:
        rewriting = Rewriting(model, expand)
        data, chain, inverse = rewriting.problem.get_problem_data(
            cp.CLARABEL, ignore_dpp=True, solver_opts={}
        )
        A = sp.csr_array(data["A"])
        c = data["b"]
        dims = data["dims"]
        if dims.zero + dims.nonneg < len(c):
            refuse("this model", "it has a square inside another atom, which takes a cone")
        vars(self).update(_model=model, _height=len(c), _chain=chain, _inverse=inverse)
        # An answer whose multipliers are their own numbers shows which rows each constraint has.
        vars(self)["_numbered"] = self._inverted(np.zeros(A.shape[1]), np.arange(len(c)) + 0.0)
        basis, first = self._ordered(A, rewriting)
        A = A @ basis
        defined = self._defined(rewriting.tables, A, first)
        applied = self._applied(rewriting.atoms, A, c, defined)

        equalities = np.delete(np.arange(dims.zero), self._numbers(rewriting.probes))
        inequalities = np.arange(dims.zero, len(c))
        vars(self).update(_basis=basis, _kept=np.append(inequalities, equalities))
        Q = basis.T @ data["P"] @ basis if "P" in data else None
        limits = -A[inequalities], -c[inequalities], -A[equalities], -c[equalities]
        qp = QP(Q, data["c"] @ basis, *limits, constant=self._numbered.opt_val)
        super().__init__(qp, defined, ModelAtoms(applied) if applied else None)

    @property
    def headline(self) -> str:
        variables = len(self._model.variables())
        constraints = len(self._model.constraints)
        return (
            f"cvxpy model: {counted(variables, 'variable')}, {counted(constraints, 'constraint')}"
        )

    def name_rows(self, rows: Indices) -> str:
        """The others come from a variable's own bounds, or from an atom in a constraint."""
        stated = enumerate(self._model.constraints)
        places = [k for k, each in stated if np.isin(self._numbers([each]), self._kept[rows]).any()]
        return joined(f"constraints[{place}]" for place in places)

    def deliver(self, solution: Any) -> None:
        """Set the model's variables, duals, value and status, and let cvxpy check the value."""
        model = self._model
        sign = -1 if isinstance(model.objective, cp.Maximize) else 1
        if solution.point is None:
            model.unpack(
                CvxpySolution(solution.status.value, sign * solution.objective, {}, {}, {})
            )
            return
        u, multipliers = getattr(solution, "answer", None) or self.lifted(solution)
        z = np.bincount(self._kept, multipliers, self._height)
        found = self._inverted(self._basis @ u, z + 0.0)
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

    def _defined(self, tables: list[StandIn], A: sp.csr_array, first: int) -> Array:
        """The tables' variables, as a matrix times the `first` variables."""
        parts = [each.what @ self._probed(A, [each])[:, :first].toarray() for each in tables]
        return np.vstack([np.zeros((0, first)), *parts])

    def _applied(
        self, atoms: list[StandIn], A: sp.csr_array, c: Array, defined: Array
    ) -> list[Applied]:
        """The atoms, with their arguments in terms of the first variables."""
        width = A.shape[1] - sum(each.what.size for each in atoms)
        applied = []
        for each in atoms:
            rows = self._numbers(each.probes)
            if (A[rows].indices >= width).any():
                refuse(each.what, "it is applied to a norm or a loss")
            slopes = spelled(A[rows][:, :width], defined)[:, : defined.shape[1]]
            applied.append(Applied(each.what, slopes, -c[rows]))
        return applied

    def _inverted(self, x: Array, z: Array) -> Any:
        answer = SimpleNamespace(status="Solved", obj_val=0, x=x, z=z, solve_time=0, iterations=0)
        return self._chain.invert(answer, self._inverse)

    def _numbers(self, constraints: list[Any]) -> Indices:
        numbers = (np.ravel(self._numbered.dual_vars[each.id], "F") for each in constraints)
        return np.concatenate([[], *numbers]).astype(np.intp)

    def _probed(
        self, A: sp.csr_array, stand_ins: list[StandIn], kind: Any = object
    ) -> sp.csr_array:
        """The coefficients of what those of this kind are applied to."""
        chosen = (each for each in stand_ins if isinstance(each.what, kind))
        return A[self._numbers([probe for each in chosen for probe in each.probes])]

    def _ordered(self, A: sp.csr_array, rewriting: Rewriting) -> tuple[sp.csr_array, int]:
        """The basis, and how many of the QP's first variables the probes use.

        A hinge's w and b come first, and then the norms' entries, each scaled to be a variable
        itself. The stand-ins come last.
        """
        every = rewriting.tables + rewriting.atoms
        scaled = sp.vstack(
            [self._probed(A, every, kind) for kind in (HingeLosses, cp.Pnorm)], "csr"
        )
        last = A[self._numbers([each.marker for each in every])].indices
        wanted = np.append(scaled.indices, self._probed(A, every).indices)
        rank = np.full(A.shape[1], len(wanted))
        np.minimum.at(rank, wanted, np.arange(len(wanted)))
        rank[last] = len(wanted) + 1 + np.arange(len(last))
        scales = np.ones(A.shape[1])
        scales[scaled.indices[::-1]] = 1 / scaled.data[::-1]  # the first to name a variable decides
        scales[last] = 1
        basis = sp.diags_array(scales, format="csr")[:, rank.argsort(kind="stable")]
        return basis, int(np.sum(rank < len(wanted)))
