"""svmqp train on more rows than fit in memory: count, measure, solve, and score, each by passes."""

from argparse import Namespace
from collections import Counter
from dataclasses import dataclass, replace
from functools import partial, reduce
from itertools import combinations
from operator import add, attrgetter
from pathlib import Path
from typing import Any, NamedTuple

import dask
import numpy as np
import pandas as pd

from svmqp.cli.classes import Classes, tally_of
from svmqp.cli.cluster import Collection, opened
from svmqp.cli.columns import choose_columns, label_column
from svmqp.cli.fitting import not_separable, recipe_from
from svmqp.cli.report import Outcome
from svmqp.cli.selection import Inventory, Selection
from svmqp.data.arrays import Array, Indices
from svmqp.data.gaussians import Gaussians
from svmqp.data.lazy.tasks import lazy_gaussians, stacked
from svmqp.data.tables.reading import Survey, read_gaussians, survey
from svmqp.data.weights import weighed_classes
from svmqp.errors import InputError
from svmqp.io.table import Table
from svmqp.model import Model, Step
from svmqp.model.steps.population import MAX_ROWS
from svmqp.model.steps.scaling import Scaling, column_moments
from svmqp.solving.solution import Solution
from svmqp.training import Recipe, Training, prepare

# So few prepared numbers stay in memory, which saves reading the files on every pass.
_KEPT_CELLS = 2**22


class Measures(NamedTuple):
    """Of one part: each feature's weight, mean and deviation, (3, d); and a few of its rows."""

    survey: Survey
    moments: Array
    class_weights: Array
    drawn: pd.DataFrame
    drawn_weights: Array


class Rows(NamedTuple):
    data: Gaussians
    codes: Indices
    weights: Array


@dataclass(frozen=True)
class Reader:
    """From a part's table to rows that are ready for a problem."""

    selection: Selection
    missing_error: Array
    steps: tuple[Step, ...] = ()
    class_factors: Array | None = None

    def __call__(self, table: Table) -> Rows:
        table, codes = self.selection.labelled(table)
        pairing = self.selection.columns.pairing
        data = read_gaussians(self.selection.frame(table), pairing, self.missing_error)
        weights = _weights(self.selection, table)
        if self.class_factors is not None:
            weights = weights * self.class_factors[codes]
        return Rows(reduce(lambda rows, step: step(rows), self.steps, data), codes, weights)


def train_in_parts(files: list[Path], options: Namespace) -> Outcome:
    if options.cv or options.tune or options.kernel in ("rbf", "poly"):
        raise InputError("--cv, --tune and --kernel need the rows in memory; give them one file.")
    with opened(files, options) as collection:
        label = label_column(collection.sample, options)
        tallies = collection.gather(partial(_tally, label), "counting the labels in", [label])
        classes = Classes.choose(sum(tallies, Counter()), options.classes)
        classes.require_trainable(f"Column {label!r}")
        chosen = Selection(classes, choose_columns(collection.sample, label, classes, options))

        measure = partial(_measure, chosen, MAX_ROWS / sum(classes.counts))
        measures = collection.gather(measure, "measuring", chosen.columns.read)
        found = reduce(add, (part.survey for part in measures))
        selection, inventory, largest = chosen.settled(found, collection.sample.notes)
        recipe, raw = recipe_from(options, inventory), Reader(selection, largest)
        kept = np.isin(chosen.columns.pairing.features, inventory.features)
        totals = np.sum([part.class_weights for part in measures], axis=0)
        present, _, costs = weighed_classes(np.arange(len(totals)), totals, recipe.class_weight)
        factors = costs / np.where(totals > 0, totals, 1) if options.balanced else None
        reader = replace(raw, steps=_steps(raw, measures, kept, recipe), class_factors=factors)

        sizes = np.array([replace(classes, tally=tally).counts for tally in tallies])
        solutions = tuple(
            _solve_pair(collection, reader, sizes, pair, recipe, inventory)
            for pair in combinations(present.tolist(), 2)
        )
        fitted = Training.of(solutions, present, reader.steps)
        score = partial(_count_right, raw, fitted.model)
        right = sum(collection.gather(score, "scoring", selection.columns.read))
    return Outcome(inventory, recipe, fitted, right / sizes.sum(), {})


