"""Train on a table that is too large for memory, in passes over its parts, on Dask."""

from functools import partial
from itertools import combinations
from typing import Any

import numpy as np

from svmqp.data.arrays import TINY, Array, Indices, extremes
from svmqp.data.covariance import Factor
from svmqp.data.examples import Examples
from svmqp.data.gaussians import exact_rows
from svmqp.data.weights import weighed_classes
from svmqp.io.dataset import Dataset, end_to_end, on_dask
from svmqp.model.intervals import range_of
from svmqp.model.steps import rows_after, values_after
from svmqp.model.steps.population import MAX_ROWS
from svmqp.model.steps.scaling import Scaling, column_moments
from svmqp.runtime.resources import thread_count
from svmqp.solving.batch import Batch
from svmqp.solving.solution import Status
from svmqp.training.folds import drawn
from svmqp.training.planes import ConflictError, Training
from svmqp.training.preparation import Preparation
from svmqp.training.recipe import Recipe
from svmqp.training.weighing import weights_of

# So few prepared numbers (32 MiB) stay in memory, which saves reading the files on every pass.
_KEPT_CELLS = 2**22
# Rows on Dask are not listed, since that would take a pass.
_NO_ROWS = np.zeros(0, np.intp)


class InParts:
    """What one pass finds of all the rows, with some `drawn`, each as likely as any other."""

    def __init__(self, table: Dataset) -> None:
        self.table = table
        count = table.sizes.shape[1]
        each = partial(_measure, MAX_ROWS / table.inventory.rows, count)
        parts = table.parts(range(count)).gather(each, "drawing rows from")
        moments, ends, class_weights, samples = zip(*parts, strict=True)
        self.scaling = _pooled(*np.stack(moments, axis=1))
        self.ends = range_of(np.vstack(ends))
        self.class_weights: Any = sum(class_weights)
        self.drawn = end_to_end(samples)

    def train(self, recipe: Recipe) -> Training:
        """The scaling and the planes are those of all the rows. Other steps go by the drawn."""
        import dask

        preparation = Preparation(self.drawn, weights_of(self.drawn))
        preparation.scaling = self.scaling
        steps, example = preparation.finish(recipe)
        classes = None
        costs = totals = self.class_weights
        if not recipe.regression:
            classes, _, costs = weighed_classes(np.arange(len(totals)), totals, recipe.class_weight)
        factors = costs / np.where(totals > 0, totals, 1)

        def prepared(rows: Examples) -> Examples:
            if recipe.noise_scale:
                data = rows_after(steps, rows.data)
            else:
                data = exact_rows(values_after(steps, rows.data))
            return Examples(data, rows.y, factors[_codes(rows.y)] * weights_of(rows))

        mixes_errors = isinstance(example.data.noise, Factor) or recipe.deconvolve
        correlated = mixes_errors and recipe.noise_scale > 0
        table = self.table
        d = len(table.inventory.features)

        def rows_of(pair: tuple[int, ...]) -> Examples:
            """The prepared rows of these classes, on Dask."""
            lengths = table.sizes[:, pair].sum(axis=1)
            tasks = table.parts(pair).only(np.flatnonzero(lengths)).changed(prepared).tasks()
            if lengths.sum() * d * (d if correlated else 2) <= _KEPT_CELLS:
                tasks = dask.persist(*tasks)
            return on_dask(table.inventory, tasks, lengths[lengths > 0], correlated, weighted=True)

        solutions = []
        with dask.config.set(num_workers=thread_count()):
            for pair in [(0,)] if classes is None else combinations(classes.tolist(), 2):
                rows = rows_of(pair)
                solutions.append(recipe.solve(recipe.state(rows)))
                if solutions[-1].status is Status.INFEASIBLE:
                    raise ConflictError(pair, _NO_ROWS)
        problem = recipe.problem_for(rows.data)
        training = Training.of(Batch.of(solutions), classes, recipe, problem, _NO_ROWS)
        ends = self.ends if recipe.regression else None
        return training.amended(steps=steps, training_range=ends)


def _codes(response: Array) -> Indices:
    """A regression's rows all count as class 0."""
    return response if response.dtype.kind == "i" else np.zeros(len(response), np.intp)


def _measure(share: float, classes: int, rows: Examples) -> tuple[Any, Array, Array, Examples]:
    """Each column's weight, mean and deviation; its range; the classes' weights; and some rows."""
    values = rows.data.mean
    weights = weights_of(rows)
    moments = weights @ ~np.isnan(values), *column_moments(values, weights)
    some = np.sort(drawn(len(rows), int(share * len(rows)) + 1))
    return moments, extremes(values), np.bincount(_codes(rows.y), weights, classes), rows[some]


def _pooled(weight: Array, mean: Array, deviation: Array) -> Scaling:
    """From the moments of each part's columns, shape (parts, d)."""
    shares = weight / (weight.sum(axis=0) + TINY)
    centre = np.sum(shares * mean, axis=0)
    variance = np.sum(shares * (deviation**2 + (mean - centre) ** 2), axis=0)
    return Scaling.of(centre, np.sqrt(variance))
