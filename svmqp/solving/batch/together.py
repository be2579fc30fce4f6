"""Solve a family's small problems in a compiled loop, and prove them in one pass.

This is for exact rows, the penalty ½‖w‖², and a loss that makes a quadratic program.
"""

from __future__ import annotations

import time
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from svmqp.builders.kernels import feature_space
from svmqp.data.arrays import EPS, Array, Indices, dense
from svmqp.data.gaussians import Gaussians
from svmqp.kernels.formulas import Formula
from svmqp.kernels.loops import LINEAR, LOOKED_UP, Source
from svmqp.kernels.precomputed import Precomputed
from svmqp.program import Program
from svmqp.proof.many import ManyBounds, Scored, Segments, bracket_many
from svmqp.proof.rounding import relative_gap, summing_error
from svmqp.runtime.compiling import compiled
from svmqp.runtime.resources import serial_blas, thread_count, threaded_map
from svmqp.solvers.run import Run
from svmqp.solvers.smo.many import Answers, Settings, Terms, solve_many
from svmqp.solvers.smo.optimality import AIM
from svmqp.solving.batch.answers import FIGURES, Batch
from svmqp.solving.batch.family import Family
from svmqp.solving.batch.parts import Entries, Part
from svmqp.solving.batch.tasks import Tasks

# A problem of more terms is solved faster on its own, with every core and with shrinking.
_MAX_TERMS = 6144
# Each thread's cache of kernel rows, and its working set's matrix, hold this many values (128 MiB).
_ROOM = 2**24
# The largest table whose whole kernel matrix is computed (288 MiB), or that is made dense.
_MAX_SHARED_ROWS, _MAX_DENSIFIED_CELLS = 6144, 2**22
# A problem uses about this many rows of its kernel matrix, if it has so many.
_TYPICAL_ROWS_USED = 1000
# Storing a kernel value and looking it up cost as much as this many columns do in computing it.
_LOOK_UP_COLUMNS = 60
# A problem is given up, and solved on its own, once its steps have cost about as much as that
# will: this many values read, and this many more for each of its terms.
_PATIENCE, _PATIENCE_PER_TERM = 2 * 10**7, 5 * 10**4
# Tasks go to the threads in chunks of about this many terms, each a fraction of a second's work, so
# that Ctrl-C is heard. Fewer terms than the second number are not worth a thread.
_CHUNK_TERMS, _LEAST_CHUNK_TERMS = 2**15, 2**9


class Rows(NamedTuple):
    """The table as the compiled loop reads it. Row i of the table is the source's point[i].

    `lengths` are the points', and `rounding` and `ridge` are as in `Scored`.
    """

    source: Source
    point: Indices
    lengths: Array
    rounding: float
    ridge: float = 0.0


def solve_together(family: Family, run: Run, earlier: Batch | None) -> list[Part]:
    """The problems that were proved. Any others are left out."""
    if (example := _example(family)) is None:
        return []
    sizes = family.tasks.sizes * _terms_a_row(example)
    small = np.flatnonzero((sizes > 1) & (sizes <= _MAX_TERMS))
    if not len(small):
        return []
    with np.errstate(all="ignore"), serial_blas():
        if (rows := _rows(family, family.tasks.take(small))) is None:
            return []
        lane = _Lane(family, example, rows, run, earlier)
        return list(threaded_map(lane.solve, _chunks(small, sizes[small] * len(family.values))))


def _example(family: Family) -> Program | None:
    """The family's program on two made-up rows, if it is of the kind that is solved here."""
    keywords, noise = family.keywords, family.data.noise
    if family.name is None or any(
        keywords.get(key) is not None for key in ("bounds", "constraints")
    ):
        return None
    X = np.array([[-1.0], [1.0]])
    data = Gaussians(X, copy=False) if noise.exact else Gaussians(X, std=1.0)
    program = family.build(data, X[:, 0], **keywords).program
    return program if program.quadratic is not None and program.ridge_only else None


