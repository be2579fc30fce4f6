"""Solve a family's small problems in a compiled loop, and prove them in one pass.

This is for exact rows, the penalty ½‖w‖², and a loss that makes a quadratic program.
"""

from __future__ import annotations

import sys
import time
from dataclasses import dataclass

import numpy as np

from svmqp.data.arrays import Array, Indices, Matrix
from svmqp.data.gaussians import Gaussians
from svmqp.kernels.loops import LINEAR
from svmqp.program import Program
from svmqp.proof.many import ManyBounds, Scored, Segments, bracket_many
from svmqp.proof.rounding import relative_gap, summing_error
from svmqp.runtime.compiling import compiled
from svmqp.runtime.resources import serial_blas, thread_count, threaded_map
from svmqp.solvers.run import Run
from svmqp.solvers.smo.compiled_rounds import Settings
from svmqp.solvers.smo.many import Answers, Terms, solve_many
from svmqp.solvers.smo.optimality import AIM
from svmqp.solving.batch.answers import FIGURES, Batch
from svmqp.solving.batch.family import Family
from svmqp.solving.batch.parts import Entries, Part
from svmqp.solving.batch.sources import Shared, shared_rows
from svmqp.solving.batch.tasks import Tasks

# A problem of more terms is solved faster on its own, with every core and with shrinking.
_MAX_TERMS = 6144
# The same for a batch of one linear problem, which an interior-point method solves so quickly.
_MAX_LONE_LINEAR_TERMS = 1500
# Each thread's cache of kernel rows, and its working set's matrix, hold this many values (128 MiB).
_ROOM = 2**24
# With so few rows in all its tasks, a family is solved to this gap, whatever the tolerance. That
# takes no time to speak of, and gives a textbook's example its exact answer.
_FEW_ROWS, _EXACT = 256, 1e-13
# The loop gives a problem up once it has cost about as much as solving it singly will. Every
# problem is allowed this much work, which is 3 ms.
_PATIENCE = 7 * 10**6
# Each term adds to that allowance. A linear one also adds d² for its share of a Newton step, but
# never more in all than a kernel's term.
_KERNEL_PATIENCE, _LINEAR_PATIENCE = 10**5, 2000
# Tasks go to the threads in chunks of about this many terms, each a fraction of a second's work, so
# that Ctrl-C is heard. Fewer terms than the second number are not worth a thread.
_CHUNK_TERMS, _LEAST_CHUNK_TERMS = 2**15, 2**9
# Chunks differ in cost, and with several each the threads end at about the same time.
_CHUNKS_A_THREAD = 4


def solve_together(family: Family, run: Run, earlier: Batch | None) -> list[Part]:
    """The problems that were proved. Any others are left out."""
    if (example := _example(family)) is None:
        return []
    sizes = family.tasks.sizes * _terms_a_row(example)
    most = _MAX_LONE_LINEAR_TERMS if family.kernel is None and len(family) == 1 else _MAX_TERMS
    small = np.flatnonzero((sizes > 1) & (sizes <= most))
    if not len(small):
        return []
    with np.errstate(all="ignore"), serial_blas():
        if (rows := shared_rows(family, family.tasks.take(small))) is None:
            return []
        solver = _ChunkSolver(family, example, rows, run, earlier)
        return list(threaded_map(solver.solve, _chunks(small, sizes[small] * len(family.values))))


def _example(family: Family) -> Program | None:
    """The family's program on two made-up rows, if it is of the kind that is solved here."""
    if family.name is None or not family.plain_weights:
        return None
    X = np.array([[-1.0], [1.0]])
    data = Gaussians(X, copy=False) if family.data.noise.exact else Gaussians(X, std=1.0)
    program = family.build(data, X[:, 0], **family.keywords).program
    return program if program.quadratic is not None and program.ridge_only else None


def _terms_a_row(example: Program) -> int:
    return len(example.block.y) // 2


