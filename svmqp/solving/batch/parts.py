"""Answers to some of a family's problems, and their assembly into a `Batch`."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from svmqp.builders.kernels import model_points
from svmqp.data.arrays import Array, Indices, Matrix, concatenated
from svmqp.kernels.expansion import Expansion
from svmqp.solving.batch.answers import Batch, Report
from svmqp.solving.batch.family import Family


class Part(NamedTuple):
    """The answers to these `problems`, which are numbered as in the family.

    Each has a row of `coefficients`, with a column for each row of the table. Its row of `planes`
    is its w, or with a kernel its model's coefficients of the table's rows. Where rows with errors
    were lifted, `planes` is the one problem's own `Expansion`.
    """

    problems: Indices
    figures: Array
    coefficients: sp.csr_array
    planes: Matrix | Expansion
    report: Report | None = None


def assemble(family: Family, parts: Sequence[Part]) -> Batch:
    problems, figures, coefficients, planes, _ = zip(*parts, strict=True)
    order = np.argsort(np.concatenate(problems))
    figures = _stacked(figures, order)
    w = None
    step = None
    if isinstance(planes[0], Expansion):
        step = Expansion.side_by_side([planes[k] for k in order])
    elif family.kernel is None:
        w = _stacked(planes, order)
    else:
        weights = _stacked(planes, order)
        used = np.flatnonzero(np.bincount(weights.indices if weights.nnz else [0]))
        lengths = np.where(figures["lengths"] > 0, figures["lengths"], 1.0)
        kernel, points = model_points(family.kernel, family.data.mean, used)
        step = Expansion(kernel, points, weights[:, used].T.tocsr(), lengths)
    reports = {int(part.problems[0]): part.report for part in parts if part.report}
    return Batch(figures, _stacked(coefficients, order), w, step, reports)


def _stacked(rows: Sequence[Any], order: Indices) -> Any:
    """The parts' rows in this order. SciPy's overhead would be much of a small fit's time."""
    whole = concatenated(list(rows)) if len(rows) > 1 else rows[0]
    return whole[order] if (np.diff(order) < 0).any() else whole
