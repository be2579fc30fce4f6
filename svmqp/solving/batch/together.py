"""Solve a family's small problems in a compiled loop, and prove them in one pass.

This is for exact rows, the penalty ½‖w‖², and a loss that makes a quadratic program.
"""

from __future__ import annotations

import sys
import time

import numpy as np
import scipy.sparse as sp

from svmqp.data.arrays import Array, Indices
from svmqp.proof.many import Costs, ManyBounds, Scored, Segments, bracket_many
from svmqp.proof.rounding import summing_error
from svmqp.records import record
from svmqp.runtime.compiling import compiled
from svmqp.runtime.resources import serial_blas, thread_count, threaded_map
from svmqp.solvers import plan
from svmqp.solvers.reductions.conditioning import magnification
from svmqp.solvers.run import AIM, Run
from svmqp.solvers.smo.many import Answers, Limits, Terms, solve_many
from svmqp.solvers.smo.rounds import Settings
from svmqp.solving.batch.answers import FIGURES, Batch
from svmqp.solving.batch.family import Family, RowTerms
from svmqp.solving.batch.parts import Part
from svmqp.solving.batch.sources import Shared, shared_rows
from svmqp.solving.batch.tasks import Tasks

# With so few rows in all its tasks, a family is solved to this gap, whatever the tolerance. That
# takes no time to speak of, and gives a textbook's example its exact answer.
_FEW_ROWS = 256
_EXACT = 1e-13
# Tasks go to the threads in chunks of at most this many terms, a fraction of a second's work, so
# that Ctrl-C is heard. Fewer terms than the second number are not worth a thread.
_MOST_CHUNK_TERMS = 2**15
_LEAST_CHUNK_TERMS = 2**9


def solve_together(family: Family, run: Run, earlier: Batch | None) -> list[Part]:
    """The problems that were proved. Any others are left out."""
    if (row_terms := family.row_terms()) is None:
        return []
    sizes = family.tasks.sizes * len(row_terms.costs)
    features = family.data.shape[1] if family.kernel is None else None
    small = np.flatnonzero(plan.suits_a_batch(sizes, len(family), features))
    if not len(small):
        return []
    with np.errstate(all="ignore"), serial_blas():
        if (rows := shared_rows(family, family.tasks.take(small))) is None:
            return []
        work = plan.work_in_a_batch(sizes, features)
        solver = _ChunkSolver(family, row_terms, rows, work, run, earlier)
        return list(threaded_map(solver.solve, _chunks(small, sizes[small] * len(family.values))))


