"""Any convex QP as a problem that svmqp's backends know.

A QP becomes a list of `terms`. `merging` removes its slacks, `statement` sorts what is left into a
penalty, constraints and samples, and each of them can take an answer back.
"""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp

from svmqp.builders.forms.qp import QP
from svmqp.builders.presolve.merging import Merged
from svmqp.builders.presolve.statement import Extras, Statement
from svmqp.builders.presolve.terms import Terms
from svmqp.builders.problems import Problem
from svmqp.data.arrays import Array, Indices, read_only
from svmqp.data.gaussians import Gaussians
from svmqp.display.matrices import Panel, name_at
from svmqp.display.words import MOST_NAMED, counted, joined

# A hard margin of this few variables is left whole, so that every backend knows it for one.
_FEW = 20


class Atoms:
    """Functions of a QP's first variables, which its last `count` variables stand for.

    A plain QP has none. A cvxpy model's are a subclass.
    """

    count = 0

    def extras(self, merged: Terms, width: int) -> Extras:
        """The atoms, at the cost that is left on their variables, over `width` variables."""
        return Extras()

    def values(self, x: Array) -> Any:
        return []


class Presolved(Problem):
    """The QP that was `stated`. Its (w, b) are the variables that are no slacks.

    A cvxpy model has more to say. `defined` gives some late variables in terms of the first, which
    keeps a dense table out of the sparse matrices. After those come the variables of its `atoms`.
    """

    is_compiled = False
    stated: QP
    defined: Array
    atoms: Atoms
    merged: Merged
    statement: Statement

    def __init__(self, qp: QP, defined: Any = None, atoms: Any = None) -> None:
        qp = qp.checked()
        defined = np.zeros((0, 0)) if defined is None else defined
        atoms = atoms or Atoms()
        whole = Terms.of(qp)
        count = atoms.count
        # The variables that tables and atoms are applied to stay, and so do their stand-ins.
        is_small = len(qp.p) <= _FEW and not (qp.p.any() or whole.is_hard[0].any())
        kept = np.ones(len(qp.p), bool)
        kept[defined.shape[1] : len(qp.p) - len(defined) - count] = is_small
        # If the atoms' program can have no other samples, only the atoms' own epigraphs may go.
        for fully in (True, False):
            merged = Merged(whole, kept if fully else kept | ~_beside_last(whole.A, count))
            width = len(merged.columns) - count
            extras = atoms.extras(merged.terms, width - len(defined))
            statement = Statement(_narrowed(merged.terms, width), defined, extras)
            if statement.is_whole or extras.groups:
                break
        if not statement.is_whole:
            atoms.refuse_mixture()
        program = statement.program
        vars(self).update(
            stated=qp,
            defined=defined,
            atoms=atoms,
            merged=merged,
            statement=statement,
            program=program,
            factor=statement.scale,
            data=Gaussians.assemble(program.block.X.stored.matrix, program.block.noise),
        )

    @cached_property
    def limits(self) -> Panel:
        """The rows of A and then of A_eq, as one. So are the multipliers of `lifted`."""
        qp = self.stated
        objective, *panels = qp.panels()
        labels = [run for panel in panels for run in panel.rows]
        A = sp.vstack([qp.A, qp.A_eq], "csr")
        c = np.append(qp.c, qp.c_eq)
        return Panel(("A", "c"), A, "", c, labels, objective.columns)

    @property
    def headline(self) -> str:
        return self.stated.headline

    def _formulation(self) -> list[tuple[str, str]]:
        program = self.program
        left = [
            counted(program.shape[1] + program.intercept, "variable"),
            counted(program.shape[0], "term"),
            counted(program.constraints.count, "constraint"),
        ]
        return [("in", f"{', '.join(left)}, once its slacks are gone")]

    def name_rows(self, rows: Indices) -> str:
        """Some of the `limits`, for a message."""
        return joined((str(name_at(self.limits.rows, row)) for row in rows), MOST_NAMED)

    def completed(self, w: Array, b: float) -> Array:
        """The QP's u, with the best slacks for (w, b)."""
        x = self.statement.point(w, b)
        x = np.append(x, self.atoms.values(x))
        return self.merged.point(x[: len(self.merged.columns)])

    def lifted(self, solution: Any) -> tuple[Array, Array]:
        """The QP's u and its multipliers, from a Solution of this problem or of its like."""
        scale = solution.problem.scale
        # The least that any point can cost is proved by multipliers of 0.
        scale *= solution.certificate.lower > scale * solution.problem.program.least
        mu = np.zeros(0) if solution.mu is None else scale * solution.mu
        size = max(abs(solution.objective), solution.certificate.floor)
        x = self.statement.point(*solution.point)
        alpha = self.statement.multipliers(
            x, scale * solution.alpha, mu, scale * solution.pull, size
        )
        alpha = self.merged.multipliers(alpha)[: len(self.stated.c) + len(self.stated.c_eq)]
        return read_only(self.completed(*solution.point) + 0.0), read_only(alpha + 0.0)


def _beside_last(A: sp.csr_array, count: int) -> Array:
    """A mask of the variables that share a row with one of the last few."""
    return abs(A[:, -count:]).sum(axis=1) @ abs(A) > 0


def _narrowed(terms: Terms, width: int) -> Terms:
    """Without the atoms' variables, which no term has. If none is left, one stands in."""
    A = terms.A
    A = sp.csr_array((A.data, A.indices, A.indptr), (A.shape[0], width or 1))
    return replace(terms, A=A, p=terms.p[:width] if width else np.zeros(1))
