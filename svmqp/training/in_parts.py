"""Train on a table that is too large for memory, in passes over its parts, on Dask."""

from dataclasses import dataclass
from functools import partial
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from svmqp.data.arrays import Array, Indices
from svmqp.data.covariance import Factor
from svmqp.data.examples import Examples
from svmqp.data.gaussians import exact_rows
from svmqp.data.weights import weighed_classes
from svmqp.io.dataset import Dataset, end_to_end, on_dask
from svmqp.model import Step
from svmqp.model.intervals import extremes, range_of
from svmqp.model.steps import rows_after, values_after
from svmqp.model.steps.population import MAX_ROWS
from svmqp.model.steps.scaling import Scaling, column_moments
from svmqp.runtime.resources import thread_count
from svmqp.solving.batch import Batch
from svmqp.solving.solution import Solution, Status
from svmqp.training.planes import ConflictError, Training
from svmqp.training.preparation import Preparation
from svmqp.training.recipe import Recipe
from svmqp.training.weighing import weights_of

# So few prepared numbers (32 MiB) stay in memory, which saves reading the files on every pass.
_KEPT_CELLS = 2**22


class Measures(NamedTuple):
    """Each feature's weight, mean and deviation, (3, d); its range; class weights; some rows."""

    moments: Array
    ends: Array
    class_weights: Array
    drawn: Examples


def measure(table: Dataset) -> Measures:
    """One pass. Every row is as likely as any other to be drawn."""
    share = MAX_ROWS / table.inventory.rows
    count = table.sizes.shape[1]
    each = partial(_measure, share, count)
    parts = table.parts(range(count)).gather(each, "drawing rows from")
    weight, mean, deviation = np.stack([part.moments for part in parts], axis=1)
    shares = weight / np.where(weight.any(axis=0), weight.sum(axis=0), 1)
    centre = np.sum(shares * mean, axis=0)
    spread = np.sqrt(np.sum(shares * (deviation**2 + (mean - centre) ** 2), axis=0))
    return Measures(
        np.array([weight.sum(axis=0), centre, spread]),
        range_of(np.vstack([part.ends for part in parts])),
        np.sum([part.class_weights for part in parts], axis=0),
        end_to_end([part.drawn for part in parts]),
    )


def train_in_parts(table: Dataset, measures: Measures, recipe: Recipe) -> Training:
    """The scaling and the planes are those of all the rows. Other steps are fitted to the drawn."""
    import dask

    preparation = Preparation(measures.drawn, weights_of(measures.drawn))
    preparation.scaling = Scaling.of(*measures.moments[1:])
    steps, example = preparation.finish(recipe)
    present = None
    totals: Any = measures.class_weights
    costs = totals
    if not recipe.regression:
        present, _, costs = weighed_classes(np.arange(len(totals)), totals, recipe.class_weight)
    prepared = _Prepared(steps, costs / np.where(totals > 0, totals, 1), bool(recipe.noise_scale))
    correlated = isinstance(example.data.noise, Factor) or recipe.deconvolve
    correlated = correlated and prepared.keeps_errors
    pairs = [(0,)] if present is None else combinations(present.tolist(), 2)
    with dask.config.set(num_workers=thread_count()):
        solved = [_solve(table, prepared, pair, recipe, correlated) for pair in pairs]
    names, solutions = zip(*solved, strict=True)
    training = Training.of(Batch.of(solutions), present, recipe, names[0], np.zeros(0, np.int16))
    return training.amended(
        steps=steps, training_range=measures.ends if recipe.regression else None
    )


@dataclass(frozen=True)
class _Prepared:
    """From a part's rows to those that are ready for a problem."""

    steps: tuple[Step, ...]
    class_factors: Array
    keeps_errors: bool

    def __call__(self, rows: Examples) -> Examples:
        weights = self.class_factors[_codes(rows.y)] * weights_of(rows)
        if self.keeps_errors:
            return Examples(rows_after(self.steps, rows.data), rows.y, weights)
        return Examples(exact_rows(values_after(self.steps, rows.data)), rows.y, weights)


def _codes(response: Array) -> Indices:
    """A regression's rows all count as class 0."""
    return response if response.dtype.kind == "i" else np.zeros(len(response), np.intp)


def _measure(share: float, classes: int, rows: Examples) -> Measures:
    values = rows.data.mean
    weights = weights_of(rows)
    moments = np.array([weights @ ~np.isnan(values), *column_moments(values, weights)])
    drawn = np.sort(np.random.default_rng(0).permutation(len(rows))[: int(share * len(rows)) + 1])
    totals = np.bincount(_codes(rows.y), weights, classes).astype(float)
    return Measures(moments, extremes(values), totals, rows[drawn])


def _solve(
    table: Dataset, prepared: _Prepared, pair: tuple[int, ...], recipe: Recipe, correlated: bool
) -> tuple[str, Solution]:
    """The name of the pair's problem, and its solution."""
    import dask

    lengths = table.sizes[:, pair].sum(axis=1)
    d = len(table.inventory.features)
    tasks = table.parts(pair).only(np.flatnonzero(lengths)).changed(prepared).tasks()
    if lengths.sum() * d * (d if correlated else 2) <= _KEPT_CELLS:
        tasks = dask.persist(*tasks)
    weighted = table.weights is not None or bool(recipe.class_weight)
    rows = on_dask(table.inventory, tasks, lengths[lengths > 0], correlated, weighted)
    solution = recipe.solve(recipe.state(rows))
    if solution.status is Status.INFEASIBLE:
        raise ConflictError(pair, np.zeros(0, np.intp))
    return recipe.problem_for(rows.data), solution