def _terms_a_row(example: Program) -> int:
    return len(example.block.y) // 2


def _rows(family: Family, tasks: Tasks) -> Rows | None:
    X, (n, d) = family.data.mean, family.data.shape
    if family.kernel is None:
        if sp.issparse(X) and n * d > _MAX_DENSIFIED_CELLS:
            return None
        X = dense(X)
        lengths = np.sqrt(np.einsum("nd,nd->n", X, X))
        return Rows(Source.of(LINEAR, X, X), np.arange(n), lengths, summing_error(d))
    # Rows that are first used together are stored together: those of a class, for instance.
    first_use = np.full(n, len(tasks.rows))
    first_use[tasks.rows[::-1]] = np.arange(len(tasks.rows))[::-1]
    used = first_use < len(tasks.rows)
    count, is_formula = np.count_nonzero(used), isinstance(family.kernel, Formula)
    is_given = isinstance(family.kernel, Precomputed) and not sp.issparse(X)
    if count > _MAX_SHARED_ROWS and not (is_formula or is_given):
        return None
    space = feature_space(family.kernel, X, used)
    if is_given:
        return Rows(Source.of(LOOKED_UP, X, X), np.arange(n), space.lengths, EPS, space.ridge)
    if isinstance(space.kernel, Formula) and not sp.issparse(space.points):
        computed = tasks.sizes @ np.minimum(tasks.sizes, _TYPICAL_ROWS_USED * len(family.values))
        if count > _MAX_SHARED_ROWS or computed * d <= count**2 * (d / 2 + _LOOK_UP_COLUMNS):
            source, rounding = space.kernel.source(space.points)
            return Rows(source, np.arange(n), space.lengths, rounding, space.ridge)
    if count > _MAX_SHARED_ROWS:
        return None
    order = np.argsort(first_use)
    gram, rounding = space.gram(order[:count]), space.value_rounding(doubled=False)
    source = Source.of(LOOKED_UP, gram, gram)
    return Rows(source, np.argsort(order), space.lengths[order], rounding, space.ridge)


def _chunks(tasks: Indices, terms: Indices) -> list[Indices]:
    """Runs of tasks with about equally many terms, and a few runs for each thread."""
    ends = np.cumsum(terms)
    size = min(max(ends[-1] // (4 * thread_count()), _LEAST_CHUNK_TERMS), _CHUNK_TERMS)
    chunk = (ends - terms) // size
    return np.split(tasks, np.flatnonzero(chunk[1:] != chunk[:-1]) + 1) if chunk[-1] else [tasks]


@dataclass(frozen=True, eq=False)
class _Lane:
    family: Family
    example: Program
    rows: Rows
    run: Run
    earlier: Batch | None

    def solve(self, chunk: Indices) -> Part:
        """Arrays here have the values of C along their first axis, in rising order."""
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

        each = Segments(tasks.starts)
        by_row = found.beta.reshape(len(rising), len(tasks.rows), -1).sum(axis=2)
        by_row *= each.spread(np.where(proved, found.stretch, 0))
        value, entry = np.nonzero((by_row != 0) & each.spread(proved))
        owner = problems[value, np.searchsorted(tasks.starts, entry, "right") - 1]
        coefficients = Entries(owner, tasks.rows[entry], by_row[value, entry])
        planes = (found.stretch[..., None] * found.w)[proved] if width else coefficients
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
        patience = _PATIENCE + _PATIENCE_PER_TERM * longest
        return Settings(
            float(shape.cap), float(shape.softness), self.example.intercept,
            stretches=bool(self.example.block.margin > 0 and not shape.softness),
            rounding=float(relative * np.mean(rows.lengths**2) + rows.ridge),
            aim=AIM * self.run.tol,
            max_steps=int(min(self.run.max_iter, patience)),
            max_values=patience,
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
