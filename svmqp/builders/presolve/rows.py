"""Terms with a cost as the samples of a program, which has one term for each side that costs."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from svmqp.data.arrays import EPS, Array, Indices, Matrix, columns_of, dense, product
from svmqp.data.covariance import Covariance
from svmqp.data.pairs import PairedRows
from svmqp.data.rows import as_rows
from svmqp.data.samples import Block
from svmqp.program import Program
from svmqp.program.losses import Hinge, HuberHinge, Loss
from svmqp.program.losses.mixed import Mixed

# This many rows rule out nearly every column that is not the intercept's.
_FIRST_ROWS = 8


class Costs(NamedTuple):
    """Terms of m = t - X w, with `caps` and `softness` as in `Terms`.

    If there is a `loss`, each costs that times its cap, averaged over its `noise`.
    """

    X: Matrix
    t: Array
    caps: Array
    softness: Array
    noise: Covariance
    loss: Loss | None = None


class Sampled(NamedTuple):
    """A program that has no penalty yet. Its w is the variables `weights`.

    If that leaves one, b is `b_scale` times it. The program's term i comes from `source[i]`,
    whose multiplier gains `share[i]` times its own.
    """

    program: Program
    weights: Indices
    b_scale: float
    source: Indices
    share: Array


def sampled(costs: Costs, may_be_intercept: Array) -> Sampled:
    """Terms of one side and one positive offset are a classifier's, and are scaled to margin 1."""
    X, t, caps, softness, noise, loss = costs
    hard = (caps[:, 1] == np.inf).all() and not softness.any()
    is_classifier = t.min() > 0 and not caps[:, 0].any() and (hard or alike(t))
    is_classifier &= loss is None or t[0] == 1
    scale = 1 / t if is_classifier else np.ones(len(t))

    # Each row is turned so that it has +b. Then the side that a term is on is its class.
    b_column = _constant_column(X, scale, may_be_intercept)
    b_entries = dense(X[:, b_column]).sum(axis=1) * scale
    turned = b_entries < 0
    caps = np.where(turned[:, None], caps[:, ::-1], caps)
    if not caps.any(axis=0).all() and len(b_column):  # b could grow for ever, which is no class
        return sampled(costs, np.zeros_like(may_be_intercept))
    scale = np.where(turned, -scale, scale)
    columns = np.delete(np.arange(X.shape[1]), b_column)
    rows = as_rows(product(columns_of(X, columns), scale[:, None]))

    # Each side that costs is a term of the program.
    source, side = np.nonzero(caps)
    if len(source) == caps.size:
        rows = PairedRows(rows)
    elif not np.array_equal(source, np.arange(len(t))):
        rows = rows.take(source)
        noise = noise.take(source)
    y = 2.0 * side - 1
    cap = caps[source, side] / np.abs(scale[source])
    softness = (softness * scale**2)[source]
    # A term is weighed by its cap, or failing that its curvature. A hard one has neither.
    weight = np.where(cap < np.inf, cap, 1 / np.where(softness, softness, 1))
    C = weight.max()
    block = Block(rows, y, weight / C, noise.on_columns(columns), np.arange(len(y)))
    if not is_classifier:
        block = replace(block, target=(t * scale)[source], margin=0.0)
    loss = loss or _loss(cap / weight, softness * weight)
    program = Program(block, loss, np.inf if hard else C, bool(len(b_column)))
    return Sampled(program, columns, abs(b_entries[0]) or 1.0, source, y * scale[source])


def alike(values: Array) -> bool:
    """Whether numbers that are not negative are equal, but for rounding."""
    return bool(values.max() <= values.min() * (1 + 8 * EPS))


def _loss(caps: Array, softness: Array) -> Loss:
    if not (alike(caps) and alike(softness)):
        return Mixed(caps, softness)
    return HuberHinge(float(caps[0]), float(softness[0])) if softness[0] else Hinge()


def _constant_column(X: Matrix, scale: Array, allowed: Array) -> Indices:
    """The last allowed column whose scaled entries are all of one size; or none."""
    first = np.abs(dense(X[:_FIRST_ROWS]) * scale[:_FIRST_ROWS, None])
    likely = allowed & (first.min(axis=0) > first.max(axis=0) / 2) & (X.shape[1] > 1)
    for column in np.flatnonzero(likely)[::-1, None]:
        if alike(np.abs(dense(X[:, column])[:, 0] * scale)):
            return column
    return np.zeros(0, np.intp)