def _chunks(tasks: Indices, terms: Indices) -> list[Indices]:
    """Runs of tasks with about equally many terms. Costs differ, so each thread gets four."""
    ends = np.cumsum(terms)
    size = min(max(ends[-1] // (4 * thread_count()), _LEAST_CHUNK_TERMS), _MOST_CHUNK_TERMS)
    return np.split(tasks, np.flatnonzero(np.diff((ends - terms) // size)) + 1)


@record
class _ChunkSolver:
    """What all the chunks share. Arrays of answers have C on their first axis, rising."""

    family: Family
    row_terms: RowTerms
    rows: Shared
    work: Indices
    run: Run
    earlier: Batch | None

    def solve(self, chunk: Indices) -> Part:
        """Solve and prove these tasks at every C."""
        began = time.perf_counter()
        family = self.family
        rows = self.rows
        tasks = family.tasks.take(chunk)
        terms = self._terms(tasks)
        problems = chunk * len(family.values) + family.rising[:, None]
        values = family.values[family.rising, None]
        Cs = values * np.ones(len(chunk))
        if family.name == "lam":
            Cs = 1 / values / Segments(tasks.starts).sum(tasks.weight)

        each = Segments(terms.starts)
        found = Answers.blank(len(values), terms)
        if self.earlier is not None and self.earlier.coefficients.shape[1] == len(family.data):
            cells = each.spread(problems[0]), tasks.rows.repeat(len(self.row_terms.costs))
            found.beta[0] = self._start(terms, each, self.earlier.coefficients[cells])
        self._optimise(terms, Cs, self.work[chunk], found)

        C = each.spread(Cs)
        costs = Costs(terms.y, terms.offset, C * terms.cap, terms.softness / C)
        dual = Scored(
            found.beta, found.scores, rows.lengths[terms.point], rows.rounding, rows.ridge
        )
        bounds = bracket_many(each, costs, self.row_terms.intercept, dual, found.stretch, found.b)
        figures = _figures(bounds, values if family.name == "lam" else 1.0, found)
        figures["seconds"] = (time.perf_counter() - began) / problems.size
        return self._proved(tasks, problems, figures, found)

    def _terms(self, tasks: Tasks) -> Terms:
        (cap, softness), costs, margin, _ = self.row_terms
        count = len(costs)
        y = tasks.y if count == 1 else np.tile([-1.0, 1.0], len(tasks.y))
        target = np.zeros(len(y)) if count == 1 else tasks.y.repeat(2)
        weight = np.outer(tasks.weight, costs).ravel()
        point = self.rows.point[tasks.rows].repeat(count)
        return Terms(
            count * tasks.starts, point, y, margin + y * target, cap * weight, softness / weight
        )

    def _start(self, terms: Terms, each: Segments, coefficients: Array) -> Array:
        """The earlier batch's multipliers, with the heavier sign scaled down until Σβ = 0."""
        alpha = np.maximum(terms.y * coefficients, 0)
        negative, positive = (each.spread(each.sum(alpha * (terms.y == y))) for y in (-1, 1))
        share = np.fmin(np.where(terms.y > 0, negative / positive, positive / negative), 1)
        return terms.y * alpha * (share if self.row_terms.intercept else 1)

    def _optimise(self, terms: Terms, Cs: Array, work: Indices, found: Answers) -> None:
        rows = self.rows
        run = self.run
        loss, _, margin, intercept = self.row_terms
        longest = int(np.diff(terms.starts).max())
        rounding = (rows.rounding + summing_error(longest)) * np.mean(rows.lengths**2) + rows.ridge
        settings = Settings(
            intercept, margin > 0 and not loss.softness, float(rounding), eager=False
        )
        aim = AIM * min(run.tol, _EXACT if len(self.family.tasks.rows) <= _FEW_ROWS else 1)
        rooms = np.empty((2, longest**2))
        limits = Limits(aim, int(min(run.max_iter, sys.maxsize)), work, *rooms)
        each = Segments(terms.starts)
        origin = 0.0
        unit = np.ones(Cs.shape)
        if intercept and settings.stretches:
            weights = (each.sum(terms.cap * (terms.y == y)) for y in (-1, 1))
            origin, unit = magnification(Cs, weights, 2 * rows.lengths.max())
        compiled(solve_many)(rows.source, terms, Cs / unit, settings, limits, found)
        for answer in (found.beta, found.scores):
            answer *= each.spread(unit)
        found.b[:] = origin / found.stretch + unit * found.b

    def _proved(self, tasks: Tasks, problems: Indices, figures: Array, found: Answers) -> Part:
        """A row's coefficient is the sum of its terms', at the scale at which it was proved."""
        family = self.family
        proved = figures["gap"] <= self.run.tol
        by_row = found.beta.reshape(len(problems), len(tasks.rows), -1).sum(axis=2)
        by_row *= Segments(tasks.starts).spread(found.stretch)
        starts = np.append(0, np.tile(tasks.sizes, len(problems)).cumsum())
        layout = by_row.ravel(), np.tile(tasks.rows, len(problems)), starts
        coefficients = sp.csr_array(layout, (problems.size, len(family.data)))[proved.ravel()]
        coefficients.eliminate_zeros()
        coefficients.sort_indices()
        planes = coefficients @ family.data.mean if family.kernel is None else coefficients
        return Part(problems[proved], figures[proved], coefficients, planes)


def _figures(bounds: ManyBounds, scale: Array | float, found: Answers) -> Array:
    figures = np.empty(found.b.shape, FIGURES)
    figures["lower"] = lower = scale * bounds.lower
    figures["upper"] = upper = scale * bounds.upper
    figures["objective"] = scale * bounds.objective
    figures["residuals"] = bounds.residuals
    figures["gap"] = np.where(upper > 0, (upper - lower) / upper, 0.0)
    figures["b"] = found.stretch * found.b
    figures["lengths"] = bounds.length
    figures["iterations"] = found.steps
    return figures