def _chunks(tasks: Indices, terms: Indices) -> list[Indices]:
    """Runs of tasks with about equally many terms, and a few runs for each thread."""
    ends = np.cumsum(terms)
    size = min(
        max(ends[-1] // (_CHUNKS_A_THREAD * thread_count()), _LEAST_CHUNK_TERMS), _CHUNK_TERMS
    )
    chunk = (ends - terms) // size
    return np.split(tasks, np.flatnonzero(chunk[1:] != chunk[:-1]) + 1) if chunk[-1] else [tasks]


@dataclass(frozen=True, eq=False)
class _ChunkSolver:
    """What all the chunks share. `example` supplies the loss, and the terms that a row makes."""

    family: Family
    example: Program
    rows: Shared
    run: Run
    earlier: Batch | None

    def solve(self, chunk: Indices) -> Part:
        """Solve and prove these tasks at every C. Arrays have C on their first axis, rising."""
        began, family, rows, example = time.perf_counter(), self.family, self.rows, self.example
        tasks, rising = family.tasks.take(chunk), family.rising
        terms, problems = self._terms(tasks), chunk * len(rising) + rising[:, None]
        each, values = Segments(terms.starts), family.values[rising, None]
        Cs, scale = values * np.ones(len(chunk)), np.ones_like(values)
        if family.name == "lam":
            Cs, scale = 1 / values / Segments(tasks.starts).sum(tasks.weight), values

        width = rows.source.left.shape[1] * (rows.source.kind == LINEAR)
        found = Answers.blank(len(rising), terms, width)
        if self.earlier is not None and self.earlier.coefficients.shape[1] == len(family.data):
            found.beta[0] = self._start(terms, each.spread(problems[0]), tasks)
        longest = int(np.diff(terms.starts).max())
        rooms = np.empty((2, min(longest**2, _ROOM)))
        compiled(solve_many)(rows.source, terms, Cs, self._settings(longest), found, *rooms)

        dual = Scored(
            found.beta, found.scores, rows.lengths[terms.point], rows.rounding, rows.ridge
        )
        bounds = bracket_many(
            example.loss, example.intercept, each, terms.y, terms.offset,
            each.spread(Cs) * terms.weight, dual, found.stretch, found.b,
        )  # fmt: skip
        figures = _figures(bounds, scale, found, (time.perf_counter() - began) / problems.size)
        proved = figures["gap"] <= self.run.tol

        # A row's coefficient is the sum of its terms', at the scale at which it was proved.
        each = Segments(tasks.starts)
        by_row = found.beta.reshape(len(rising), len(tasks.rows), -1).sum(axis=2)
        by_row *= each.spread(np.where(proved, found.stretch, 0))
        value, entry = np.nonzero((by_row != 0) & each.spread(proved))
        owner = problems[value, np.searchsorted(tasks.starts, entry, "right") - 1]
        coefficients = Entries(owner, tasks.rows[entry], by_row[value, entry])
        planes: Matrix | Entries = coefficients
        if width:
            planes = (found.stretch[..., None] * found.w)[proved]
        elif family.kernel is None:
            planes = coefficients.matrix((len(family), len(family.data)))[problems[proved]]
            planes = planes @ family.data.mean
        return Part(problems[proved], figures[proved], coefficients, planes)

    def _terms(self, tasks: Tasks) -> Terms:
        point, block = self.rows.point[tasks.rows], self.example.block
        if _terms_a_row(self.example) == 1:
            offset = np.full(len(point), block.margin)
            return Terms(np.ascontiguousarray(tasks.starts), point, tasks.y, offset, tasks.weight)
        y, weight = np.tile(block.y[:2], len(point)), np.outer(tasks.weight, block.weight[:2])
        offset = block.margin + y * tasks.y.repeat(2)
        return Terms(2 * tasks.starts, point.repeat(2), y, offset, weight.ravel())

    def _start(self, terms: Terms, problems: Indices, tasks: Tasks) -> Array:
        """The earlier batch's multipliers, with the heavier sign scaled down until Σβ = 0."""
        assert self.earlier is not None
        rows, each = tasks.rows.repeat(_terms_a_row(self.example)), Segments(terms.starts)
        alpha = np.maximum(terms.y * self.earlier.coefficients[problems, rows], 0)
        negative, positive = (each.spread(each.sum(alpha * (terms.y == y))) for y in (-1, 1))
        share = np.fmin(np.where(terms.y > 0, negative / positive, positive / negative), 1)
        return terms.y * alpha * (share if self.example.intercept else 1)

    def _settings(self, longest: int) -> Settings:
        rows, shape = self.rows, self.example.quadratic
        assert shape is not None
        relative = rows.rounding + summing_error(longest)
        a_term = _KERNEL_PATIENCE
        if self.family.kernel is None:
            a_term = min(a_term, _LINEAR_PATIENCE + self.family.data.shape[1] ** 2)
        return Settings(
            float(shape.cap), float(shape.softness), self.example.intercept,
            stretches=bool(self.example.block.margin > 0 and not shape.softness),
            rounding=float(relative * np.mean(rows.lengths**2) + rows.ridge),
            aim=AIM * min(self.run.tol, _EXACT if len(self.family.tasks.rows) <= _FEW_ROWS else 1),
            max_steps=int(min(self.run.max_iter, sys.maxsize)),
            patience=_PATIENCE,
            patience_a_term=a_term,
        )  # fmt: skip


def _figures(bounds: ManyBounds, scale: Array, found: Answers, seconds: float) -> Array:
    figures = np.empty(found.b.shape, FIGURES)
    for name in ("lower", "upper", "objective"):
        figures[name] = scale * getattr(bounds, name)
    for name, residual in bounds.residuals.items():
        figures[name] = residual
    pairs = (figures[name].ravel().tolist() for name in ("lower", "upper"))
    figures["gap"] = np.reshape(list(map(relative_gap, *pairs)), figures.shape)
    figures["b"], figures["lengths"] = found.stretch * found.b, bounds.length
    figures["iterations"], figures["seconds"] = found.steps, seconds
    return figures
