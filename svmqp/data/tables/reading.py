"""Read a table's rows as means and covariances, in a way that is already decided."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from svmqp.data.arrays import Array, Mask, read_only
from svmqp.data.covariance import Covariance, Diagonal, no_errors
from svmqp.data.error_forms import structure
from svmqp.data.samples import Sums
from svmqp.data.tables import stand_ins
from svmqp.data.tables.pairing import Pairing
from svmqp.data.tables.schema import Schema
from svmqp.data.tables.spellings import Spelling, split_unit, underscored
from svmqp.data.tables.table import IF_A_GAP, Table
from svmqp.data.tables.units import PERCENT, conversion
from svmqp.errors import InputError
from svmqp.runtime.resources import require_room, threaded_map

# Sums of squares overflow not far past this.
_LARGEST = 1e150
# Columns are laid side by side in blocks of this many cells, which stay in the processor's cache.
_BLOCK_CELLS, _LEAST_BLOCK_ROWS = 2**17, 256


@dataclass(frozen=True)
class Tally(Sums):
    """What reading met, by column. The tallies of a table's parts add up."""

    missing_values: Counter[str] = field(default_factory=Counter)
    missing_errors: Counter[str] = field(default_factory=Counter)  # of values that are present
    stand_ins: Counter[tuple[str, float]] = field(default_factory=Counter)
    unseen: Counter[str] = field(default_factory=Counter)  # text that is none of the categories


class Columns(NamedTuple):
    """Each feature's values and standard deviations, with NaN where one is missing."""

    values: dict[str, Array]
    deviations: dict[str, Array]
    tally: Tally


class Reading(NamedTuple):
    mean: Array
    noise: Covariance
    tally: Tally