def _tally(label: str, table: Table) -> Counter[str]:
    return tally_of(table.text(label))


def _weights(selection: Selection, table: Table) -> Array:
    weights = selection.weights(table)
    return np.ones(len(table)) if weights is None else weights


def _measure(selection: Selection, share: float, table: Table) -> Measures:
    table, codes = selection.labelled(table)
    frame, weights = selection.frame(table), _weights(selection, table)
    pairing = selection.columns.pairing
    found, values = survey(frame, pairing), frame[list(pairing.features)].to_numpy()
    moments = np.array([weights @ ~np.isnan(values), *column_moments(values, weights)])
    drawn = np.sort(np.random.default_rng(0).permutation(len(table))[: int(share * len(table)) + 1])
    totals = np.bincount(codes, weights, len(selection.classes.names)).astype(float)
    return Measures(found, moments, totals, frame.iloc[drawn], weights[drawn])


def _steps(raw: Reader, measures: list[Measures], kept: Any, recipe: Recipe) -> tuple[Step, ...]:
    """The scaling is that of all the rows. The population is fitted to the few that were drawn."""
    frame = pd.concat(part.drawn for part in measures)
    drawn = read_gaussians(frame, raw.selection.columns.pairing, raw.missing_error)
    weights = np.concatenate([part.drawn_weights for part in measures])
    if not recipe.scale:
        return prepare(drawn, recipe, weights)[0]
    weight, mean, deviation = np.stack([part.moments[:, kept] for part in measures], axis=1)
    share = weight / np.where(weight.any(axis=0), weight.sum(axis=0), 1)
    centre = np.sum(share * mean, axis=0)
    scaling = Scaling.of(centre, np.sum(share * (deviation**2 + (mean - centre) ** 2), 0) ** 0.5)
    return scaling, *prepare(scaling(drawn), replace(recipe, scale=False), weights)[0]


def _solve_pair(
    collection: Collection,
    reader: Reader,
    sizes: Array,
    pair: tuple[int, int],
    recipe: Recipe,
    inventory: Inventory,
) -> Solution:
    """`sizes` counts each part's rows of each class."""
    selection = replace(reader.selection, classes=inventory.classes.only(pair))
    used = np.flatnonzero(sizes[:, pair].sum(axis=1))
    collection = replace(collection, parts=[collection.parts[k] for k in used])
    tasks = collection.tasks(replace(reader, selection=selection), selection.columns.read)
    lengths, d = sizes[used][:, pair].sum(axis=1).tolist(), len(inventory.features)
    uncertain = bool(inventory.uncertain or inventory.missing_values)
    correlated = uncertain and bool(recipe.deconvolve or selection.columns.pairing.correlations)
    if sum(lengths) * d * (d if correlated else 2) <= _KEPT_CELLS:
        tasks = dask.persist(*tasks)
    blocks = [task.data for task in tasks]
    data = lazy_gaussians(blocks, lengths, d, uncertain=uncertain, correlated=correlated)
    weighted = selection.columns.weights or recipe.class_weight
    weights = stacked(tasks, attrgetter("weights"), lengths) if weighted else None
    problem = recipe.state(data, stacked(tasks, attrgetter("codes"), lengths, dtype=int), weights)
    solution = recipe.solve(problem)
    if solution.status == "infeasible":
        raise not_separable({inventory.classes.names[code]: [] for code in pair})
    return solution


def _count_right(raw: Reader, model: Model, table: Table) -> int:
    rows = raw(table)
    return int(np.sum(model.predict(rows.data) == rows.codes))
