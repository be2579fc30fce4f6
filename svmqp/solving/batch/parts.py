"""Answers to some of a family's problems, and their assembly into a `Batch`."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from svmqp.builders.kernels import model_points
from svmqp.data.arrays import Array, Indices, Matrix
from svmqp.kernels.expansion import Expansion
from svmqp.solving.batch.answers import FIGURES, Batch, Report
from svmqp.solving.batch.family import Family
from svmqp.solving.solution import Status


class Entries(NamedTuple):
    """The non-zeros of a sparse matrix."""

    rows: Indices
    columns: Indices
    values: Array

    def matrix(self, shape: tuple[int, int]) -> sp.csr_array:
        return sp.csr_array((self.values, (self.rows, self.columns)), shape)


class Part(NamedTuple):
    """The answers to these `problems`, which are numbered as in the family.

    `coefficients` has a row for each problem of the family, and a column for each row of the table.
    `planes` is a row of w for each, or with a kernel the models' coefficients of the table's rows.
    Where rows with errors were lifted, it is the one problem's own `Expansion`.
    """

    problems: Indices
    figures: Array
    coefficients: Entries
    planes: Matrix | Entries | Expansion | None
    report: Report | None = None


def assemble(family: Family, parts: Sequence[Part]) -> Batch:
    count = len(family)
    figures = np.zeros(count, FIGURES)
    for part in parts:
        figures[part.problems] = part.figures
    reports = {int(part.problems[0]): part.report for part in parts if part.report}
    coefficients = _joined([part.coefficients for part in parts]).matrix((count, len(family.data)))
    if any(report.status is Status.INFEASIBLE for report in reports.values()):
        return Batch(figures, coefficients, None, None, reports)
    planes: list = [part.planes for part in parts]
    order = np.argsort(np.concatenate([part.problems for part in parts]))
    if isinstance(planes[0], Expansion):
        steps = [planes[k] for k in order]
        return Batch(figures, coefficients, None, Expansion.side_by_side(steps), reports)
    if family.kernel is None:
        if sp.issparse(family.data.mean):
            w = sp.vstack([sp.csr_array(rows) for rows in planes], format="csr")
        else:
            w = np.concatenate(planes)
        return Batch(figures, coefficients, w[order], None, reports)
    problems, rows, values = _joined(planes)
    used = np.flatnonzero(np.bincount(rows if len(rows) else [0]))
    weights = Entries(np.searchsorted(used, rows), problems, values).matrix((len(used), count))
    lengths = np.where(figures["lengths"] > 0, figures["lengths"], 1.0)
    step = Expansion(*model_points(family.kernel, family.data.mean, used), weights, lengths)
    return Batch(figures, coefficients, None, step, reports)


def _joined(parts: Sequence[Entries]) -> Entries:
    return Entries(*map(np.concatenate, zip(*parts, strict=True)))