@dataclass(frozen=True)
class Reader:
    """`missing_errors` has the error that a feature's value gets where its own is missing."""

    pairing: Pairing
    schema: Schema = field(default_factory=Schema)
    missing_errors: Mapping[str, float] = field(default_factory=dict)

    @property
    def names(self) -> tuple[str, ...]:
        """The features, with one for each value of a text column."""
        return tuple(name for column in self.pairing.features for name in self.schema.coded(column))

    def __call__(self, table: Table) -> Reading:
        values, deviations, tally = self.columns(table)
        mean = _side_by_side(list(values.values()))
        for feature, std in deviations.items():
            if tally.missing_errors[feature] or tally.missing_values[feature]:
                size = self.missing_errors.get(feature) or stand_ins.largest_ordinary(std)
                sizes = size * ~np.isnan(values[feature])
                deviations[feature] = np.where(np.isnan(std), sizes, std)
        if not deviations:
            return Reading(mean, no_errors(len(values)), tally)
        exact = np.zeros(len(table))
        std = _side_by_side([deviations.get(name, exact) for name in values])
        if self.pairing.correlations:
            covariances = self._covariances(self._prepared(table), std)
            return Reading(mean, structure("cov", covariances, mean), tally)
        return Reading(mean, Diagonal(std, len(values), squared=False), tally)

    def columns(self, table: Table) -> Columns:
        table, categories = self._prepared(table), self.schema.categories
        # The table parses these side by side, and keeps them for the calls below.
        table.numbers([name for name in self.pairing.columns if name not in categories])
        values, deviations, tally = found = Columns({}, {}, Tally())
        for feature in self.pairing.features:
            if feature in categories:
                values |= self._one_hot(table, feature, tally)
                continue
            cells = self._cleaned(table, feature, tally)
            if feature in self.pairing.errors:
                std = self._deviations(table, feature, cells, tally)
                if not np.isfinite(std).all():
                    unmeasured = np.isinf(std)  # an inverse variance of 0
                    cells, std = (np.where(unmeasured, np.nan, each) for each in (cells, std))
                    tally.missing_errors[feature] = _count(np.isnan(std) & ~np.isnan(cells))
                deviations[feature] = std
            values[feature] = cells
            tally.missing_values[feature] = _count(np.isnan(cells))
            if (factor := self._in_trained_unit(table, feature)) != 1:
                values[feature] = factor * cells
                if feature in deviations:
                    deviations[feature] = factor * deviations[feature]
        return found

    def _cleaned(self, table: Table, name: str, tally: Tally) -> Array:
        """A column as finite floats, with NaN for each gap and stand-in."""
        values = table.numbers([name])[name]
        marks = list(self.schema.stand_ins.get(name, ()))
        low, high = np.fmin.reduce(values, initial=np.inf), np.fmax.reduce(values, initial=-np.inf)
        if (known := self.schema.ranges.get(name)) and (low < known[0] or high > known[-1]):
            factor = self._in_trained_unit(table, name)
            marks += stand_ins.beyond(values, known[0] / factor, known[-1] / factor)
        for mark in marks:
            if (cells := stand_ins.cells_of(values, mark)).any():
                tally.stand_ins[name, mark] += int(cells.sum())
                values = np.where(cells, np.nan, values)
        if max(high, -low) > _LARGEST:
            table.refuse(name, np.isinf(values), "is not finite", IF_A_GAP)
            table.refuse(name, np.abs(values) > _LARGEST, "is too large to compute with", IF_A_GAP)
        return values

    def _in_trained_unit(self, table: Table, name: str) -> float:
        """The factor from a column's unit to the one that it had in training."""
        try:
            return conversion(table.unit(name), self.schema.units.get(name))
        except InputError as error:
            raise InputError(f"Column {name!r} was in another unit before. {error}") from None

    def _prepared(self, table: Table) -> Table:
        return table.assuming(self.schema.decimal).without(self.schema.gap_words)

    def _deviations(self, table: Table, feature: str, values: Array, tally: Tally) -> Array:
        columns, gaps, sides = self.pairing.errors[feature], np.isnan(values), []
        for name, spelling in columns.items():
            cells = self._cleaned(table, name, tally)
            cells = np.where(gaps, np.nan, cells) if gaps.any() else cells
            if len(columns) > 1 or spelling.side:
                cells = np.abs(cells)
            table.refuse(name, cells < 0, "is negative, which an error cannot be", IF_A_GAP)
            with np.errstate(divide="ignore"):
                cells = cells if spelling.power == 1 else cells ** (1 / spelling.power)
            factor = _to_values_unit(table, name, spelling, feature, values) / spelling.times
            sides.append(cells if np.all(factor == 1) else cells * factor)
        if len(sides) == 1:
            return sides[0]
        return (np.fmax(*sides) + np.fmin(*sides)) / 2  # one side alone counts twice

    def _covariances(self, table: Table, std: Array) -> Array:
        n, d = std.shape
        require_room((n, d, d), "The covariances", "Use fewer features, or no correlation columns.")
        cov = np.zeros((n, d, d))
        cov[:, range(d), range(d)] = std**2
        for column, pair in self.pairing.correlations.items():
            i, j = map(self.names.index, pair)
            correlation = np.nan_to_num(self._cleaned(table, column, Tally()))
            table.refuse(column, np.abs(correlation) > 1, "is not between -1 and 1")
            cov[:, i, j] = cov[:, j, i] = correlation * std[:, i] * std[:, j]
        return cov

    def _one_hot(self, table: Table, column: str, tally: Tally) -> dict[str, Array]:
        """An empty cell, or a value that training never saw, has 0 in every feature."""
        known = pa.array(self.schema.categories[column], pa.string())
        cells = table.text(column).fill_null("")
        require_room((len(cells), len(known)), f"The features of {column!r}", "Merge rare values.")
        in_any_case = pc.index_in(pc.utf8_lower(cells), pc.utf8_lower(known))
        codes = np.asarray(pc.coalesce(pc.index_in(cells, known), in_any_case).fill_null(-1))
        tally.unseen[column] = int(np.sum((codes < 0) & np.asarray(pc.not_equal(cells, ""))))
        return {name: 1.0 * (codes == k) for k, name in enumerate(self.schema.coded(column))}


def _count(cells: Mask) -> int:
    return int(np.count_nonzero(cells))


def _to_values_unit(
    table: Table, name: str, spelling: Spelling, feature: str, values: Array
) -> float | Array:
    """What the errors in column `name` are multiplied by to be in the unit of their `values`."""
    unit, target = _unit(table, name, feature), _unit(table, feature, name)
    if unit == PERCENT and target not in (PERCENT, None):
        return 1 if "%" in target else np.abs(values) / 100
    try:
        return conversion(unit, target, spelling.power)
    except InputError as error:
        raise InputError(f"Column {name!r} holds the errors of {feature!r}. {error}") from None


def _unit(table: Table, name: str, partner: str) -> str | None:
    """Brackets that both names have, as log(g) and e_log(g) do, say nothing about a difference."""
    stem, bracket = split_unit(name)
    shared = bracket and underscored(name)[len(stem) :].lstrip("_") in underscored(partner)
    return table.unit(name) or (None if shared else bracket)


def _side_by_side(columns: Sequence[Array]) -> Array:
    """np.column_stack, a few rows at a time, which is several times faster."""
    table = np.empty((len(columns[0]), len(columns)))
    step = max(_BLOCK_CELLS // len(columns), _LEAST_BLOCK_ROWS)

    def write(start: int) -> None:
        table[start : start + step].T[:] = [column[start : start + step] for column in columns]

    list(threaded_map(write, range(0, len(table), step)))
    return read_only(table)
