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
    """The non-zeros of a sparse matrix, which has a row for each problem."""

    problems: Indices
    columns: Indices
    values: Array


class Part(NamedTuple):
    """The answers to these `problems`, which are numbered as in the family.

    `planes` is a row of w for each, or with a kernel the models' coefficients of the table's rows.
    Where rows with errors were lifted, it is the one problem's own `Expansion`.
    """

    problems: Indices
    figures: Array
    coefficients: Entries
    planes: Matrix | Entries | Expansion | None
    report: Report | None = None


def assemble(family: Family, parts: Sequence[Part]) -> Batch:
    count, n = len(family), len(family.data)
    figures = np.zeros(count, FIGURES)
    for part in parts:
        figures[part.problems] = part.figures
    reports = {int(part.problems[0]): part.report for part in parts if part.report}
    coefficients = _matrix(_joined([part.coefficients for part in parts]), (count, n))
    if any(report.status is Status.INFEASIBLE for report in reports.values()):
        return Batch(figures, coefficients, None, None, reports)
    planes: list = [part.planes for part in parts]
    if isinstance(planes[0], Expansion):
        steps = [planes[k] for k in np.argsort([part.problems[0] for part in parts])]
        return Batch(figures, coefficients, None, Expansion.side_by_side(steps), reports)
    if family.kernel is None:
        order = np.argsort(np.concatenate([part.problems for part in parts]))
        if sp.issparse(family.data.mean):
            w = sp.vstack([sp.csr_array(rows) for rows in planes], format="csr")
        else:
            w = np.concatenate(planes)
        return Batch(figures, coefficients, w[order], None, reports)
    problems, rows, values = _joined(planes)
    held = np.zeros(n, bool)
    held[rows if len(rows) else 0] = True
    used, places = np.flatnonzero(held), np.cumsum(held) - 1
    weights = _matrix(Entries(places[rows], problems, values), (len(used), count))
    lengths = np.where(figures["lengths"] > 0, figures["lengths"], 1.0)
    step = Expansion(*model_points(family.kernel, family.data.mean, used), weights, lengths)
    return Batch(figures, coefficients, None, step, reports)


def _joined(parts: Sequence[Entries]) -> Entries:
    return Entries(*map(np.concatenate, zip(*parts, strict=True)))


def _matrix(entries: Entries, shape: tuple[int, int]) -> sp.csr_array:
    """The entries are distinct, so this skips the slower way through SciPy's COO format."""
    order = np.argsort(entries.problems * shape[1] + entries.columns)
    starts = np.searchsorted(entries.problems[order], np.arange(shape[0] + 1))
    return sp.csr_array((entries.values[order], entries.columns[order], starts), shape)
